"""The limits that Linux and its control groups put on this process."""

import math
import os
import sys
from collections.abc import Iterator

import numpy as np
from numpy.typing import DTypeLike

ALWAYS_FITS = 1 << 27  # bytes; below this, reading the limits would cost more than the call


def _words(root: str, *path: str) -> list[str]:
    """Return the words of a kernel file, or none where this system lacks it."""
    try:
        with open(os.path.join(root, *path), encoding="utf-8", errors="replace") as file:
            return file.read().split()
    except OSError:
        return []


def _groups(root: str, controller: str) -> Iterator[str]:
    """Yield the folders of our control group and its ancestors, whose limits all apply."""
    for line in _words(root, "proc/self/cgroup"):
        controllers, _, group = line.partition(":")[2].partition(":")
        if not controllers or controller in controllers.split(","):
            parts = group.split("/")
            for depth in range(len(parts)):
                yield os.path.join(root, "sys/fs/cgroup", controllers, *parts[: depth + 1])


def cpu_quota(root: str = "/") -> int | None:
    """Return how many CPUs' worth of time the process may use, or None if there is no quota."""
    quotas = []
    for group in _groups(root, "cpu"):
        version_1 = _words(group, "cpu.cfs_quota_us") + _words(group, "cpu.cfs_period_us")
        match _words(group, "cpu.max") or version_1:
            case [quota, period] if quota.isdigit():
                quotas.append(math.ceil(int(quota) / int(period)))
    return min(quotas, default=None)


def memory_limit(root: str = "/") -> int:
    """Return the most bytes that the process could ever fill, swap included."""
    words = _words(root, "proc/meminfo")
    if "SwapTotal:" not in words:
        return sys.maxsize
    ram, swap = (1024 * int(words[words.index(key) + 1]) for key in ("MemTotal:", "SwapTotal:"))
    for group in _groups(root, "memory"):
        limits = _words(group, "memory.max") + _words(group, "memory.limit_in_bytes")
        ram = min([ram, *(int(limit) for limit in limits if limit.isdigit())])
    return ram + swap


def check_size(shape: tuple[int, ...], dtype: DTypeLike) -> None:
    """Refuse an array that Linux would grant, and then kill the process for."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size > ALWAYS_FITS and size > memory_limit():
        raise MemoryError(
            f"Unable to allocate {size / 2**30:,.1f} GiB for an array of shape {shape} "
            f"and dtype {np.dtype(dtype)}"
        )
