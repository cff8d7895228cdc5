"""What the front end of linear algebra asks of a back end.

Arguments have been validated: pivots are integers of any type, and leading axes broadcast. Any axis
may be empty. What goes wrong with the numbers is never raised, but returned. Pivots on the host are
in range. Those on a device are checked by the kernels that read them, which spares a wait, and the
back end then calls `check_pivot_range`.
"""

import enum
from typing import NamedTuple, Protocol

from fastlinalg._contract import Array, ArrayT, DType, Shape
from fastlinalg._contract.problem import Problem as Problem


class Check(enum.IntEnum):
    """Where in the matrices to look for infinities and NaN."""

    NOTHING = 0
    READ_PART = 1
    ALL = 2


class Code(enum.IntEnum):
    """A matrix's info, unless it is 0, or the number from 1 of a pivot that failed."""

    NOT_FINITE = -1
    ILL_CONDITIONED = -2
    NOT_CONVERGED = -3


class Info(NamedTuple):
    """What went wrong in a call, in host arrays over the batch of its matrices alone.

    The results of a matrix that is not finite are unspecified. So are the solution and the Cholesky
    factor of one with a failed pivot, which is zero or, for Cholesky's method, not positive.
    """

    codes: Array
    rcond: Array | None  # the reciprocal condition numbers, where those are ill
    b_not_finite: bool
    exceptions: tuple[bool, ...] = ()  # of a product: overflow, underflow, an invalid operation


def check_pivot_range(least: int, greatest: int, n: int, base: int) -> None:
    """Raise unless pivots with these bounds swap within `n` rows."""
    if least < base or greatest >= n + base:
        other = 1 - base
        fits = least >= other and greatest < n + other
        raise ValueError(
            f"piv is out of range: pivots must lie between {base} and {n + base - 1}; "
            f"got {least if least < base else greatest}"
            + (f". Are they counted from {other}?" if fits else "")
        )


class LinalgBackend(Protocol[ArrayT]):
    """The operations that compute, which all go through `run`, and those that only move items."""

    def supports(self, operation: str, dtype: DType) -> bool:
        """Return whether `run` has kernels for this."""

    def run(self, problem: Problem[ArrayT]) -> tuple[list[ArrayT], Info | None]:
        """Return the results and then any solution, and the info if there may be any to report."""

    def fill(self, x: ArrayT, failed: Array, value: Array) -> None:
        """Do ``x[failed] = value`` for a result of `run`, whose leading axes the mask has."""

    def matmul(
        self, a: ArrayT, b: ArrayT, dtype: DType, shape: Shape, out: ArrayT | None
    ) -> ArrayT | None:
        """Return ``a @ b``, in `out` if there is one. The CPU may leave it to NumPy, with None."""

    def pivot_range(self, piv: ArrayT) -> tuple[int, int]:
        """Return the least and the greatest pivot, of at least one."""

    def permutation(self, piv: ArrayT, n: int, base: int) -> ArrayT:
        """Return 0, ..., n - 1 with the swaps applied, as intp."""

    def laswp(
        self,
        a: ArrayT,
        piv: ArrayT,
        batch: Shape,
        axis: int,
        inverse: bool,
        base: int,
        overwrite: bool,
    ) -> ArrayT:
        """Swap along `axis`, which is -2, or -1 for columns or a vector. `a` has any dtype."""

    def triangle(self, a: ArrayT, k: int, lower: bool) -> ArrayT:
        """Return `np.tril` or `np.triu` of any dtype; k is at most the shape in size."""

    def lu_unpack(
        self,
        lu: ArrayT,
        piv: ArrayT,
        dtype: DType,
        batch: Shape,
        base: int,
        indices: bool | None,
        overwrite: bool,
    ) -> tuple[ArrayT, ...]:
        """Return a real P or its int32 `indices`, L and U; or P @ L and U if `indices` is None."""
