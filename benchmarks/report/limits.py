"""What the machine can do at most, and how close each family comes."""

import ctypes
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import fastlinalg
from benchmarks.distance import points
from benchmarks.linalg import matrices, positive_definite
from benchmarks.report import Row
from benchmarks.timing import ROUNDS, Call, best_time
from fastlinalg import indexing, linalg
from fastlinalg.spatial import distance

BYTES = 512 << 20  # far beyond the caches
MULTIPLY_ADDS = 10**9


def seconds(call: Call) -> float:
    return min(best_time(call, 0.15) for _ in range(ROUNDS))


def compiled_loops() -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(__file__).with_suffix(".c"), f"{folder}/limits.so"
        flags = ["-O2", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC"]
        subprocess.run(["cc", *flags, source, "-o", library], check=True)
        return ctypes.CDLL(library)


def limits() -> dict[str, float]:
    """Return multiply-adds or bytes per second, on as many threads as fastlinalg uses."""
    loops, threads = compiled_loops(), fastlinalg.show_config("dicts")["threads"]
    data, copy = np.ones(BYTES // 8), np.ones(BYTES // 8)

    with ThreadPoolExecutor(threads) as pool:

        def on_shares(function: Callable[..., Any], *arrays: Any) -> None:
            list(pool.map(function, *(np.array_split(a, threads) for a in arrays)))

        def multiply_add(_: object) -> None:
            loops.multiply_add(ctypes.c_ssize_t(MULTIPLY_ADDS))

        def read(share: Any) -> None:
            loops.read_all(share.ctypes, ctypes.c_ssize_t(share.nbytes))

        peak = threads * MULTIPLY_ADDS / seconds(lambda: on_shares(multiply_add, data))
        return {
            "float64 arithmetic": peak,
            "float32 arithmetic": 2 * peak,
            "reading": BYTES / seconds(lambda: on_shares(read, data)),
            "copying": BYTES / seconds(lambda: on_shares(np.copyto, copy, data)),
        }


def jobs() -> Iterator[tuple[str, Call, str, float]]:
    """Yield each job with the limit that bounds it, and the least work that it needs."""
    n = 2048
    for dtype in np.float64, np.float32:
        x, name = points(n, n, dtype), np.dtype(dtype).name
        call: Call = partial(distance.pdist, x, dtype=dtype)
        yield f"pdist {n} x {n} {name}", call, f"{name} arithmetic", n * (n - 1) / 2 * n
    dist = distance.pdist(x, dtype=dtype)
    call = partial(distance.pdist_grad, x, dist, dist=dist, dtype=dtype)
    yield f"pdist_grad {n} x {n} float32", call, "float32 arithmetic", n * (n - 1) * n
    large = np.resize(points(4096, 128), (BYTES // 1024, 128))
    label = f"{len(large)} x 128 float64"
    yield (
        f"cdist of one point and {label}",
        lambda: distance.cdist(large[:1], large),
        "reading",
        BYTES,
    )

    for batch, n in (64, 200), (1024, 32):
        a = matrices(batch, n)
        call = partial(linalg.lu_factor, a)
        yield f"lu_factor {a.shape} float64", call, "float64 arithmetic", batch * n**3 / 3
        call = partial(linalg.cholesky, positive_definite(a))
        yield f"cholesky {a.shape} float64", call, "float64 arithmetic", batch * n**3 / 6
    a = np.resize(matrices(4096, 4), (BYTES // 128, 4, 4))
    yield f"inv {a.shape} float64", partial(linalg.inv, a), "copying", BYTES

    rows = np.random.default_rng(0).permutation(len(large))
    yield f"take of all rows of {label}", lambda: indexing.take(large, rows, 0), "copying", BYTES
    call = partial(indexing.index_add, np.zeros((256, 128)), rows % 256, large)
    yield f"index_add of {label} into 256 rows", call, "reading", BYTES
    yield f"count_nonzero {label}", lambda: indexing.count_nonzero(large), "reading", BYTES


def shares() -> Iterator[Row]:
    most = limits()
    for name, call, limit, work in jobs():
        rate = work / seconds(call)
        yield {"name": name, "limit": limit, "most": round(most[limit]), "rate": round(rate)}
