"""Each operator under `accelerate` against PyTorch's own kernel, where its samples do not reach."""

import itertools
import random

import pytest
from support.process import needs_posix
from support.requirements import need_module

torch = need_module("torch")

from support.accelerated import (  # noqa: E402
    assert_same_layout,
    assert_same_values,
    check,
    copied,
    everything_served,
    tensors_in,
)

from fastlinalg._adaptors.accelerate import operators  # noqa: E402
from fastlinalg.torch import accelerate  # noqa: E402

linalg, Tensor = torch.linalg, torch.Tensor
pytestmark = pytest.mark.filterwarnings("ignore:index_reduce.. is in beta")


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def normal(*shape, dtype=torch.float64):
    return torch.randn(shape, dtype=dtype)


def definite(*batch, n, dtype=torch.float64):
    a = normal(*batch, n, n, dtype=dtype)
    return a @ a.mH + n * torch.eye(n)


def gradient(function):
    def call(*points):
        points = [x.requires_grad_() for x in points]
        return torch.autograd.grad(function(*points).sin().sum(), points)

    return call


def large_calls():
    """Map each row to a function and arguments that are worth it."""
    a, b, factor = definite(2000, n=6), normal(2000, 6, 2), linalg.cholesky(definite(2000, n=6))
    factors, points = linalg.lu_factor(normal(2000, 6, 6) + 3 * a.roll(1, -1)), normal(600, 9)
    rows, index, source = normal(20_000, 8), torch.randperm(20_000), normal(20_000, 8)
    repeats = index // 7
    expanded = repeats[:, None].expand(-1, 8)
    return {
        "linalg_lu_factor_ex": (linalg.lu_factor_ex, a.roll(1, -1)),
        "linalg_lu": (linalg.lu, a.roll(1, -1)),
        "lu_unpack": (torch.lu_unpack, *factors),
        "linalg_lu_solve": (linalg.lu_solve, *factors, b.repeat(1, 1, 3)),
        "_linalg_solve_ex": (gradient(linalg.solve), a.triu(-1), b),
        "_linalg_det": (gradient(linalg.det), a.triu(-1) / 12),
        "_linalg_slogdet": (gradient(torch.logdet), a.triu(-1)),
        "linalg_inv_ex": (linalg.inv_ex, a.triu(-1)),
        "linalg_cholesky_ex": (linalg.cholesky_ex, a),
        "_cholesky_solve_helper": (torch.cholesky_solve, b, factor),
        "cholesky_inverse": (torch.cholesky_inverse, factor),
        "linalg_solve_triangular": (lambda a, b: linalg.solve_triangular(a, b, upper=True), a, b),
        "_linalg_eigh": (linalg.eigvalsh, a),
        "_linalg_svd": (linalg.svdvals, b),
        "linalg_pinv": (linalg.pinv, b),
        "linalg_qr": (linalg.qr, b),
        "linalg_lstsq": (linalg.lstsq, b, a),
        "bmm": (torch.bmm, a, b),
        "triu": (torch.triu, a, 1),
        "triu_": (Tensor.triu_, a),
        "tril": (torch.tril, a.mT),
        "tril_": (Tensor.tril_, a, -1),
        "_pdist_forward": (torch.pdist, points, 1),
        "_pdist_backward": (gradient(torch.pdist), points),
        "_cdist_forward": (torch.cdist, points, points, 1),
        "_cdist_backward": (gradient(lambda x, y: torch.cdist(x, y, 1)), points, points + 0.5),
        "cdist": (gradient(torch.cdist), normal(1500, 3), normal(1000, 3)),
        "index_select": (torch.index_select, rows.T, 1, repeats),
        "gather": (torch.gather, rows.view(2, -1, 4), 1, expanded[:, :4].expand(2, -1, 4)),
        "index": (Tensor.__getitem__, rows, -index),
        "masked_select": (torch.masked_select, rows, source > 0),
        "nonzero": (torch.nonzero, rows > 0),
        "_index_put_impl_": (Tensor.index_put_, rows, (repeats,), source, True),
        "index_add": (torch.index_add, rows, 0, repeats, source),
        "index_reduce": (Tensor.index_reduce, rows, 0, repeats, source, "mean"),
        "index_copy": (Tensor.index_copy_, rows, 0, index, source),
        "index_fill_": (torch.index_fill, rows, 0, repeats, 2.5),
        "scatter": (Tensor.scatter_, rows, 0, expanded, 2.5),
        "scatter_add": (Tensor.scatter_add_, rows, 0, expanded, source),
        "scatter_reduce": (torch.scatter_reduce, rows, 0, expanded, source, "amax"),
    }


