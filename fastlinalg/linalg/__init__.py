"""Linear algebra on batches of matrices, with the signatures of `scipy.linalg`.

The last two axes of an argument are a matrix. Any others are a batch, and broadcast.
"""

import typing as _typing

from numpy.linalg import LinAlgError

from fastlinalg.linalg._cholesky import cho_factor, cho_solve, cholesky
from fastlinalg.linalg._determinant import det, slogdet
from fastlinalg.linalg._lu import lu, lu_factor, lu_solve, lu_unpack
from fastlinalg.linalg._pivots import laswp, pivots_to_permutation
from fastlinalg.linalg._solve import inv, solve, solve_triangular
from fastlinalg.linalg._triangles import tril, triu

if _typing.TYPE_CHECKING:
    from scipy.linalg import LinAlgWarning

__all__ = [
    "LinAlgError",
    "LinAlgWarning",
    "cho_factor",
    "cho_solve",
    "cholesky",
    "det",
    "inv",
    "laswp",
    "lu",
    "lu_factor",
    "lu_solve",
    "lu_unpack",
    "pivots_to_permutation",
    "slogdet",
    "solve",
    "solve_triangular",
    "tril",
    "triu",
]


def __getattr__(name: str) -> object:
    if name == "LinAlgWarning":  # SciPy is slow to load
        from scipy.linalg import LinAlgWarning

        return LinAlgWarning
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
