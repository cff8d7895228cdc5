from typing import Generic

from fastlinalg._contract import ArrayT, DType, Shape
from fastlinalg._contract.linalg import Check

class Problem(Generic[ArrayT]):
    """One call of an operation. A back end may change the record.

    What the constructor does not set starts as None, False or empty.

    `operation` is a row of ``_src/drivers/linalg/operations.c``, or "solve" for a system whose
    structure must be found. A GPU also has "lu", which unpacks the factors. The arrays are of any
    numeric type, and the work is done in `dtype`.
    """

    operation: str
    a: ArrayT
    dtype: DType
    check: Check
    batch: Shape  # of every result; the operands broadcast to it
    results: tuple[tuple[Shape, DType], ...]  # the shape and type of each but a solution
    others: tuple[ArrayT, ...]  # more matrices for each of `a`; pivots are one column
    overwrite: bool  # whether `b` may be reused, or without that `a`

    b: ArrayT | None  # with one axis it is a vector, as its solution then is
    unknowns: int | None  # the rows of the solution, if they are not those of `b`
    inverts: bool  # solves for the identity, into the last of `results`
    check_b: bool
    check_pivots: bool  # of factors that are given, for zeros
    check_condition: bool

    lower: bool  # which triangle is read, and returned
    transpose: bool
    conjugate: bool
    unit_diagonal: bool
    bandwidths: tuple[int, int] | None  # below and above the diagonal; None if unknown
    parameters: tuple[float, ...]  # whatever else the operation takes

    def __init__(
        self,
        operation: str,
        a: ArrayT,
        dtype: DType,
        check: Check,
        batch: Shape,
        results: tuple[tuple[Shape, DType], ...] = (),
        b: ArrayT | None = None,
        parameters: tuple[float, ...] = (),
    ) -> None: ...
