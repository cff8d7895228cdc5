"""Batched factorizations, solves and unpacking, beside NumPy, SciPy and PyTorch."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from benchmarks.timing import Case, optional
from fastlinalg import linalg

Array = NDArray[Any]

SHAPES = ((50_000, 3), (20_000, 8), (4096, 16), (1024, 32), (256, 64), (64, 200), (1, 1500))

scipy, torch = optional("scipy.linalg"), optional("torch")


def matrices(batch: int, n: int, dtype: DTypeLike = np.float64) -> Array:
    """Return well-conditioned matrices whose factorization swaps rows at nearly every step."""
    rng = np.random.default_rng(0)
    a = rng.standard_normal((batch, n, n))
    if np.dtype(dtype).kind == "c":
        a = a + 1j * rng.standard_normal(a.shape)
    heavy = rng.permuted(np.broadcast_to(np.arange(n), (batch, n)), axis=-1)
    weight = 4 + 4 * n**0.5
    np.put_along_axis(a, heavy[..., None], weight, axis=-1)
    return np.asarray(a / weight, dtype)


def tensor(a: Array) -> Any:
    return torch.from_numpy(a) if torch else None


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
    label = f"{name} {args[0].shape} {args[0].dtype}"
    return Case(label, partial(getattr(linalg, name), *args), peers)


def cholesky_cases(a: Array) -> Iterator[Case]:
    spd, b = a @ a.mT.conj(), a[..., :1].copy()
    low = np.linalg.cholesky(spd)
    yield Case(
        f"cholesky {a.shape} {a.dtype}",
        lambda: linalg.cholesky(spd, lower=True),
        {
            "numpy": lambda: np.linalg.cholesky(spd),
            "scipy": lambda: scipy.cholesky(spd, lower=True),
            "torch": lambda: torch.linalg.cholesky(tensor(spd)),
        },
    )
    yield Case(
        f"cho_solve {a.shape} {a.dtype}",
        lambda: linalg.cho_solve((low, True), b),
        {
            "scipy": lambda: scipy.cho_solve((low, True), b),
            "torch": lambda: torch.cholesky_solve(tensor(b), tensor(low)),
        },
    )


def unpack_cases(a: Array) -> Iterator[Case]:
    packed, piv = linalg.lu_factor(a)
    theirs = torch.linalg.lu_factor(tensor(a)) if torch else ()

    def swap_in_a_loop() -> Array:
        b, every = a.copy(), np.arange(len(a))
        for k, other in enumerate(piv.T):
            b[every, k], b[every, other] = b[every, other], b[every, k]
        return b

    yield Case(
        f"lu_unpack {a.shape} {a.dtype}",
        lambda: linalg.lu_unpack(packed, piv),
        {"torch": lambda: torch.lu_unpack(*theirs)},
    )
    yield Case(
        f"laswp {a.shape} {a.dtype}", lambda: linalg.laswp(a, piv), {"numpy": swap_in_a_loop}
    )
    yield Case(
        f"triu {a.shape} {a.dtype}",
        lambda: linalg.triu(a),
        {"numpy": lambda: np.triu(a), "torch": lambda: torch.triu(tensor(a))},
    )


def cases() -> Iterator[Case]:
    for batch, n in SHAPES:
        a = matrices(batch, n)
        yield same_call("lu_factor", a)
        yield same_call("solve", a, a[..., :1].copy())
        yield same_call("inv", a)
        yield same_call("det", a)
        yield from cholesky_cases(a)
    for dtype in np.float32, np.complex128:
        yield same_call("lu_factor", matrices(4096, 16, dtype))
    yield same_call("lu", matrices(4096, 16))
    for batch, n in (50_000, 4), (1024, 32), (128, 100):
        yield from unpack_cases(matrices(batch, n))
