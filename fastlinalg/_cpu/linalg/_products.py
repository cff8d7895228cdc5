"""Matrix products: which of them the kernels take, and what they leave to NumPy."""

import itertools
import math

import numpy as np

from fastlinalg._contract import Array, DType, Shape
from fastlinalg._contract.linalg import Check, Problem
from fastlinalg._cpu import _passes, empty, may_share_memory
from fastlinalg._cpu.linalg import _drivers
from fastlinalg._cpu.linalg._moves import can_overwrite

# Work is counted in multiply-adds.
_BLAS_CALL = 1500  # what NumPy spends on a matrix besides
_LEAST_WORK = 150_000  # that repays our own preparation
_MOST_WORK = 1 << 20  # of one real product; beyond it BLAS has threads, and blocks for the cache
_LONGEST_SIDE = 1024
_LONGEST_DOT = 32  # in a product with a vector, where BLAS sums in every lane and we in one
_SLAB_WORK = 1 << 29  # between two looks for Ctrl-C
# NumPy reports each exception of its own product as the user has set with `errstate`.
_PROVOCATIONS = {"overflow": (1e300, 1e300), "underflow": (1e-300, 1e-300), "invalid": (np.inf, 0)}


def _is_small(a: Array, b: Array, dtype: DType) -> bool:
    (m, k), n = a.shape[-2:], b.shape[-1]
    if dtype.char not in "fdFD" or max(m, k, n) > _LONGEST_SIDE or (n == 1 and k > _LONGEST_DOT):
        return False
    return bool(m * k * n * (4 if dtype.kind == "c" else 1) <= _MOST_WORK)


def _multiply(a: Array, b: Array, out: Array) -> set[str]:
    """Run the kernels, and return the floating-point exceptions that they met."""
    problem = Problem("matmul", a, out.dtype, Check.NOTHING, out.shape[:-2])
    info = _drivers.run(problem, [a, b], [out], None)
    exceptions = set(itertools.compress(_PROVOCATIONS, info.exceptions if info else ()))
    # An infinity is multiplied by the zeros in spare lanes as well.
    if "invalid" in exceptions and not any(np.isnan(x).any() for (x,) in _passes.slabs(out)):
        exceptions.remove("invalid")
    return exceptions


def _spread(x: Array, batch: Shape) -> Array:
    return x if x.shape[:-2] == batch else np.broadcast_to(x, batch + x.shape[-2:])


def matmul(a: Array, b: Array, dtype: DType, shape: Shape, out: Array | None) -> Array | None:
    """Return ``a @ b``, in `out` if there is one, or None where one call of NumPy's is as good."""
    batch, each = shape[:-2], shape[-2] * shape[-1] * a.shape[-1]
    work, is_small = math.prod(batch) * (each + _BLAS_CALL), _is_small(a, b, dtype)
    if work < (_LEAST_WORK if is_small else _SLAB_WORK) or not each:
        return None
    if out is None:
        out, fits = empty(shape, dtype), True
    elif not can_overwrite(out):
        return None
    elif may_share_memory(out, a) or may_share_memory(out, b):
        _passes.assign(out, matmul(a, b, dtype, shape, None))
        return out
    else:
        has_adjacent_columns = shape[-1] == 1 or out.strides[-1] == out.itemsize
        fits = out.dtype == dtype and out.flags.aligned and has_adjacent_columns

    exceptions: set[str] = set()
    if is_small and fits:
        exceptions = _multiply(_spread(a, batch), b, out)
    else:
        size = _passes.SLAB
        if not is_small:  # NumPy looks for no Ctrl-C, and converts its operands whole
            converts = a.dtype != dtype or b.dtype != dtype or not fits
            matrices = _SLAB_WORK // (each + _BLAS_CALL) // (1 if dtype.char in "fdFD" else 16)
            if converts:
                matrices = min(matrices, size // ((shape[-2] + shape[-1]) * a.shape[-1]))
            size = min(matrices * shape[-2] * shape[-1], size if converts else out.size)
        operands = _spread(a, batch), _spread(b, batch)
        for part, left, right in _passes.slabs(out, *operands, core=2, size=size):
            if is_small:
                exceptions |= _multiply(left, right, room := empty(part.shape, dtype))
                part[...] = room
            else:
                np.matmul(left, right, part)
    for name, (x, y) in _PROVOCATIONS.items() if exceptions else ():
        if name in exceptions:
            np.matmul([x], [y])
    return out
