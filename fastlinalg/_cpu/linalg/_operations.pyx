# cython: wraparound=True
"""Preparing a problem for the batch runner: room for its results, and shared matrices."""

cimport numpy as cnp

from fastlinalg._contract.problem cimport Problem
from fastlinalg._cpu._array cimport empty
from fastlinalg._cpu.linalg cimport _structure

import functools
import math

import numpy as np

from fastlinalg._cpu import _passes, may_share_memory
from fastlinalg._cpu.linalg import _drivers
from fastlinalg._cpu.linalg._moves import can_overwrite, copy_matrices

cnp.import_array()

_CALL_STEPS = 500_000  # of factorizations, that take as long as one more call


def supports(operation, dtype):
    """Return True: the CPU has every operation."""
    return True


def fill(x, failed, value):
    """Do ``x[failed] = value``."""
    for part, chosen in _passes.slabs(x, failed, core=x.ndim - failed.ndim):
        if chosen.ndim and part.flags.c_contiguous and 0 < part.nbytes <= 4096 * chosen.size:
            # NumPy stores single items several times as fast as small subarrays.
            whole = np.empty(part.shape[chosen.ndim :], part.dtype)
            whole[...] = value
            item = np.dtype((np.void, whole.nbytes))
            part.reshape(-1).view(item)[chosen.reshape(-1)] = whole.reshape(-1).view(item)
        else:
            part[chosen] = value


cdef inline readable(a, dtype):
    """Convert long doubles and objects, which the kernels cannot."""
    return _passes.converted(a, dtype) if (<cnp.ndarray?>a).descr.type in b"gGO" else a


cdef inline tuple shape_of(array):
    return array.shape


cdef bint can_hold(x, tuple shape, dtype) except -1:
    return x.shape == shape and x.dtype == dtype and x.flags.aligned and can_overwrite(x)


@functools.lru_cache(64)
def order_of_axes(own, batch, by_columns):
    """Return the order of axes that puts those which share a matrix by the columns, and back."""
    axes = len(batch)
    padded = (1,) * (axes - len(own)) + own
    kept = [axis for axis in range(axes) if padded[axis] == batch[axis]]
    shared = [axis for axis in range(axes) if padded[axis] != batch[axis]]
    order = (*kept, *shared, axes + 1, axes) if by_columns else (*kept, axes, *shared, axes + 1)
    return order, tuple(map(order.index, range(axes + 2)))


cdef tuple as_columns(Problem problem, b, own):
    """Turn the right-hand sides that share a matrix into columns of a single one.

    `own` is the batch of the matrices. Return b and room for x with that batch, and the same x
    as the caller expects it.
    """
    if b.ndim == 1:
        b, x, result = as_columns(problem, b[:, None], own)
        return b, x, result[..., 0]
    dtype, batch, (n, k) = problem.dtype, problem.batch, b.shape[-2:]
    # The memory order in which b is cheapest to copy, if it must be copied at all.
    by_columns = k == 1 or b.strides[-2] == b.itemsize or problem.unknowns is not None
    order, back = order_of_axes(own, batch, by_columns)
    source = (b if b.shape[:-2] == batch else np.broadcast_to(b, (*batch, n, k))).transpose(order)
    if problem.unknowns is not None:
        # The solution has no room for a copy, but the runner can take the matrices in turn.
        x = empty((*source.shape[:-1], problem.unknowns), dtype)
        result = x.transpose(back)
        if source.flags.c_contiguous or k == 1 == len(batch):
            source, x = source.reshape(*own, -1, n), x.reshape(*own, -1, problem.unknowns)
        return source.mT, x.mT, result
    x = empty(source.shape, dtype)
    result = x.transpose(back)
    if not source.flags.c_contiguous:
        copy_matrices(b, result)
        source = x
    shape = own + ((-1, n) if by_columns else (n, -1))
    source, x = source.reshape(shape), x.reshape(shape)
    return (source.mT, x.mT, result) if by_columns else (source, x, result)


