"""Which regime is the fastest for a job. The choice never depends on the number of threads."""

from fastlinalg._cpu.linalg._drivers import BLOCKED, LANES, LAPACK, lanes
from fastlinalg._validate import Array


def choose(method: int, a: Array, columns: int = 0, factored: bool = False) -> int:
    """Return the regime for the matrices `a`, each with `columns` right-hand sides."""
    rows, cols = a.shape[-2:]
    count = a.size // (rows * cols)
    if max(rows, cols) <= 16 and 2 * count >= lanes(a):
        return LANES
    return BLOCKED if max(rows, cols) <= 400 else LAPACK
