"""Timing a call beside its peers, in one process."""

import importlib
import importlib.util
import platform
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

Call = Callable[[], Any]

PEERS = ("numpy", "scipy", "torch", "sklearn", "faiss")
ROUNDS = 3
TURN_SECONDS = 0.03
SLOW_SECONDS = 0.5  # a call this slow is timed once
SETTLE_SECONDS = 0.11  # lets the last library's threads stop spinning


def cpu_name() -> str:
    if sys.platform == "linux":
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def optional(module: str) -> Any:
    """Import a peer, or return None if it is not installed."""
    installed = importlib.util.find_spec(module.partition(".")[0])
    return importlib.import_module(module) if installed else None


def tensor(a: Any) -> Any:
    """Return an array as a tensor over the same memory, if PyTorch is installed."""
    torch = optional("torch")
    return torch.from_numpy(a) if torch and isinstance(a, np.ndarray) else a


@dataclass(frozen=True)
class Case:
    """One job, as we do it and as each peer does. Peers are keyed by their top-level module."""

    name: str
    ours: Call
    peers: Mapping[str, Call]


def best_time(call: Call, seconds: float = TURN_SECONDS) -> float:
    """Return the shortest time of the calls that fit in `seconds`, at least one."""
    best, end = float("inf"), time.perf_counter() + seconds
    while True:
        start = time.perf_counter()
        call()
        now = time.perf_counter()
        best = min(best, now - start)
        if now >= end:
            return best


def race(case: Case) -> tuple[float, dict[str, float]]:
    """Return our time and each installed peer's, the best of interleaved rounds."""
    calls = {"fastlinalg": case.ours} | {k: v for k, v in case.peers.items() if optional(k)}
    best: dict[str, float] = {}
    for _ in range(ROUNDS):
        for name, call in calls.items():
            if best.get(name, 0) < SLOW_SECONDS:
                time.sleep(SETTLE_SECONDS)
                best[name] = min(best.get(name, float("inf")), best_time(call))
    return best.pop("fastlinalg"), best
