"""Measure the performance page's figures into results.json, from which `make doc` draws it."""

import argparse
import platform

import fastlinalg
from benchmarks.report import load, save
from benchmarks.report.parts import PARTS
from benchmarks.timing import PEERS, cpu_name, optional


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.report", description=__doc__)
    parser.add_argument("parts", nargs="*", help="measure these alone, and keep the others")
    parser.add_argument("--list", action="store_true", help="print the parts' names")
    args = parser.parse_args()
    if args.list:
        print(*PARTS)
        return
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"no part is named {', '.join(unknown)}; choose from {', '.join(PARTS)}")
    if missing := [name for name in PEERS if not optional(name)]:
        parser.error(f"the page needs every peer, but {', '.join(missing)} cannot be imported")

    config = fastlinalg.show_config("dicts")
    setting = {
        "cpu": f"{cpu_name()}, {config['simd']}, {config['threads']} threads",
        "software": f"{platform.system()}, Python {platform.python_version()}, "
        + ", ".join(f"{name} {optional(name).__version__}" for name in PEERS),
    }
    for name in args.parts or PARTS:
        rows = []
        for row in PARTS[name]():
            print(name, *row.values(), flush=True)
            rows.append(row)
        results = load() | {name: {"setting": setting, "rows": rows}}
        save({name: results[name] for name in PARTS if name in results})


if __name__ == "__main__":
    main()