def test_a_large_call_of_each_operator_is_served(simd):
    calls = large_calls()
    assert set(calls) == {row.name for row in operators()}
    for name, (function, *arguments) in calls.items():
        theirs, ours = copied(arguments), copied(arguments)
        expected = function(*theirs), theirs
        with accelerate() as handle:
            got = function(*ours), ours
        assert handle.counts[name], name
        assert_same_layout(got, expected)
        assert_same_values(got, expected)


def served_bits(function, arguments):
    with accelerate():
        return [x.detach().numpy().tobytes() for x in tensors_in(function(*arguments))]


def test_bits_do_not_depend_on_pytorchs_threads():
    calls, usual = large_calls(), torch.get_num_threads()
    try:
        for name, (function, *arguments) in calls.items():
            torch.set_num_threads(1)
            alone = served_bits(function, copied(arguments))
            torch.set_num_threads(64)
            is_same = served_bits(function, copied(arguments)) == alone
            assert is_same, name
    finally:
        torch.set_num_threads(usual)


@needs_posix
@pytest.mark.parametrize("side", ["after", "before"])
def test_no_byte_beside_an_operand_is_touched(side):
    from support.guard_pages import guard_pages

    def guarded(x):
        return (
            torch.from_numpy(x.detach().numpy().copy("K"))
            if isinstance(x, Tensor) and 0 not in x.stride()
            else x
        )

    for name, (function, *arguments) in large_calls().items():
        usual = served_bits(function, map(guarded, arguments))
        with guard_pages(side):
            is_same = served_bits(function, map(guarded, arguments)) == usual
        assert is_same, name


def test_small_calls_are_passed_on():
    a, index = definite(2, n=3), torch.tensor([1, 0])
    with accelerate() as handle:
        linalg.solve(a, linalg.cholesky(a) @ a.tril()[index].index_add(0, index, a)).nonzero()
        torch.cdist(a, a), linalg.inv(a), linalg.qr(a), linalg.eigvalsh(a)
    assert not handle.counts


def test_large_calls_of_shapes_that_would_lose_are_passed_on():
    pairs, sets = torch.ones(30_000, 2, 3), torch.ones(6000, 26, 1, requires_grad=True)
    with accelerate() as handle:
        torch.cdist(pairs, pairs), torch.cdist(sets, sets[:, :4]), torch.ones(16, 20_000).tril()
        torch.pdist(torch.ones(8, 50_000, requires_grad=True)).sum().backward()
    assert not handle.counts.keys() & {"cdist", "_cdist_forward", "tril", "_pdist_backward"}


@pytest.mark.parametrize("shape", [(5,), (5, 3), (5, 1, 2)])
def test_a_mask_that_selects_nothing_is_read_once(shape):
    a = normal(*shape)
    assert check(Tensor.__getitem__, a, a > 9) == {"index": 1}
    assert check(torch.masked_select, a, a > 9) == {"masked_select": 1}
    check(Tensor.__getitem__, a, torch.zeros(5, dtype=torch.bool))


def laid_out(choose, shape, dtype):
    """Return small integers in a tensor with permuted, sliced or broadcast axes."""
    order, steps = (
        choose.sample(range(len(shape)), len(shape)),
        [choose.choice([1, 1, 2]) for _ in shape],
    )
    if choose.random() < 0.5:
        order.sort()
    x = torch.randint(-3, 4, [shape[k] * steps[k] for k in order]).to(dtype)
    x = x.permute([order.index(k) for k in range(len(shape))])
    return x[tuple(slice(None, None, step) for step in steps)]


