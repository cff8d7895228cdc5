"""Print how the time of each public function grows when its job grows tenfold, in five ways.

A figure is the growth of the time divided by that of the job, so 1 is linear. A quadratic cost
shows as 10.
"""

import argparse
import functools
import importlib
import sys
from pathlib import Path
from typing import Any

from benchmarks.timing import ROUNDS, best_time

ELEMENTS, STEPS = 10**7, 10**8  # of the smaller job, which already fits no cache
LIMIT = 4


def growth(table: Any, call: Any, shape: str) -> float | None:
    """Return the figure for one way of growing, if the call can grow in that way."""
    sizes = [call.largest(shape, scale * ELEMENTS, scale * STEPS) for scale in (1, 10)]
    if not all(sizes):
        return None
    times = []
    for size in sizes:
        arrays = call.arrays(size, make=table.repeated)
        run = functools.partial(call, *arrays)
        times.append(min(best_time(run) for _ in range(ROUNDS)) / call.steps(size))
    return float(times[1] / times[0])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scaling", description=__doc__)
    parser.add_argument("only", nargs="*", help="run the calls with one of these in their name")
    only = parser.parse_args().only or [""]

    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    table = importlib.import_module("robustness.calls")
    print(" " * 28 + "".join(f"{shape:>13}" for shape in table.SHAPES))
    figures: list[float] = []
    for name, call in table.CALLS.items():
        if any(word in name for word in only):
            row = [growth(table, call, shape) for shape in table.SHAPES]
            print(f"{name:<28}" + "".join(f"{x:13.2f}" if x else " " * 13 for x in row), flush=True)
            figures += filter(None, row)
    if not figures:
        parser.error(f"no call has {' or '.join(only)} in its name")
    too_steep = sum(figure > LIMIT for figure in figures)
    print(f"{len(figures)} cases; the steepest is {max(figures):.2f}; {too_steep} are over {LIMIT}")
    sys.exit(too_steep > 0)


if __name__ == "__main__":
    main()
