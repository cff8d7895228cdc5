"""Solving linear systems, and inverting matrices."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from fastlinalg import _backend, _validate
from fastlinalg._contract import Array
from fastlinalg._contract.linalg import Problem
from fastlinalg.linalg import _arguments, _run


class _UnknownStructureError(KeyError, ValueError):
    """SciPy's `inv` raises a KeyError where its `solve` raises a ValueError."""

    def __str__(self) -> str:
        return str(self.args[0])


def solve(
    a: ArrayLike,
    b: ArrayLike,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    assume_a: str | None = None,
    transposed: bool = False,
    *,
    errors: Literal["raise", "nan"] = "raise",
) -> Array:
    """Solve ``a @ x = b`` for square matrices.

    The batch axes broadcast. A matrix is factored once, however many right-hand sides share it.

    Parameters
    ----------
    a : array_like, shape (..., n, n)
        The matrices.
    b : array_like, shape (n,) or (..., n, k)
        The right-hand sides. For a batch of vectors, pass ``b[..., None]``.
    lower : bool, optional
        Use the lower triangle of a matrix that `assume_a` calls symmetric, Hermitian or positive
        definite, instead of the upper one.
    overwrite_a : bool, optional
        Whether `a` may be destroyed. It would gain nothing.
    overwrite_b : bool, optional
        Whether `b` may be destroyed, which can save allocating the result.
    check_finite : bool, optional
        Whether to raise a `ValueError` for infinities and NaN.
    assume_a : str, optional
        The structure of the matrices: "general" or "gen", "positive definite" or "pos",
        "upper triangular", "lower triangular", "diagonal", "tridiagonal" or "banded". LAPACK is
        called for "symmetric" or "sym", and "hermitian" or "her". By default each matrix is
        examined, and a triangular one is always solved as such.
    transposed : bool, optional
        Solve with the transposes. As in SciPy, they must be real.
    errors : {"raise", "nan"}, optional
        With "nan", a matrix that is singular or not finite gives NaN throughout, the others are
        solved, and `b` is not checked.

    Returns
    -------
    x : ndarray, shape (..., n) or (..., n, k)
        The solutions.

    Raises
    ------
    LinAlgError
        If a pivot is exactly zero, or a matrix is wrongly assumed positive definite. The message
        has its index in `a`.

    Warns
    -----
    LinAlgWarning
        Once, with their indices, if any matrices have an estimated reciprocal condition number
        below the machine's epsilon.

    Examples
    --------
    >>> from fastlinalg.linalg import solve
    >>> a = [[[2, 0], [0, 4]], [[1, 3], [2, 6]]]
    >>> solve(a, [2, 8], errors="nan")
    array([[ 1.,  2.],
           [nan, nan]])
    """
    backend = _backend.select(a, b)
    structure = _arguments.structure(assume_a)
    overwrite_b = _arguments.may_overwrite(overwrite_b, b)
    a = _arguments.square_matrices(backend, a, "a", promote=True)
    b = _validate.array(backend, b, "b")
    dtype = _arguments.common_type(a, b, "a")
    if transposed and dtype.kind == "c":
        raise NotImplementedError(
            "transposed=True needs real input, which is all that scipy.linalg.solve can currently "
            "transpose; pass a.mT or a.mT.conj()"
        )
    shape = None
    if a.size == 1 and b.shape[-2:][:1] != (1,):  # SciPy lets one number divide any b
        shape = np.broadcast_shapes(a.shape[:-2], b.shape[:-2]) + (b.shape[-2:] or (1,))
        b = b.reshape(1, b.size)
    batch = _arguments.batch_of_systems(a, b, "a")
    problem = _run.system("solve", a, b, dtype, batch, check_finite, errors)
    problem.transpose, problem.overwrite = transposed, overwrite_b
    x = _run.solve_as(structure, lower, backend, problem, errors)
    return x if shape is None else x.reshape(shape)


