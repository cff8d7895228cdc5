"""The quick way in for a small call on two plain arrays, whose checks would outlast its work.

Anything else, and anything wrong with the arrays, is left to the full checks.
"""

cimport numpy as cnp

import functools

import numpy as np

from fastlinalg import _cpu
from fastlinalg.spatial import _arguments, _estimates, _metrics

cnp.import_array()

cdef Py_ssize_t MOST_ROWS = 1 << 10  # any result fits in memory


@functools.lru_cache(maxsize=256)
def prepared(metric, dtype, x_type, y_type, columns, *options):
    """Return the working dtype and the back end's two functions, unless values have a say."""
    record = _metrics.lookup(metric)
    if record is None or record.name in _estimates.SCALED_METRICS:
        return None
    x, y = np.empty((0, columns), x_type), np.empty((0, columns), y_type)
    kinds = "b" if record.boolean else "bf" if record.name == "hamming" else "biuf"
    if not all(_arguments.is_real(a) and a.dtype.kind in kinds for a in (x, y)):
        return None
    parsed = _metrics.parse(record, dict(options), _arguments.working_dtype(dtype), columns)
    return parsed.dtype, *_cpu.distance.writers(parsed, x, y)


cdef bint is_plain(a, int axes) noexcept:
    return (
        cnp.PyArray_CheckExact(a)
        and cnp.PyArray_NDIM(a) == axes
        and (axes == 1 or cnp.PyArray_DIM(a, 0) <= MOST_ROWS)
    )


cdef object run(cnp.ndarray x, cnp.ndarray y, int axes, cnp.npy_intp *shape, metric, dtype,
                dict options, bint is_paired):
    cdef cnp.ndarray other = x if y is None else y
    columns = x.shape[x.ndim - 1]
    if other.shape[x.ndim - 1] != columns or type(metric) is not str:
        return None
    if not (dtype is None or type(dtype) is type or isinstance(dtype, cnp.dtype)):
        return None
    for value in options.values():
        if not (value is None or type(value) in (int, float, bool)):
            return None
    found = prepared(
        metric, dtype, x.descr, other.descr, columns, *options.items()
    )
    if found is None:
        return None
    cdef cnp.dtype working = found[0]
    out = cnp.PyArray_EMPTY(axes, shape, working.type_num, False)
    found[1 + is_paired](x, y, out)
    return out


def pdist(x, metric, dtype, dict options):
    """Return the distances within a matrix, or None."""
    if not (is_plain(x, 2) and len(x) > 1):
        return None
    cdef cnp.npy_intp pairs = len(x) * (len(x) - 1) // 2
    return run(x, None, 1, &pairs, metric, dtype, options, False)


def cdist(x, y, metric, dtype, dict options):
    """Return the distances between two matrices, or None."""
    if not (is_plain(x, 2) and is_plain(y, 2) and len(x) and len(y)):
        return None
    cdef cnp.npy_intp[2] shape = [len(x), len(y)]
    return run(x, y, 2, shape, metric, dtype, options, False)


def paired(x, y, metric, dtype, dict options):
    """Return the distance of two vectors or those of two matrices' rows, or None."""
    cdef cnp.npy_intp rows = 0
    if is_plain(x, 1) and is_plain(y, 1):
        return run(x, y, 0, &rows, metric, dtype, options, True)
    if not (is_plain(x, 2) and is_plain(y, 2) and len(x) == len(y)):
        return None
    rows = len(x)
    return run(x, y, 1, &rows, metric, dtype, options, True)
