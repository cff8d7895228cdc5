"""Random factorizations, solves and unpackings."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from benchmarks import linalg as jobs
from benchmarks.linalg import Array
from benchmarks.sweep.draws import laid_out, log_uniform, pick
from benchmarks.timing import Case
from fastlinalg import linalg

MAX_ORDER = 900
MAX_ITERATED_ORDER = 512
MAX_LENGTH = 20_000  # of a skinny or wide matrix
MAX_BATCH = 2000
MAX_ELEMENTS = 1e6
MAX_MULTIPLICATIONS = 3e8
DTYPES = ("float32", "float64", "float64", "complex64", "complex128")
LAYOUTS = ("C", "C", "C", "by-columns", "Fortran", "strided", "padded")
ITERATIONS = ("eigh", "eigh", "eigvalsh", "pinvh", "svd", "svd", "svdvals", "pinv", "polar")
FUNCTIONS = (
    *("lu_factor", "lu", "lu_unpack", "lu_solve", "laswp", "triu", "det", "slogdet"),
    *("solve", "solve", "inv", "inv", "cholesky", "cho_solve", "solve_triangular"),
    *ITERATIONS,
    *("qr", "lstsq", "matmul", "solve_banded"),
)
STRUCTURES = (
    *["general"] * 6,
    *("positive-definite", "positive-definite", "symmetric"),
    *("upper", "lower", "tridiagonal", "banded", "diagonal"),
)
VALUES = (
    *["normal"] * 6,
    *("integer-valued", "all-positive", "subnormal", "sparse", "Gaussian-kernel"),
    *("mixed-units", "graded"),
)


def arranged(a: Array, layout: str) -> Array:
    if layout == "by-columns":
        return a.mT.copy().mT
    return laid_out(a, a.dtype.name, layout)


def structured(a: Array, structure: str) -> Array:
    if structure == "general":
        return a
    a = jobs.positive_definite(a)
    n = a.shape[-1]
    if structure == "symmetric":
        a[..., -1, -1] *= -1  # the last moment at which Cholesky's method can fail
    widths = {"upper": (0, n), "lower": (n, 0), "tridiagonal": (1, 1), "diagonal": (0, 0)}
    widths["banded"] = 2, 4
    below, above = widths.get(structure, (n, n))
    return np.tril(np.triu(a, -below), above)


def with_values(rng: Generator, a: Array, values: str) -> Array:
    """Change the elements of `jobs.matrices`, which stay well-conditioned."""
    n, is_small = a.shape[-1], a != 1
    if values == "integer-valued":
        return np.asarray(np.round(a * (4 + 3 * n**0.5)), a.dtype)
    if values == "all-positive":
        return np.where(is_small, abs(a) / n**0.5, a).astype(a.dtype)
    if values == "subnormal":  # far from the diagonal, as in a Gaussian kernel
        distance = abs(np.arange(n) - np.arange(n)[:, None]) / n
        decay = float(np.finfo(a.dtype).smallest_subnormal) ** distance
        return np.where(is_small, a * decay, a).astype(a.dtype)
    if values == "sparse":
        return np.where(is_small & (rng.random(a.shape) > 3 / n), 0, a).astype(a.dtype)
    if values == "Gaussian-kernel":  # of points on a line, with some noise
        x = np.sort(rng.uniform(0, n / 2, (*a.shape[:-1], 1)), -2)
        return np.asarray(np.exp(-((x - x.mT) ** 2) / 2) + 0.01 * np.eye(n), a.dtype)
    return a


def in_units(a: Array, values: str) -> Array:
    """Scale rows and columns alike, which keeps any structure, if the values call for it."""
    if values not in ("mixed-units", "graded"):
        return a
    rows, cols = (
        float(np.finfo(a.dtype).eps)
        ** (0.3 * (np.linspace(0, 1, n) if values == "graded" else np.arange(n) * 0.618 % 1))
        for n in a.shape[-2:]
    )
    return np.asarray(a * np.outer(rows, cols), a.dtype)


def oblong(rng: Generator, a: Array, is_tall: bool, max_length: int) -> Array:
    """Return a part of the matrices, or a single long one."""
    if a.ndim == 2 and rng.random() < 0.5:
        length = log_uniform(rng, 100, max_length)
        width = log_uniform(rng, 1, min(length, MAX_ELEMENTS / length))
        return rng.standard_normal((length, width)[:: 1 if is_tall else -1]).astype(a.dtype)
    width = log_uniform(rng, 1, a.shape[-1])
    return a[..., :width] if is_tall else a[..., :width, :]


def one_case(
    rng: Generator, name: str, a: Array, b: Array, layout: str, values: str
) -> tuple[Case, str]:
    """Return a call of the function `name`, and what else there is to say about it."""

    def arrange(x: Array) -> Array:
        return arranged(in_units(x, values), layout)

    lower = bool(rng.integers(2))
    side = "lower" if lower else "upper"
    if name in ("solve", "inv"):
        structure = pick(rng, STRUCTURES)
        operands = arrange(structured(a, structure)), b
        return jobs.same_call(name, *operands[: 1 + (name == "solve")]), structure
    if name in ("qr", "lstsq"):
        a = oblong(rng, a, lower, MAX_LENGTH) if rng.random() < 0.7 else a
        if name == "qr":
            return jobs.qr(arrange(a)), ""
        b = np.resize(b, (*b.shape[:-2], a.shape[-2], min(b.shape[-1], a.shape[-1])))
        return jobs.lstsq(arrange(a), arrange(b)), f"b {b.shape}"
    if name == "solve_banded":
        n = a.shape[-1]
        below, above = (log_uniform(rng, 1, min(n, 30)) - pick(rng, (0, 0, 0, 1)) for _ in "ba")
        below, above = min(below, (n - 1) // 2), min(above, (n - 1) // 2)
        bands = a[..., : below + above + 1, :].copy()
        bands[..., above, :] += 3 * abs(bands).max()
        return jobs.solve_banded((below, above), arranged(bands, layout), b), f"{below} below"
    if name == "matmul":
        return jobs.matmul(arrange(a), b), ""
    if name == "cholesky":
        return jobs.cholesky(arrange(jobs.positive_definite(a)), lower), side
    if name in ("cho_solve", "solve_triangular"):
        factor = arrange(linalg.cholesky(jobs.positive_definite(a), lower))
        return getattr(jobs, name)(factor, b, lower), side
    if name in ("eigh", "eigvalsh", "pinvh"):
        return jobs.same_call(name, arrange(jobs.positive_definite(a))), ""
    if name in ITERATIONS:
        if rng.random() < 0.5:
            a = oblong(rng, a, lower, MAX_ORDER)
        return jobs.svd(arrange(a)) if name == "svd" else jobs.same_call(name, arrange(a)), ""
    if name in ("lu_factor", "lu", "lu_unpack", "triu") and rng.random() < 0.3:
        has_square_p = lower and name in ("lu", "lu_unpack")
        a = oblong(rng, a, lower, MAX_ORDER if has_square_p else MAX_LENGTH)
    if name in ("lu_solve", "lu_unpack", "laswp"):
        lu, piv = linalg.lu_factor(a)
        if name == "laswp":
            return jobs.laswp(arrange(lu.reshape(-1, *lu.shape[-2:])), np.atleast_2d(piv)), ""
        return getattr(jobs, name)(arrange(lu), piv, *[b] * (name == "lu_solve")), ""
    return jobs.triu(arrange(a)) if name == "triu" else jobs.same_call(name, arrange(a)), ""


def random_case(rng: Generator) -> Case:
    name, dtype, layout = pick(rng, FUNCTIONS), pick(rng, DTYPES), pick(rng, LAYOUTS)
    n = 2 ** int(rng.integers(1, 10)) if rng.random() < 0.2 else log_uniform(rng, 2, MAX_ORDER)
    n = min(n, MAX_ITERATED_ORDER) if name in ITERATIONS else n
    has_b = "solve" in name or name in ("lstsq", "matmul")
    columns = log_uniform(rng, 1, 500) if has_b and rng.random() < 0.5 else 1
    columns = n if name == "matmul" and rng.random() < 0.5 else columns
    width = n + columns
    most = min(MAX_BATCH, MAX_ELEMENTS / (n * width), MAX_MULTIPLICATIONS / (n * n * width))
    most /= 8 if name in ITERATIONS and n > 8 else 1
    batch = 1 if rng.random() < 0.25 else log_uniform(rng, 1, max(most, 1))

    values = pick(rng, VALUES)
    a = with_values(rng, jobs.matrices(batch, n, dtype), values)
    b = arranged(rng.random((batch, n, columns)).astype(dtype), layout)
    if batch == 1:
        a, b = a[0], b[0]
    elif has_b and rng.random() < 0.2:
        a = a[0]  # shared by the whole batch
    case, detail = one_case(rng, name, a, b, layout, values)
    words = case.name, f"b {b.shape}" if "solve" in name else "", layout, values, detail
    return replace(case, name=" ".join(filter(None, words)))
