from fastlinalg._contract import Array, Backend, DType, Shape
from fastlinalg._contract.linalg import Info, Problem
from fastlinalg.linalg._arguments import Structure

SINGULAR: str
INDEFINITE: str

def warn_of_zero_pivots(codes: Array) -> None: ...
def mark_failed(backend: Backend, result: Array, batch: Shape, failed: Array) -> None: ...
def unsupported(operation: str, dtype: DType) -> NotImplementedError: ...
def system(
    operation: str, a: Array, b: Array, dtype: DType, batch: Shape, check_finite: bool, errors: str
) -> Problem[Array]: ...
def run(
    backend: Backend,
    problem: Problem[Array],
    errors: str,
    failure: str | None = ...,
    name: str = "a",
    factored: str | None = None,
) -> tuple[list[Array], Info | None]: ...
def solve_as(
    structure: Structure, lower: bool, backend: Backend, problem: Problem[Array], errors: str
) -> Array: ...
