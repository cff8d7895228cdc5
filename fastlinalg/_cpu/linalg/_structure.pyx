# cython: wraparound=True
"""Finding the structure of matrices, and giving each the operation for its own."""

cimport numpy as cnp

from fastlinalg._contract.problem cimport Problem

import numpy as np

from fastlinalg._contract.linalg import Check
from fastlinalg._cpu import _passes
from fastlinalg._cpu.linalg import _drivers
from fastlinalg._cpu.linalg._drivers import DIAGONAL, GENERAL, HERMITIAN, LOWER, TRIDIAGONAL, UPPER

cnp.import_array()

# A method is a problem's operation, `lower` and bandwidths.
cdef dict METHODS = {
    DIAGONAL: ("solve_band", False, (0, 0)),
    UPPER: ("solve_triangular", False, None),
    LOWER: ("solve_triangular", True, None),
    TRIDIAGONAL: ("solve_band", False, (1, 1)),
    HERMITIAN: ("solve_positive", False, None),  # a guess; those that fail it are general
    GENERAL: ("solve_general", False, None),
}
# Triangles are always looked for, since pivoting would lose their digits and their zeros. These
# only save time, each from an order and a number of elements on.
cdef dict SHORTCUTS = {DIAGONAL: (8, 2500), TRIDIAGONAL: (48, 12_000), HERMITIAN: (48, 1000)}
cdef Py_ssize_t LEAST_ORDER = min([order for order, _ in SHORTCUTS.values()])
cdef Py_ssize_t MAX_UNROLLED = _drivers.MAX_UNROLLED
cdef int TRIANGLES = UPPER | LOWER


cdef bint pays(structure, a) except -1:
    order, size = SHORTCUTS[structure]
    return a.shape[-1] >= order and a.size >= size


cpdef tuple find_structures(a):
    """Return a flat array of each matrix's structure, such as UPPER, and the union of them all."""
    cdef int wanted = TRIANGLES
    if cnp.PyArray_DIM(a, cnp.PyArray_NDIM(a) - 1) >= LEAST_ORDER:
        wanted += sum([structure for structure in SHORTCUTS if pays(structure, a)])
    return _drivers.find_structures(a, wanted)


cdef tuple bandwidths(a):
    """Return how many diagonals of each matrix lie below and above the main one."""
    before, after = np.empty((2, *a.shape[:-1]), np.intp)  # the zeros at the ends of each row
    for rows, left, right in _passes.slabs(a, before, after, core=1):
        nonzero = rows != 0
        left[...], right[...] = nonzero.argmax(-1), nonzero[..., ::-1].argmax(-1)
    index = np.arange(a.shape[-1])
    return (index - before).max(-1, initial=0), (index[::-1] - after).max(-1, initial=0)


cdef tuple find_bands(a):
    """Return a flat array of labels, one for each pair of bandwidths, and their methods."""
    n, labels = a.shape[-1], np.empty(a.shape[:-2], np.intp)
    for part, own in _passes.slabs(a, labels, core=2):
        below, above = bandwidths(part)
        own[...] = below * n + above
    methods = {}
    for label in np.unique(labels).tolist():
        below, above = divmod(label, n)
        if above == 0 < below or 2 * below + above > n // 2:
            methods[label] = METHODS[LOWER if not above else UPPER if not below else GENERAL]
        else:
            methods[label] = "solve_band", False, (below, above)
    return labels.reshape(-1), methods


cdef check_finite(Problem problem, a):
    """Look at all of matrices that their operation will not read, if the problem says to."""
    if problem.check != Check.ALL or a.dtype.kind not in "fc" or not a.size:
        return None
    check = Problem("check_finite", a, problem.dtype, Check.ALL, a.shape[:-2])
    return _drivers.run(check, [a], [], None)


cdef run(Problem problem, list inputs, list outputs, b):
    """Do as `_drivers.run` does, also where the problem leaves the structure to be found."""
    a, is_band = inputs[0], problem.operation == "solve_band"
    if problem.operation != "solve" and not (is_band and problem.bandwidths is None):
        info = check_finite(problem, a) if is_band else None
        return _drivers.run(problem, inputs, outputs, b, info)
    if not is_band and cnp.PyArray_DIM(a, cnp.PyArray_NDIM(a) - 1) <= MAX_UNROLLED:
        if (info := _drivers.run(problem, inputs, outputs, b)) is not NotImplemented:
            return info
    if is_band and pays(TRIDIAGONAL, a):
        labels, methods = find_bands(a)
    else:
        labels, present = find_structures(a)
        if present in METHODS and present != HERMITIAN:
            problem.operation, problem.lower, problem.bandwidths = METHODS[present]
            return _drivers.run(problem, inputs, outputs, b)
        methods = {label: METHODS[label] for label in METHODS if label & (present | GENERAL)}

    info = None
    for label, method in methods.items():
        problem.operation, problem.lower, problem.bandwidths = method
        is_guess = method is METHODS[HERMITIAN]
        for start in range(0, labels.size, _passes.SLAB):
            chosen = start + np.flatnonzero(labels[start : start + _passes.SLAB] == label)
            if chosen.size:
                # A wrong guess needs b again, which lanes would overwrite.
                some = chosen if chosen.size < labels.size else None
                info = _drivers.run(problem, inputs, outputs, b, info, some, lanes=not is_guess)
            if is_guess and info:
                codes = info.codes.reshape(-1)
                wrong = chosen[codes[chosen] > 0]
                codes[wrong], labels[wrong] = 0, GENERAL
    return info