def inv(
    a: ArrayLike,
    overwrite_a: bool = False,
    check_finite: bool = True,
    *,
    assume_a: str | None = None,
    lower: bool = False,
    errors: Literal["raise", "nan"] = "raise",
) -> Array:
    """Invert square matrices.

    Parameters
    ----------
    a : array_like, shape (..., n, n)
        The matrices.
    overwrite_a : bool, optional
        Whether `a` may be destroyed, which can save allocating the result.
    check_finite : bool, optional
        Whether to raise a `ValueError` for infinities and NaN.
    assume_a : str, optional
        The structure of the matrices, as in `solve`.
    lower : bool, optional
        Use the lower triangle of a matrix that `assume_a` calls symmetric, Hermitian or positive
        definite, instead of the upper one.
    errors : {"raise", "nan"}, optional
        With "nan", a matrix that is singular or not finite gives NaN throughout, and the others
        are inverted.

    Returns
    -------
    ndarray, shape (..., n, n)
        The inverses.

    Raises
    ------
    LinAlgError
        If a pivot is exactly zero, or a matrix is wrongly assumed positive definite. The message
        has its index.

    Warns
    -----
    LinAlgWarning
        Once, with their indices, if any matrices have an estimated reciprocal condition number
        below the machine's epsilon.

    Examples
    --------
    >>> from fastlinalg.linalg import inv
    >>> inv([[1, 2], [4, 4]])
    array([[-1.  ,  0.5 ],
           [ 1.  , -0.25]])
    """
    backend = _backend.select(a)
    structure = _arguments.structure(assume_a, _UnknownStructureError)
    check = _arguments.finite_check(check_finite, errors)
    overwrite_a = _arguments.may_overwrite(overwrite_a, a)
    a = _arguments.square_matrices(backend, a, "a")
    dtype = _arguments.working_type(a, "a")
    problem = Problem("solve", a, dtype, check, a.shape[:-2], ((a.shape[-2:], dtype),))
    problem.inverts, problem.overwrite = True, overwrite_a
    return _run.solve_as(structure, lower, backend, problem, errors)


def solve_triangular(
    a: ArrayLike,
    b: ArrayLike,
    trans: Literal[0, 1, 2, "N", "T", "C"] = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    *,
    errors: Literal["raise", "nan"] = "raise",
) -> Array:
    """Solve ``a @ x = b`` for triangular matrices.

    Parameters
    ----------
    a : array_like, shape (..., n, n)
        The matrices. Only one triangle is used.
    b : array_like, shape (n,) or (..., n, k)
        The right-hand sides.
    trans : {0, 1, 2, "N", "T", "C"}, optional
        Solve with the matrices, their transposes or their conjugate transposes.
    lower : bool, optional
        Use the lower triangle instead of the upper one.
    unit_diagonal : bool, optional
        Take the diagonal as ones, whatever it holds.
    overwrite_b : bool, optional
        Whether `b` may be destroyed, which can save allocating the result.
    check_finite : bool, optional
        Whether to raise a `ValueError` for infinities and NaN.
    errors : {"raise", "nan"}, optional
        With "nan", a matrix that is singular or not finite gives NaN throughout, the others are
        solved, and `b` is not checked.

    Returns
    -------
    x : ndarray, shape (..., n) or (..., n, k)
        The solutions.

    Raises
    ------
    LinAlgError
        If a diagonal holds a zero. The message has the index of the matrix in `a`.

    Examples
    --------
    >>> from fastlinalg.linalg import solve_triangular
    >>> solve_triangular([[2, 0], [1, 4]], [2, 9], lower=True)
    array([1., 2.])
    """
    backend = _backend.select(a, b)
    transpose, conjugate = _arguments.trans(trans)
    overwrite_b = _arguments.may_overwrite(overwrite_b, b)
    a = _arguments.square_matrices(backend, a, "a")
    b = _validate.array(backend, b, "b")
    dtype = _arguments.common_type(a, b, "a")
    batch = _arguments.batch_of_systems(a, b, "a")
    problem = _run.system("solve_triangular", a, b, dtype, batch, check_finite, errors)
    problem.lower, problem.transpose, problem.conjugate = bool(lower), transpose, conjugate
    problem.unit_diagonal, problem.check_pivots = bool(unit_diagonal), not unit_diagonal
    problem.overwrite = overwrite_b
    return _run.run(backend, problem, errors)[0][0]
