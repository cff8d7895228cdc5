# cython: wraparound=True
"""Running a problem on a back end, and turning its info into errors, warnings or NaN."""

cimport numpy as cnp

from fastlinalg._contract.problem cimport Problem

import numpy as np
from numpy.linalg import LinAlgError

from fastlinalg import _cpu
from fastlinalg._contract.linalg import Check, Code
from fastlinalg.linalg import _arguments

cnp.import_array()

SINGULAR, INDEFINITE = "singular", "singular or not positive definite"
cdef Py_ssize_t MOST_NAMED = 5


cdef names_of(name, chosen, rcond=None):
    """List the chosen matrices of the batch `name` as the user would index them."""
    indices = np.argwhere(chosen)
    names = []
    for index in indices[:MOST_NAMED].tolist():
        detail = "" if rcond is None else f" (rcond = {rcond[tuple(index)]:.3g})"
        names.append(f"{name}{index or ''}{detail}")
    rest = len(indices) - len(names)
    return ", ".join(names) + (f" and {rest} more" if rest else "")


cdef warn(message):
    from scipy.linalg import LinAlgWarning

    _arguments.warn(message, LinAlgWarning)


def warn_of_zero_pivots(codes):
    """Warn, once, of the matrices that have a zero pivot, if any do."""
    if codes.ndim and (codes > 0).any():
        warn(f"Singular matrix: a pivot is exactly zero in {names_of('a', codes > 0)}.")
    elif (codes > 0).any():
        warn(f"Diagonal number {codes} is exactly zero. Singular matrix.")


def mark_failed(backend, result, batch, failed):
    """Set the failed matrices' results to NaN, or to 0, 1, ... if pivots and to -1 if ranks."""
    if result.size and failed.any():
        kind, dtype = result.dtype.kind, result.dtype
        nan = complex(np.nan, np.nan) if kind == "c" else np.nan
        if kind == "i" and result.ndim > len(batch):
            value = np.arange(result.shape[-1], dtype=dtype)
        else:
            value = np.array(-1 if kind == "i" else nan, dtype)
        backend.linalg.fill(result, np.broadcast_to(failed, batch), value)


def unsupported(operation, dtype):
    """Return the error for what a back end has no kernels for."""
    return NotImplementedError(
        f"{operation} in {dtype} has no GPU kernel; copy the arrays with fastlinalg.cuda.to_host"
    )


def system(operation, a, b, dtype, batch, check_finite, errors):
    """Return the problem of solving for `b`. With ``errors="nan"``, `b` is not checked."""
    check = _arguments.finite_check(check_finite, errors)
    cdef Problem problem = Problem(operation, a, dtype, check, batch, (), b)
    problem.check_b = check_finite and errors == "raise"
    return problem


cdef distinct(a):
    """Return matrices without their repetitions by broadcasting."""
    return a[tuple([slice(None if stride else 1) for stride in a.strides[:-2]])]


cdef among(matrices, chosen):
    """Return which of these matrices are chosen anywhere in the batch that they broadcast to."""
    chosen = np.asarray(chosen.any(tuple(range(chosen.ndim + 2 - matrices.ndim))))
    repeated = tuple([axis for axis, length in enumerate(matrices.shape[:-2]) if length == 1])
    return np.asarray(chosen.any(repeated, keepdims=True))


cdef name_sides(backend, Problem problem, x):
    """Name the right-hand sides that are not finite, unless their solution has replaced them."""
    b = problem.b
    if b is None or b.ndim < 3 or backend.may_share_memory(b, x):
        return "b"
    check = Problem("check_finite", backend.to_host(b), problem.dtype, Check.ALL, b.shape[:-2])
    info = _cpu.linalg.run(check)[1]
    return names_of("b", info.codes == Code.NOT_FINITE) if info else "b"


cpdef tuple run(backend, Problem problem, errors, failure=SINGULAR, name='a', factored=None):
    """Return what the back end does, having raised for the matrices that failed or marked them.

    `failure` says what a matrix with a failed pivot is, or is None if that is no failure. `name` is
    the argument that holds the matrices, and `factored` the one with the pivots if that is another.
    """
    kernels, a = backend.linalg, problem.a
    if not kernels.supports(problem.operation, problem.dtype):
        raise unsupported(problem.operation, problem.dtype)
    if (cnp.PyArray_NDIM(a) if cnp.PyArray_CheckExact(a) else a.ndim) > 2 and 0 in a.strides:
        problem.a, problem.others = distinct(a), tuple([distinct(x) for x in problem.others])
    results, info = outcome = kernels.run(problem)
    if info is None:
        return outcome

    codes, rcond = info.codes, info.rcond
    own = np.broadcast_shapes(a.shape[:-2], codes.shape)
    rcond = None if rcond is None else np.broadcast_to(rcond, own)
    info = info._replace(codes=np.broadcast_to(codes, own), rcond=rcond)
    failed = info.codes == Code.NOT_FINITE
    if errors == "raise" and (failed.any() or info.b_not_finite):
        where = names_of(name, failed) or name_sides(backend, problem, results[-1])
        raise ValueError(f"array must not contain infs or NaNs; found some in {where}")
    advice = ". Pass errors='nan' to get the other results." if failed.ndim else ""
    if failure:
        failed |= info.codes > 0
    if errors == "raise" and failed.any():
        culprits = among(problem.others[0], failed) if factored and problem.others else failed
        raise LinAlgError(f"Matrix is {failure}: {names_of(factored or name, culprits)}{advice}")
    failed |= info.codes == Code.NOT_CONVERGED
    if errors == "raise" and failed.any():
        raise LinAlgError(
            f"The iteration overflowed or did not converge: {names_of(name, failed)}{advice}"
        )
    for result in results:
        mark_failed(backend, result, problem.batch, failed)
    if (ill := info.codes == Code.ILL_CONDITIONED).any():
        names = names_of(name, ill, info.rcond)
        warn(f"An ill-conditioned matrix detected: {names}. The result may be inaccurate.")
    return results, info


def solve_as(tuple structure, lower, backend, Problem problem, errors):
    """Return the solution or the inverse, for a structure that `_arguments` has read."""
    problem.operation, triangle, problem.bandwidths = structure
    problem.lower = lower if triangle is None else triangle
    problem.check_pivots = problem.check_condition = True
    failure = INDEFINITE if problem.operation == "solve_positive" else SINGULAR
    return run(backend, problem, errors, failure)[0][0]