cdef solve(Problem problem, tuple own, list inputs, list outputs, list results):
    """Run a problem whose matrices have the batch `own`, and append the solution to `results`."""
    b, dtype = problem.b, problem.dtype
    cdef tuple batch = problem.batch, core = shape_of(b)[-2:]
    cdef tuple shape = batch + (core if problem.unknowns is None else (problem.unknowns, *core[1:]))
    if 0 in shape:  # SciPy still checks the matrices
        results.append(empty(shape, dtype))
        return _structure.check_finite(problem, inputs[0])
    b = readable(b, dtype)
    if own != batch and math.prod(own) < math.prod(batch):
        b, x, result = as_columns(problem, b, own)
    elif (
        problem.overwrite
        and can_hold(b, shape, dtype)
        and not any([may_share_memory(b, other) for other in inputs])
    ):
        x = result = b
    else:
        x = result = empty(shape, dtype)
    info = _structure.run(problem, inputs, [*outputs, x], b)
    results.append(result)
    return info


cdef factor_shared(Problem problem, a, b):
    """Return the second matrices of definite pairs; or their factors, if each serves several.

    The last parameter tells which. Where a factorization fails, the operation does so itself.
    """
    distinct = b[tuple([slice(None if stride else 1) for stride in b.strides[:-2]])]
    batch, dtype, n = distinct.shape[:-2], problem.dtype, b.shape[-1]
    repeats = math.prod(np.broadcast_shapes(a.shape[:-2], b.shape[:-2])) - math.prod(batch)
    is_factored = False
    if repeats * n * n * (n + 20) > _CALL_STEPS:
        task = Problem("cholesky", distinct, dtype, problem.check, batch, (((n, n), dtype),))
        task.lower = problem.lower
        (factors,), info = run(task)
        if is_factored := info is None:
            b = np.broadcast_to(factors, b.shape)
    problem.parameters = *problem.parameters[:2], is_factored
    return b


cpdef tuple run(Problem problem):
    """Return the results and then any solution, and the info if there may be any to report."""
    a = readable(problem.a, problem.dtype)
    if problem.others and problem.operation in ("eigh", "eigvalsh"):
        problem.others = (factor_shared(problem, a, problem.others[0]),)
    cdef tuple batch = problem.batch, own = shape_of(a)[:-2]
    cdef list inputs = [a]
    for other in problem.others:
        inputs.append(readable(other, problem.dtype))
        if shape_of(other)[:-2] != own:
            own = np.broadcast_shapes(own, other.shape[:-2])
            inputs = [np.broadcast_to(x, own + x.shape[-2:]) for x in inputs]

    may_reuse = problem.overwrite and problem.b is None and can_hold(a, shape_of(a), problem.dtype)
    cdef list results = _drivers.allocate(problem, a, may_reuse) if problem.results else []
    cdef list outputs = results
    if results and own != batch and 0 not in batch:
        firsts = (*[0] * (len(batch) - len(own)), *map(slice, own), ...)
        outputs = [x[firsts] for x in results]
    if problem.b is not None:
        info = solve(problem, own, inputs, outputs, results)
    else:
        has_work = cnp.PyArray_SIZE((outputs or inputs)[0])
        info = _structure.run(problem, inputs, outputs, None) if has_work else None
    if outputs is not results:
        for result, first in zip(results, outputs):
            _passes.assign(result, first)  # which overlaps, but only with its own copy
    return results, info


def run_into(Problem problem, list outputs):
    """Do as `run` does, into arrays that overlap no operand. None of them is empty.

    Only a problem whose one result is a solution may have matrices that broadcast.
    """
    operands, batch = [problem.a, *problem.others], problem.batch
    if problem.b is None or all([x.shape[:-2] == batch for x in operands]):
        return _structure.run(problem, operands, outputs, problem.b)
    (x,), info = run(problem)  # which lays the solution out for the matrices that are shared
    copy_matrices(x, outputs[0])
    return info
