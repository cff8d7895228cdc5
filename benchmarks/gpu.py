"""Print, as a Markdown table, how many times faster than PyTorch fastlinalg is on a GPU.

Each call is timed alone between two CUDA events, so the time on the host counts too.
"""

import argparse
import statistics
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from benchmarks.timing import Call, optional
from fastlinalg import cuda, indexing, linalg
from fastlinalg.spatial import distance

torch = optional("torch")

MOST_CALLS, MOST_MILLISECONDS = 30, 300


@dataclass(frozen=True)
class Case:
    """A job on arrays. A function that returns None has updated its first argument."""

    name: str
    arrays: tuple[Any, ...]
    ours: Callable[..., Any]
    theirs: Callable[..., Any]
    target: float | None = None  # the ratio that we aim for on an H100
    their_arrays: tuple[Any, ...] = ()  # if they differ from ours


class Cases:
    """The cases. `shrink` divides the large sizes."""

    def __init__(self, shrink: int) -> None:
        self.shrink = shrink
        self.rng = np.random.default_rng(0)

    def large(self, size: int) -> int:
        return max(size // self.shrink, 13)

    def reals(self, *shape: int, dtype: Any = np.float32) -> Any:
        return self.rng.random(shape, dtype) - 0.5

    def __iter__(self) -> Iterator[Case]:
        yield from self.distances()
        yield from self.linear_algebra()
        yield from self.large_indexing()
        yield from self.small_indexing()

    def distances(self) -> Iterator[Case]:
        for size, d, p, dtype in [
            (2048, 2048, 1, np.float32),
            (8192, 128, 1, np.float32),
            (8192, 128, 1, np.float64),
            (16384, 3, 1, np.float32),
            (8192, 128, 2, np.float32),
            (8192, 128, 2.5, np.float32),
        ]:
            n, target = self.large(size), 3 if p == 1 else None
            x, y = self.reals(2, n, d, dtype=dtype)
            name = f"{n} x {d}, p = {p}, {x.dtype}"
            options = {"metric": "minkowski", "p": p, "dtype": dtype}
            for function, arrays in ("pdist", (x,)), ("cdist", (x, y)):
                ours = partial(getattr(distance, function), **options)
                theirs = partial(torch_call, function, p=p)
                yield Case(f"{function} {name}", arrays, ours, theirs, target)

    def linear_algebra(self) -> Iterator[Case]:
        for size, n in [(10**6, 3), (500_000, 8), (100_000, 16), (50_000, 32), (2000, 64)]:
            for dtype in np.float32, np.float64:
                batch = self.large(size)
                # Each row has one heavy entry, so that no choice of a pivot is close.
                heavy = self.rng.permuted(np.tile(np.arange(n), (batch, 1)), axis=1)
                a = self.reals(batch, n, n, dtype=dtype) + n * np.eye(n, dtype=dtype)[heavy]
                name = f"{batch} x {n} x {n}, {a.dtype}"
                yield Case(
                    f"lu_factor {name}",
                    (a,),
                    lambda a: linalg.lu_factor(a)[0],
                    lambda a: torch.linalg.lu_factor(a)[0],
                    1 if n <= 32 else None,
                )
                lu, piv = linalg.lu_factor(a)
                unpack = partial(torch_call, "lu_unpack")
                by_columns = lu.mT.copy().mT, piv + 1  # as PyTorch's own factors are
                yield Case(f"lu_unpack {name}", (lu, piv), linalg.lu_unpack, unpack, 2, by_columns)
                arrays = a, self.reals(batch, n, 1, dtype=dtype)
                yield Case(
                    f"solve {name}", arrays, linalg.solve, lambda a, b: torch.linalg.solve(a, b)
                )

    def large_indexing(self) -> Iterator[Case]:
        rows, count = self.large(10**6), self.large(10**8)
        table, picks = self.reals(rows, 256), self.rng.integers(0, rows, rows)
        order, values = self.rng.permutation(rows), self.reals(count)
        places = self.rng.integers(0, count, count // 4)
        yield Case(
            f"take {rows} rows of 256",
            (table, picks),
            partial(indexing.take, axis=0),
            lambda a, i: a.index_select(0, i),
            0.9,
        )
        name = f"index {len(places)} of {count} elements"
        yield Case(name, (values, places), indexing.index, lambda a, i: a[i], 0.9)
        yield update(f"{rows} rows of 256", "index_copy", table, order, table[::-1].copy(), 0, 0.9)
        yield update(f"{rows} rows of 256", "index_add", table, picks, table[::-1].copy(), 0, 0.9)
        name, source = f"{len(places)} into {count} elements", self.reals(len(places))
        yield update(name, "index_add", values, places, source, 0, 0.9)
        for name, a in [
            (f"{count} bools, half true", values > 0),
            (f"{count} floats, 1% nonzero", values * (values > 0.49)),
            (f"{rows} x 256 bools, 10% true", table > 0.4),
        ]:
            yield Case(f"argwhere {name}", (a,), indexing.argwhere, lambda a: a.nonzero(), 0.9)
        name = f"index {count} elements by a mask"
        yield Case(name, (values, values > 0), indexing.index, lambda a, mask: a[mask], 0.9)

    def small_indexing(self) -> Iterator[Case]:
        n, stepped = self.large(2000), np.arange(500) * 7 % 500
        for axis in 1, 0:
            a, source = (self.reals(*((n, k) if axis else (k, n))) for k in (2000, 500))
            name = f"500 slices into {a.shape[0]} x {a.shape[1]}, axis {axis}"
            yield update(name, "index_add", a, stepped, source, axis)
        a, source = self.reals(512, 256), self.reals(512, 255)
        yield update("512 x 255 into 512 x 256", "index_add", a, np.arange(255), source, 1)
        yield Case(
            "index_fill one column of 2000 x 4, forty times",
            (self.reals(2000, 4), np.full(40, 1)),
            partial(indexing.index_fill, value=2.0, axis=1),
            lambda a, i: a.index_fill_(1, i, 2.0),
        )


def torch_call(name: str, *tensors: Any, **options: Any) -> Any:
    return getattr(torch, name)(*tensors, **options)


def update(
    name: str, function: str, a: Any, at: Any, source: Any, axis: int, target: float | None = None
) -> Case:
    return Case(
        f"{function} {name}",
        (a, at, source),
        partial(getattr(indexing, function), axis=axis),
        lambda a, i, source: getattr(a, f"{function}_")(axis, i, source),
        target,
    )


def milliseconds(call: Call) -> float:
    """Return the median time of a call."""
    from pycuda import driver

    times: list[float] = []
    while len(times) < MOST_CALLS and sum(times) < MOST_MILLISECONDS:
        start, end = driver.Event(), driver.Event()
        start.record()
        call()
        end.record().synchronize()
        times.append(end.time_since(start))
    return statistics.median(times)


def agree(ours: Any, theirs: Any) -> bool:
    if isinstance(ours, tuple):
        return all(agree(a, b) for a, b in zip(ours, theirs, strict=True))
    ours = torch.as_tensor(ours if theirs.is_cuda else cuda.to_host(ours), device=theirs.device)
    if not theirs.is_floating_point():
        return bool(torch.equal(ours, theirs))
    return ours.shape == theirs.shape and bool(torch.allclose(ours, theirs, rtol=1e-3, atol=1e-4))


def run(case: Case) -> tuple[str, bool]:
    """Return a row of the table, and whether nothing was found wrong with our result."""
    arrays = [cuda.to_device(a) for a in case.arrays]
    result = case.ours(*arrays)
    their_time, is_right = float("nan"), True
    if torch:
        device = "cuda" if torch.cuda.is_available() else "cpu"
        tensors = [
            torch.from_numpy(a).to(device, copy=True) for a in case.their_arrays or case.arrays
        ]
        is_right = agree(arrays[0] if result is None else result, case.theirs(*tensors))
        if device == "cuda":
            their_time = milliseconds(lambda: case.theirs(*tensors))
            torch.cuda.empty_cache()
    del result
    our_time = milliseconds(lambda: case.ours(*arrays))
    ratio = their_time / our_time
    verdict = "WRONG" if not is_right else "SHORT" if ratio < (case.target or 0) else ""
    cells = case.name, f"{our_time:.3f}", f"{their_time:.3f}", f"{ratio:.2f}", case.target or ""
    return f"| {' | '.join(map(str, cells))} | {verdict} |", is_right


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="run the cases with this in their name")
    parser.add_argument("--shrink", type=int, default=1, help="divide the large sizes by this")
    args = parser.parse_args()

    cuda.to_device(0)  # says what is missing
    from pycuda.autoprimaryctx import device

    has_peer = torch and torch.cuda.is_available()
    print(
        f"{device.name()}; " + (f"PyTorch {torch.__version__}" if has_peer else "no PyTorch on it")
    )
    print("\n| Case | Ours, ms | PyTorch, ms | Times as fast | Target | |\n" + "|---" * 6 + "|")
    all_right = True
    for case in Cases(args.shrink):
        if args.only in case.name:
            row, is_right = run(case)
            all_right &= is_right
            print(row, flush=True)
    sys.exit(not all_right)


if __name__ == "__main__":
    main()
