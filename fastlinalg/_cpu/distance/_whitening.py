"""Whitening: multiplying rows by a factor of VI, which makes Mahalanobis distances Euclidean.

Rows that are far from the centre but close to each other need twice the digits. Those come from
products of operands so short that they are exact, as in Ozaki's error-free splitting.
"""

import math
from collections.abc import Iterator

import numpy as np

from fastlinalg import _cpu, _progress
from fastlinalg._contract import Array, DType
from fastlinalg._cpu import _passes
from fastlinalg._cpu.distance import _native
from fastlinalg._cpu.distance._planner import plan_all_pairs
from fastlinalg._cpu.distance._recipes import plain_recipe

_AT_ONCE = 1 << 19  # values, of which a centred copy is made
_LEADING_BITS = 25
_SHRINKAGE = 2**-7
_FEWEST_ROWS = 256  # at once, to repay the packing of the factor


def factor(form: Array) -> tuple[Array, Array | None]:
    """Return B and signs s, None if all are 1, such that ``d @ form @ d == s @ (B @ d)**2``."""
    symmetric = form / np.float64(2) + form.T / np.float64(2)
    if not np.isfinite(symmetric).all():
        return np.full_like(symmetric, np.nan), None
    try:
        return np.linalg.cholesky(symmetric).T, None
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(symmetric)
        return (vectors * np.sqrt(np.abs(values))).T, np.sign(values).astype(form.dtype)


def lower_bound(matrix: Array, dtype: DType) -> tuple[float, float]:
    """Return a scale for the factor, and a slack with which its sums never exceed the form.

    A whitened row errs by at most e times its norm, and (a + b)^2 <= (1 + t) a^2 + (1 + 1/t) b^2
    for any t. So shrinking the rows by t leaves a slack of the order of e^2 instead of e.
    """
    product = abs(matrix) @ abs(np.linalg.inv(matrix))
    condition = math.sqrt(product.sum(0).max() * product.sum(1).max())  # bounds Skeel's
    error = (len(matrix) + 2) * float(np.finfo(dtype).eps) * condition
    if not 4 * error * condition < _SHRINKAGE:  # the rounding of the form and of its factor
        return 1, math.inf
    return 1 - _SHRINKAGE, 4 * error**2 / _SHRINKAGE


def _blocks(rows: Array, out: Array, values: int) -> Iterator[tuple[Array, Array]]:
    """Yield matching matrices of about so many values, from the rows and a new array."""
    count = math.prod(rows.shape[:-1])
    source, target = _passes.merged(rows, 0, rows.ndim - 1), out.reshape(count, out.shape[-1])
    starts = range(0, count, max(_FEWEST_ROWS, values // max(rows.shape[-1], 1)))
    for start in _progress.steps(starts, len(starts)):
        yield source[start : start + starts.step], target[start : start + starts.step]


def _multiply(rows: Array, matrix: Array, out: Array) -> Array:
    """Write ``rows @ matrix.T``."""
    products = plain_recipe(rows.dtype, rows.shape[-1], "PRODUCT")
    plan = plan_all_pairs(products, rows, matrix, rearranges=False)
    _native.all_pairs(products, plan, rows, matrix, out, None)
    return out


def whiten(rows: Array, centre: Array, matrix: Array) -> Array:
    """Return ``(rows - centre) @ matrix.T``."""
    out, matrix = _cpu.empty(rows.shape, rows.dtype), np.ascontiguousarray(matrix, rows.dtype)
    for part, target in _blocks(rows, out, _AT_ONCE):
        _multiply(part - centre, matrix, target)
    return out


def _leading(a: Array) -> Array:
    """Round each row to so few bits of its 1-norm that products of such rows are exact."""
    shift = np.ldexp(1.5, np.frexp(np.einsum("ij->i", abs(a)))[1] + (52 - _LEADING_BITS))[:, None]
    rounded: Array = a + shift
    rounded -= shift
    return rounded


def whiten_in_two_parts(rows: Array, centre: Array, matrix: Array) -> Array:
    """Return the same with a high and a low part of each coordinate, in adjacent columns."""
    out = _cpu.empty((*rows.shape[:-1], 2 * rows.shape[-1]), rows.dtype)
    if rows.dtype == np.float32:
        matrix = np.ascontiguousarray(matrix)
        for part, target in _blocks(rows, out, _AT_ONCE // 2):
            wide = _multiply(part - centre.astype(float), matrix, np.empty(part.shape))
            target[:, ::2] = wide
            target[:, 1::2] = wide - target[:, ::2]
        return out

    units = np.ldexp(1.0, np.frexp(abs(matrix).max(0))[1])  # which make the columns alike in size
    matrix = np.ascontiguousarray(matrix / units)
    head = _leading(matrix)
    # One product gives both parts, side by side, from the high and the low part of a row.
    columns = len(matrix)
    both = np.zeros((2 * columns, 2 * columns))
    both[::2, :columns], both[1::2, :columns], both[1::2, columns:] = head, matrix - head, matrix
    for part, target in _blocks(rows, out, _AT_ONCE // 8):
        centred = part - centre
        share = centred - part
        error = centred - share  # Knuth's TwoSum, in place
        np.subtract(part, error, out=error)
        error -= np.add(share, centre, out=share)
        centred *= units
        high = _leading(centred)
        centred -= high
        centred += np.multiply(error, units, out=error)
        _multiply(np.hstack([high, centred]), both, target)
    return out
