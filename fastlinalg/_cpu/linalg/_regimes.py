"""Which regime is the fastest for a job. The choice never depends on the number of threads.

The crossovers were measured on two Zen 4 cores, for every type and x86 instruction set.
"""

from fastlinalg._cpu.linalg._drivers import BLOCKED, CHOLESKY, LANES, LAPACK, LU, lanes
from fastlinalg._validate import Array

# The largest order for the lanes regime, by the number of lanes, when all of them are in use.
_LANES_ORDER = {1: 6, 2: 15, 4: 23, 8: 31, 16: 44}
# The largest order for the blocked regime, for real and for complex matrices. One of a batch can
# be larger, since every thread then has a matrix of its own.
_SINGLE_ORDER = {LU: (768, 640), CHOLESKY: (576, 384)}
_BATCH_ORDER = (1024, 768)
_MIN_BATCH = 4
# Substitution divides its columns among the threads, and with few of them only memory counts.
_FACTORED_ORDER = 2048
_FEW_COLUMNS = 16
_MAX_LAPACK_LENGTH = 2**31 - 1


def _suits_lanes(method: int, a: Array, size: int, columns: int, factored: bool) -> bool:
    width = lanes(a)
    count = a.size // (a.shape[-2] * a.shape[-1])
    in_use = count / (count + -count % width)
    limit = _LANES_ORDER[width] * in_use**0.75
    if columns >= 8:  # the blocked regime can now fill its vectors too
        return size <= limit * (0.65 if factored else 0.9) and in_use > 0.7
    return size <= limit * (1.4 if factored or method == CHOLESKY else 1)


def choose(method: int, a: Array, columns: int = 0, factored: bool = False) -> int:
    """Return the regime for the matrices `a`, each with `columns` right-hand sides."""
    rows, cols = a.shape[-2:]
    size = rows if rows > cols else cols
    if size <= 64:
        return LANES if _suits_lanes(method, a, size, columns, factored) else BLOCKED
    if factored:
        return BLOCKED if size <= _FACTORED_ORDER or columns <= _FEW_COLUMNS else LAPACK
    if size > _MAX_LAPACK_LENGTH:
        raise ValueError(f"a is too large for 32-bit pivots; got shape {a.shape}")
    limits = _BATCH_ORDER if a.size >= _MIN_BATCH * rows * cols else _SINGLE_ORDER[method]
    padded_area = max(rows, 16) * max(cols, 16)
    return BLOCKED if padded_area <= limits[a.dtype.kind == "c"] ** 2 else LAPACK
