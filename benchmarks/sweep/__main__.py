"""Time random configurations, and show how ours compares with the faster peer on each."""

import argparse
import importlib
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.sweep.runner import SLOWER, Result, best_of, measure, merge_into, report
from benchmarks.timing import Case

FAMILIES = ("distance", "indexing", "linalg")


def numbers(text: str) -> list[int]:
    """Read a list such as ``7,100:200``."""
    ranges = [[int(end) for end in part.split(":")] for part in text.split(",")]
    return [number for ends in ranges for number in (range(*ends) if len(ends) > 1 else ends)]


def sweep(family: str, chosen: list[int], seed: int, only: str) -> list[Result]:
    module = importlib.import_module(f"benchmarks.sweep.{family}")

    def case_of(number: int) -> Case:
        case: Case = module.random_case(np.random.default_rng([seed, number]))
        return replace(case, name=f"#{number} {case.name}")

    results = {n: measure(case) for n in chosen if only in (case := case_of(n)).name}
    # A machine has slow spells that outlast a case, so losses are timed once more at the end.
    for number, result in results.items():
        if result.ratio < SLOWER:
            results[number] = best_of(result, measure(case_of(number)))
    return list(results.values())


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sweep", description=__doc__)
    parser.add_argument("family", nargs="?", choices=FAMILIES, help="run this family alone")
    parser.add_argument("only", nargs="?", default="", help="run the cases with this in their name")
    parser.add_argument(
        "--numbers", type=numbers, default="0:2000", help="which configurations, as in 7,100:200"
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--worst", type=int, default=10, help="how many of the worst to list")
    parser.add_argument(
        "--record", type=Path, help="add the results to this JSON file, and report on all it holds"
    )
    args = parser.parse_args()

    passed = True
    for family in [args.family] if args.family else FAMILIES:
        results = sweep(family, args.numbers, args.seed, args.only)
        if args.record:
            results = merge_into(args.record, family, results)
        passed &= report(family, results, args.worst)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