def random_indexing_calls(choose):
    dtype = choose.choice([torch.float32, torch.complex128, torch.int16, torch.uint8, torch.bool])
    shape = [choose.randint(1, 4) for _ in range(choose.randint(1, 3))]
    a, axis = laid_out(choose, shape, dtype), choose.randrange(-len(shape), len(shape))
    index = torch.randperm(shape[axis]) + choose.choice([0, 0, 0, 0, 1, -1])
    index = index.to(choose.choice([torch.int64, torch.int64, torch.int32]))
    # PyTorch 2.13 misreads an expanded index of int32.
    expanded = (
        index.long().view([-1 if k == axis % a.ndim else 1 for k in range(a.ndim)]).expand(shape)
    )
    source, how = (
        laid_out(choose, shape, dtype),
        choose.choice(["sum", "prod", "mean", "amax", "amin"]),
    )
    number, include_self = choose.choice([1, True, 2.5, -1, 300, 1e300, 1j]), choose.random() < 0.5
    updates = [
        ("index_add", (index // 2, source), {"alpha": number}),
        ("index_copy", (index, source), {}),
        ("index_reduce", (index // 2, source, how), {"include_self": include_self}),
        ("scatter", (expanded, source), {}),
        ("scatter", (expanded, number), {}),
        ("scatter_add", (expanded, source), {}),
        ("scatter_reduce", (expanded, source, how), {"include_self": include_self}),
    ]
    for name, arguments, options in [
        *updates,
        ("gather", (expanded,), {}),
        ("index_select", (index,), {}),
    ]:
        function = getattr(torch, name)
        yield lambda a, *x: function(a, axis, *x, **options), a, *arguments  # noqa: B023
        yield lambda a, out, *x: function(a, axis, *x, **options, out=out), a, source, *arguments  # noqa: B023
    for name, arguments, options in [*updates, ("index_fill", (index, number), {})]:
        yield lambda a, *x: getattr(a, name + "_")(axis, *x, **options), a, *arguments  # noqa: B023

    lengths = [choose.randint(1, 3) for _ in range(choose.randint(1, 2))]
    indices = [laid_out(choose, lengths, torch.int64).clamp(-n, n - 1) for n in shape]
    key = tuple(choose.choice([x, x[0:1], slice(None)]) for x in indices)
    mask = laid_out(choose, shape[: choose.randint(1, a.ndim)], torch.bool)
    yield Tensor.__getitem__, a, key
    yield Tensor.__getitem__, a, mask
    yield Tensor.__setitem__, a, key, source.flatten()[0]
    yield Tensor.__setitem__, a, mask, source[mask]
    yield Tensor.index_put, a, (index,), source, True
    yield torch.masked_select, a, mask
    yield torch.nonzero, a


@pytest.mark.parametrize("draws", [40, pytest.param(1500, marks=pytest.mark.slow)])
def test_indexing_in_any_layout_with_any_type(draws):
    choose, served = random.Random(0), set()
    for _ in range(draws):
        for function, *arguments in random_indexing_calls(choose):
            served |= set(check(function, *arguments))
    assert len(served) == 13


@pytest.mark.parametrize("dtype", [torch.float32, torch.complex128])
@pytest.mark.parametrize("n", [1, 7, 70])
def test_systems_in_each_regime_and_layout(n, dtype):
    a, b = definite(2, 9, n=n, dtype=dtype), normal(2, 9, n, 3, dtype=dtype)
    general = (a.triu(-1) + n * torch.eye(n)).roll(1, -2)
    for x in general, general.mT, general[:, :1], general[:1].expand(2, -1, -1, -1):
        lu, pivots = linalg.lu_factor(x)
        assert check(linalg.solve_ex, x, b)
        check(lambda a, b: linalg.solve(a, b.mT, left=False), x, b)
        assert check(lambda *x: linalg.lu_solve(*x, adjoint=True), lu, pivots, b)
        assert check(linalg.inv, x)
        check(linalg.lu, x)
    for upper in False, True:
        factor = linalg.cholesky(a, upper=upper) + a.tril(-1) * upper + a.triu(1) * (not upper)
        assert check(torch.cholesky_inverse, factor, upper)
        assert check(torch.cholesky_solve, b, factor[:1].contiguous(), upper)


@pytest.mark.parametrize("n", [4, 50])
@pytest.mark.parametrize("flaw", ["zero", "rank", "nan", "inf", "nan diagonal", "indefinite"])
def test_a_failing_matrix_has_pytorchs_info_and_errors(flaw, n):
    a, b = definite(9, n=n), normal(9, n, 2)
    if flaw == "nan diagonal":
        a[5].fill_diagonal_(torch.nan)
    elif flaw == "rank":
        a[5] = (root := normal(n, n - 1)) @ root.T
    elif flaw == "zero":
        a[5, 2] = a[5, :, 2] = 0
    else:
        a[5, 2, 2] = {"nan": torch.nan, "inf": torch.inf, "indefinite": -1}[flaw]
    for function in (
        *(linalg.lu_factor_ex, linalg.lu_factor, linalg.inv_ex, linalg.inv, linalg.slogdet),
        *(linalg.cholesky_ex, linalg.cholesky, linalg.eigvalsh, linalg.svdvals, linalg.det),
    ):
        check(function, a)
    check(linalg.solve_ex, a, b)
    check(lambda a, b: linalg.solve_triangular(a, b, upper=True), a, b)


@pytest.mark.parametrize("n", [4, 50])
def test_converged_problems_of_nan_stay_on_our_kernels(n):
    a = definite(9, n=n)
    a[5].fill_diagonal_(torch.nan)
    counts = check(lambda a, b: linalg.lu_solve(*linalg.lu_factor(a), b), a, normal(9, n, 1))
    assert counts == {"linalg_lu_factor_ex": 1, "linalg_lu_solve": 1}


def test_a_determinant_does_not_overflow_midway():
    a = torch.tensor([1e200, 1e200, -1e-200, 3e-200], dtype=torch.float64).diag().flip(0)
    with everything_served():
        assert linalg.det(a * 1).item() == pytest.approx(-3)


def test_least_squares_of_lower_rank_is_left_to_pytorch():
    a, b = normal(4, 9, 3), normal(4, 9, 2)
    assert check(lambda a, b: linalg.lstsq(a, b, driver="gelsd"), a, b)["linalg_lstsq"]
    a[1, :, 2] = a[1, :, 0]
    assert not check(lambda a, b: linalg.lstsq(a, b, driver="gelsd"), a, b)["linalg_lstsq"]


@pytest.mark.parametrize("pivot", [0, 4, -1])
def test_a_pivot_out_of_range_is_pytorchs_error(pivot):
    lu, pivots = linalg.lu_factor(normal(3, 3))
    pivots[1] = pivot
    assert not check(linalg.lu_solve, lu, pivots, normal(3, 2))
    assert not check(torch.lu_unpack, lu, pivots)["lu_unpack"]


class Subclass(Tensor):
    pass


@pytest.mark.parametrize(
    "unusual",
    [
        Tensor.conj,
        lambda a: a.conj().imag,
        lambda a: a.real.bfloat16(),
        lambda a: a.as_subclass(Subclass),
        lambda a: a.to_sparse(),
        lambda a: a[:0],
    ],
    ids=["conjugate", "negative", "bfloat16", "subclass", "sparse", "empty"],
)
def test_unusual_tensors_are_passed_on(unusual):
    a = normal(3, 4, 4, dtype=torch.complex128)
    counts = check(lambda a: torch.bmm(unusual(a), unusual(a).to_dense()), a)
    assert counts["bmm"] == unusual(a).is_neg()  # which PyTorch resolves before the call reaches us
    counts = check(lambda a: linalg.solve_triangular(unusual(a), unusual(a), upper=True), a)
    assert not counts["linalg_solve_triangular"]


def test_overlap_is_left_to_pytorch():
    a, index = normal(4, 4), torch.tensor([3, 2, 1, 0])
    assert not check(lambda a: a.index_add_(0, index, a), a)
    assert not check(lambda a: torch.index_select(a, 0, index, out=a), a)
    assert not check(lambda a: torch.index_select(a, 0, index, out=a.view(-1)[:0]), a)
    assert not check(lambda a: a[:1].expand(4, 4).index_copy_(0, index, a + 1), a)


def test_a_result_can_be_resized_and_so_can_an_operand():
    a = normal(2, 3, 3)
    with everything_served() as counts:
        product = torch.bmm(a, a)
    assert counts["bmm"] == 1
    assert a.resize_(1000).shape == product.resize_(1000).shape


@pytest.mark.parametrize("function", [linalg.eigh, linalg.svd])
@pytest.mark.parametrize("n", [2, 9, 64, 65])
def test_the_signs_of_vectors_do_not_depend_on_the_batch(function, n):
    a = definite(20, n=n)
    with accelerate():
        alone, together = function(a[3]), function(a)
    torch.testing.assert_close(list(alone), [x[3] for x in together], rtol=0, atol=1e-8)


@pytest.mark.parametrize("kind", ["outer products", "padded"])
def test_the_top_singular_vector_of_a_low_rank_has_a_finite_gradient(kind):
    if kind == "padded":
        a = torch.randn(3, 40, 40) * (torch.arange(40) < 38)[:, None]
    else:
        a = torch.randn(100, 20, 1) @ torch.randn(100, 1, 20)
    top = gradient(lambda a: linalg.svd(a).U[..., 0] ** 2)
    (expected,) = top(a.clone())
    with accelerate() as handle:
        (got,), values = top(a.clone()), linalg.svd(a).S
    assert handle.counts["_linalg_svd"] == 2
    assert got.isfinite().all()
    assert_same_values((got, values), (got.where(expected.isnan(), expected), linalg.svdvals(a)))
    assert (values.diff() <= 0).all()


def test_exact_singular_values_stay_exact():
    values = torch.tensor([[3.0, 0, 0], [0, 0, 0]])
    with accelerate():
        assert torch.equal(linalg.svd(values.diag_embed()).S, values)
        assert torch.equal(linalg.svd(values[0].diag()).S, values[0])
        assert not linalg.svd(torch.zeros(30, 30)).S.any()


@pytest.mark.parametrize(("p", "function"), list(itertools.product([1, 2, 3], ["pdist", "cdist"])))
def test_the_gradient_of_near_duplicate_rows(p, function):
    x = (100 + normal(20, 8)).repeat(2, 1).float()
    x[20:] += 1e-4 * normal(20, 8)
    weights = normal(40, 40).triu(1)

    def loss(x):
        if function == "cdist":
            return (torch.cdist(x, x, p) * weights).sum()
        return (torch.pdist(x, p) * weights[tuple(torch.triu_indices(40, 40, 1))]).sum()

    exact = x.double().requires_grad_()
    differences = exact[:, None] - exact + torch.eye(40)[..., None]
    (linalg.vector_norm(differences, p, -1) * weights).sum().backward()
    with everything_served() as counts:
        loss(x.requires_grad_()).backward()
    assert any("dist" in name for name in counts)
    torch.testing.assert_close(x.grad, exact.grad.float(), rtol=0, atol=2e-5)


@pytest.mark.parametrize("p", [0, 0.5, 1, 1.5, 2, 3, torch.inf])
def test_gradients_at_kinks_are_pytorchs(p):
    x = torch.randint(3, (12, 3)).double()
    check(gradient(lambda x: torch.pdist(x, p)), x)
    check(gradient(lambda x, y: torch.cdist(x, y, p)), x, x.flip(0))


@pytest.mark.parametrize("p", [0.5, 1, 2])
def test_gradients_of_infinite_points_are_pytorchs(p):
    x = normal(12, 3)
    x[3, 1] = torch.inf
    check(lambda x: torch.autograd.grad(torch.pdist(x.requires_grad_(), p).sum(), x), x)
