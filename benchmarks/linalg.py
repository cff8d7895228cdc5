"""Batched factorizations, solves and unpacking, beside NumPy, SciPy and PyTorch."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from benchmarks.timing import Case, optional, tensor
from fastlinalg import linalg

Array = NDArray[Any]

SHAPES = ((50_000, 3), (20_000, 8), (4096, 16), (1024, 32), (256, 64), (64, 200), (1, 1500))

scipy, torch = optional("scipy.linalg"), optional("torch")


def matrices(batch: int, n: int, dtype: DTypeLike = np.float64) -> Array:
    """Return well-conditioned matrices whose factorization swaps rows at nearly every step."""
    rng = np.random.default_rng(0)
    a = rng.standard_normal((batch, n, n))
    if np.dtype(dtype).kind == "c":
        a = (a + 1j * rng.standard_normal(a.shape)) / 2**0.5
    heavy = rng.permuted(np.broadcast_to(np.arange(n), (batch, n)), axis=-1)
    weight = 4 + 3 * n**0.5
    np.put_along_axis(a, heavy[..., None], weight, axis=-1)
    return np.asarray(a / weight, dtype)


def positive_definite(a: Array) -> Array:
    """Return matrices that are Hermitian to the last bit, given those of `matrices`."""
    shift = 6 * abs(a).max() * np.eye(a.shape[-1])
    return np.asarray(a + a.mT.conj() + shift, a.dtype)


def same_call(name: str, *args: Array) -> Case:
    """Time a function that has the same name and arguments wherever it exists."""
    peers = {
        peer: partial(getattr(module, name), *map(convert, args))
        for peer, module, convert in (
            ("numpy", np.linalg, np.asarray),
            ("scipy", scipy, np.asarray),
            ("torch", torch and torch.linalg, tensor),
        )
        if hasattr(module, name)
    }
    if name == "lu_factor" and torch:  # the plain form raises for a zero pivot
        peers["torch"] = partial(torch.linalg.lu_factor_ex, tensor(args[0]))
    label = f"{name} {args[0].shape} {args[0].dtype}"
    return Case(label, partial(getattr(linalg, name), *args), peers)


def cholesky(a: Array, lower: bool = True) -> Case:
    t = tensor(a)
    peers = {
        "numpy": lambda: np.linalg.cholesky(a, upper=not lower),
        "scipy": lambda: scipy.cholesky(a, lower),
        "torch": lambda: torch.linalg.cholesky(t, upper=not lower),
    }
    return Case(f"cholesky {a.shape} {a.dtype}", lambda: linalg.cholesky(a, lower), peers)


def svd(a: Array) -> Case:
    t = tensor(a)
    peers = {
        "numpy": lambda: np.linalg.svd(a, False),
        "scipy": lambda: scipy.svd(a, False),
        "torch": lambda: torch.linalg.svd(t, False),
    }
    return Case(f"svd {a.shape} {a.dtype}", lambda: linalg.svd(a, False), peers)


def cho_solve(c: Array, b: Array, lower: bool = True) -> Case:
    tc, tb = tensor(c), tensor(b)
    peers = {
        "scipy": lambda: scipy.cho_solve((c, lower), b),
        "torch": lambda: torch.cholesky_solve(tb, tc, upper=not lower),
    }
    return Case(f"cho_solve {c.shape} {c.dtype}", lambda: linalg.cho_solve((c, lower), b), peers)


def lu_solve(lu: Array, piv: Array, b: Array) -> Case:
    tensors = tensor(lu), tensor(piv + 1), tensor(b)
    peers = {
        "scipy": lambda: scipy.lu_solve((lu, piv), b),
        "torch": lambda: torch.linalg.lu_solve(*tensors),
    }
    return Case(f"lu_solve {lu.shape} {lu.dtype}", lambda: linalg.lu_solve((lu, piv), b), peers)


def solve_triangular(a: Array, b: Array, lower: bool = True) -> Case:
    ta, tb = tensor(a), tensor(b)
    peers = {
        "scipy": lambda: scipy.solve_triangular(a, b, lower=lower),
        "torch": lambda: torch.linalg.solve_triangular(ta, tb, upper=not lower),
    }
    ours = partial(linalg.solve_triangular, a, b, lower=lower)
    return Case(f"solve_triangular {a.shape} {a.dtype}", ours, peers)


def solve_banded(widths: tuple[int, int], ab: Array, b: Array) -> Case:
    arguments = widths, ab, b
    peers = {"scipy": lambda: scipy.solve_banded(*arguments)}
    return Case(
        f"solve_banded {ab.shape} {ab.dtype}", partial(linalg.solve_banded, *arguments), peers
    )


def qr(a: Array) -> Case:
    t = tensor(a)
    peers = {"numpy": lambda: np.linalg.qr(a), "torch": lambda: torch.linalg.qr(t)}
    return Case(f"qr {a.shape} {a.dtype}", lambda: linalg.qr(a, mode="economic"), peers)


def lstsq(a: Array, b: Array) -> Case:
    ta, tb = tensor(a).expand(*b.shape[:-2], -1, -1) if torch else None, tensor(b)
    peers = {
        "numpy": lambda: np.linalg.lstsq(a, b) if b.ndim == 2 else np.linalg.pinv(a) @ b,
        "torch": lambda: torch.linalg.lstsq(
            ta, tb, driver="gelsd"
        ),  # which finds `s`, as ours does
    }
    return Case(f"lstsq {a.shape} {a.dtype}", lambda: linalg.lstsq(a, b), peers)


def matmul(a: Array, b: Array) -> Case:
    ta, tb = tensor(a), tensor(b)
    peers = {"numpy": lambda: a @ b, "torch": lambda: ta @ tb}
    return Case(f"matmul {a.shape} {b.shape} {a.dtype}", lambda: linalg.matmul(a, b), peers)


def lu_unpack(lu: Array, piv: Array) -> Case:
    tensors = tensor(lu), tensor(piv + 1)
    peers = {"torch": lambda: torch.lu_unpack(*tensors)}
    return Case(f"lu_unpack {lu.shape} {lu.dtype}", lambda: linalg.lu_unpack(lu, piv), peers)


def laswp(a: Array, piv: Array) -> Case:
    def swap_in_a_loop() -> Array:
        b, every = a.copy(), np.arange(len(a))
        for k, other in enumerate(piv.T):
            b[every, k], b[every, other] = b[every, other], b[every, k]
        return b

    peers = {"numpy": swap_in_a_loop}
    return Case(f"laswp {a.shape} {a.dtype}", lambda: linalg.laswp(a, piv), peers)


def triu(a: Array) -> Case:
    t = tensor(a)
    peers = {"numpy": lambda: np.triu(a), "torch": lambda: torch.triu(t)}
    return Case(f"triu {a.shape} {a.dtype}", lambda: linalg.triu(a), peers)


def cases() -> Iterator[Case]:
    for batch, n in SHAPES:
        a = matrices(batch, n)
        b, spd = a[..., :1].copy(), positive_definite(a)
        yield same_call("lu_factor", a)
        yield same_call("solve", a, b)
        yield same_call("inv", a)
        yield same_call("det", a)
        yield cholesky(spd)
        yield cho_solve(np.linalg.cholesky(spd), b)
    for dtype in np.float32, np.complex128:
        yield same_call("lu_factor", matrices(4096, 16, dtype))
    yield same_call("lu", matrices(4096, 16))
    for batch, n in (50_000, 3), (8000, 8), (512, 32), (16, 200):
        a = matrices(batch, n)
        yield same_call("eigh", positive_definite(a))
        yield same_call("eigvalsh", positive_definite(a))
        yield svd(np.tril(a))
    yield same_call("pinv", matrices(8000, 12)[..., :4].copy())
    for batch, m, n in (50_000, 5, 3), (8000, 30, 6), (512, 48, 24), (32, 300, 100), (1, 2000, 500):
        a, b = np.split(np.random.default_rng(0).standard_normal((batch, m, n + 1)), [n], -1)
        yield qr(a.copy())
        yield lstsq(a.copy(), b.copy())
    for batch, n in SHAPES[:-2]:
        a = matrices(batch, n)
        yield matmul(a, a[::-1].copy())
        yield matmul(a, a[..., :1].copy())
    for batch, n, width in (2000, 32, 1), (256, 500, 2), (1, 100_000, 1), (1, 5000, 40):
        rng = np.random.default_rng(0)
        ab, b = rng.standard_normal((batch, 2 * width + 1, n)), rng.standard_normal((batch, n, 1))
        ab[:, width] += 2
        yield solve_banded((width, width), ab, b)
    for batch, n in (50_000, 4), (1024, 32), (128, 100):
        a = matrices(batch, n)
        lu, piv = linalg.lu_factor(a)
        yield lu_unpack(lu, piv)
        yield laswp(a, piv)
        yield triu(a)
