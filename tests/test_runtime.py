"""The configuration, and what every family shares."""

import doctest
import importlib
import importlib.metadata
import inspect
import sys

import numpy as np
import pytest
from support import run_python, threads

import fastlinalg
from fastlinalg._cpu import _limits, _runtime, may_share_memory

MODULES = ["fastlinalg", "fastlinalg.indexing", "fastlinalg.linalg", "fastlinalg.spatial.distance"]
needs_threads = pytest.mark.skipif(
    sys.platform == "win32" and not _runtime.HAS_OPENMP, reason="built without threads"
)


def config(key, **environment):
    code = f"import fastlinalg; print(fastlinalg.show_config('dicts')[{key!r}])"
    return run_python(code, **environment)


def test_bounds_overlap_as_for_numpy():
    a, cuts = np.zeros((4, 3)), [slice(*cut) for cut in [(0,), (1,), (1, 3), (2, 4), (3, 0, -2)]]
    views = [a[i, j] for i in cuts for j in cuts]
    views += [a[1, 0, ...], a.view("i1")[0, 7:9], np.broadcast_to(a[3], (5, 3))]
    for first in views:
        for second in views:
            assert may_share_memory(first, second) == np.may_share_memory(first, second)


def test_version():
    assert fastlinalg.__version__ == importlib.metadata.version("fastlinalg")


def test_show_config(simd, capsys):
    assert fastlinalg.show_config() is None
    printed = capsys.readouterr().out
    assert f"simd     {simd}" in printed
    assert f"openmp   {_runtime.HAS_OPENMP}" in printed
    with pytest.raises(ValueError, match="mode must be 'stdout' or 'dicts'; got 'json'"):
        fastlinalg.show_config("json")


def test_the_environment_caps_the_instruction_set():
    best = _runtime.SUPPORTED_SIMD[-1]
    assert config("simd", FASTLINALG_SIMD="baseline") == "baseline"
    assert config("simd", FASTLINALG_SIMD="avx512") == config("simd", FASTLINALG_SIMD=None) == best
    with pytest.raises(AssertionError, match="must be one of baseline, avx2, avx512; got 'sse'"):
        config("simd", FASTLINALG_SIMD="sse")


@needs_threads
def test_the_thread_count_can_be_set():
    assert config("threads", OMP_NUM_THREADS="5") == "5"
    with threads(3):
        assert fastlinalg.show_config("dicts")["threads"] == 3


@needs_threads
@pytest.mark.skipif(sys.platform != "linux", reason="needs sched_setaffinity")
def test_the_default_follows_the_affinity():
    code = """
        import os
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        import fastlinalg
        print(fastlinalg.show_config("dicts")["threads"])
    """
    assert run_python(code, OMP_NUM_THREADS=None) == "1"


def test_a_late_team_makes_short_loops_serial_for_a_while():
    def serial_cycles(loops, now):
        return _runtime.thresholds_after(loops, now)["serial_cycles"]

    def late(start):
        return start, start + 5e-3, 3e6, 1e-3

    twice, gainful = [late(0.5), late(1)], (0.7, 0.8, 6e8, 0.2)
    assert serial_cycles([late(1)], 1.01) == 0
    assert serial_cycles([late(0.5), gainful, late(1)], 1.01) == 0
    assert serial_cycles(twice, 1.01) > 3e6
    assert serial_cycles(twice, 1.1) == 0
    assert serial_cycles(twice, 0.1) == 0  # the clock was set back
    assert serial_cycles([*twice, late(1.03)], 1.3) > 3e6
    assert serial_cycles([*twice, late(1.03)], 2) == 0
    assert serial_cycles([*twice, late(1.2)], 1.3) == 0


def test_a_burst_of_loops_lowers_the_cost_of_a_thread():
    burst = [(i * 1e-4, i * 1e-4 + 5e-5, 3e5, 1e-4) for i in range(10)]
    asleep = _runtime.thresholds_after([], 1)["cycles_per_thread"]
    assert _runtime.thresholds_after(burst, 1e-3)["cycles_per_thread"] < asleep
    assert _runtime.thresholds_after(burst, 1)["cycles_per_thread"] == asleep
    assert _runtime.thresholds_after(burst[-2:], 1e-3)["cycles_per_thread"] == asleep


@pytest.mark.parametrize(
    ("files", "cpus", "memory"),
    [
        ({"proc/self/cgroup": "0::/a/b"}, None, 9 * 1024),
        (
            {
                "proc/self/cgroup": "0::/a/b",
                "sys/fs/cgroup/a/cpu.max": "250000 100000",
                "sys/fs/cgroup/a/b/cpu.max": "max 100000",
                "sys/fs/cgroup/a/memory.max": "max",
                "sys/fs/cgroup/a/b/memory.max": "4096",
            },
            3,
            5 * 1024,
        ),
        (
            {
                "proc/self/cgroup": "4:cpu,cpuacct:/a\n3:memory:/",
                "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "-1",
                "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000",
                "sys/fs/cgroup/cpu,cpuacct/a/cpu.cfs_quota_us": "50000",
                "sys/fs/cgroup/cpu,cpuacct/a/cpu.cfs_period_us": "100000",
                "sys/fs/cgroup/memory/memory.limit_in_bytes": "2048",
            },
            1,
            3 * 1024,
        ),
    ],
)
def test_container_limits(tmp_path, files, cpus, memory):
    for name, text in (files | {"proc/meminfo": "MemTotal: 8 kB\nSwapTotal: 1 kB"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert _limits.cpu_quota(str(tmp_path)) == cpus
    assert _limits.memory_limit(str(tmp_path)) == memory


def test_submodules_load_on_first_use_and_scipy_later():
    code = """
        import sys, fastlinalg
        print("fastlinalg.spatial" in sys.modules)
        print(fastlinalg.spatial.distance.pdist([[0], [2]]), "scipy" in sys.modules)
    """
    assert run_python(code).split() == ["False", "[2.]", "False"]
    with pytest.raises(AttributeError, match="no attribute 'nope'"):
        _ = fastlinalg.nope


@pytest.mark.parametrize("name", MODULES)
def test_every_function_has_an_example_that_runs(name):
    module, runner = importlib.import_module(name), doctest.DocTestRunner()
    for function in (getattr(module, each) for each in module.__all__):
        if inspect.isfunction(function) and function.__module__.startswith("fastlinalg"):
            [test] = doctest.DocTestFinder(recurse=False).find(function, globs={})
            assert test.examples, function
            assert runner.run(test).failed == 0
