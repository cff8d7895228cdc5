"""The stand-in runs correct kernels, and stops each kind of fault that it claims to see."""

import ctypes
import functools
from pathlib import Path

import numpy as np
import pytest
from support.requirements import need_stand_in

STAND_IN = need_stand_in()

from pycuda import driver, gpuarray  # noqa: E402
from pycuda.compiler import SourceModule  # noqa: E402

SOURCE = (Path(__file__).parent / "sample.cu").read_text()
ROWS = np.arange(300.0).reshape(3, 100)
PLACES = np.arange(64, dtype=np.int32) % 10


@pytest.fixture(scope="module", autouse=True)
def context():
    driver.init()
    context = driver.Device(0).make_context()
    yield context
    module.cache_clear()
    context.pop()


@functools.cache
def module(old="", new=""):
    assert old in SOURCE
    return SourceModule(SOURCE.replace(old, new), no_extern_c=True, cache_dir=False)


def row_sums(*edit, shared=16, signature="PidP", grid=(3, 1), pointer=int):
    x, out = gpuarray.to_gpu(ROWS), gpuarray.empty(3, np.float64)
    kernel = module(*edit).get_function("row_sums").prepare(signature)
    arguments = pointer(x.ptr), 100, 2, out.ptr
    kernel.prepared_call(grid, (64, 1, 1), *arguments, shared_size=shared)
    return out.get()


def reverse_warp(*edit):
    x = gpuarray.to_gpu(np.arange(32, dtype=np.int8))
    module(*edit).get_function("reverse_warp")(x, block=(32, 1, 1))
    return x.get()


def histogram(*edit, places=PLACES, size=10, weight=1, block=32):
    bins = gpuarray.to_gpu(np.zeros(size, np.float32))
    kernel = module(*edit).get_function("histogram")
    grid = (len(places) // block, 1)
    kernel(bins, driver.In(places), np.float32(weight), block=(block, 1, 1), grid=grid)
    return bins


def test_correct_kernels():
    np.testing.assert_array_equal(row_sums(), 2 * ROWS.sum(axis=1))
    np.testing.assert_array_equal(reverse_warp(), np.arange(32)[::-1])
    np.testing.assert_array_equal(histogram().get(), np.bincount(PLACES))


def test_pycudas_own_kernels():
    x = gpuarray.zeros(100, np.float32).fill(3)
    np.testing.assert_array_equal((2 * x + 1).get(), np.full(100, 7))


def test_atomic_add_flushes_subnormals_as_the_hardware_does():
    assert not histogram(weight=1e-40).get().any()


NOT_ATOMIC = "atomicAdd(bins + place, weight)", "bins[place] += weight"
FAULTS = {
    "no barrier": (lambda: row_sums("__syncthreads();"), "race on shared"),
    "no warp barrier": (lambda: reverse_warp("__syncwarp();"), "race on shared"),
    "no atomic in a block": (lambda: histogram(*NOT_ATOMIC, block=64), "race on global"),
    "no atomic among blocks": (lambda: histogram(*NOT_ATOMIC, block=1), "race on global"),
    "read past the end": (lambda: row_sums("k < columns", "k <= columns"), "bounds read"),
    "write past the end": (lambda: histogram(size=9), "bounds write"),
    "write before the start": (lambda: histogram(places=PLACES - 1), "bounds write"),
    "array index": (lambda: reverse_warp("31 - ", "32 - "), "index out of range"),
    "too little shared memory": (lambda: row_sums(shared=8), "bounds write"),
    "too much shared memory": (lambda: row_sums(shared=49 << 10), "invalid argument"),
    "host pointer": (lambda: row_sums(pointer=lambda _: ROWS.ctypes.data), "bounds read"),
    "misaligned pointer": (lambda: row_sums(pointer=lambda p: p + 4), "misaligned"),
    "wrong signature": (lambda: row_sums(signature="PifP"), "argument buffer size"),
    "tall grid": (lambda: row_sums(grid=(1, 65536)), "invalid argument"),
    "divergent shuffle": (
        lambda: row_sums("sum += __shfl", "if (threadIdx.x < 16) sum += __shfl"),
        "divergent barrier",
    ),
}


@pytest.mark.parametrize(("launch", "message"), FAULTS.values(), ids=FAULTS)
def test_fault(launch, message):
    with pytest.raises(driver.Error, match=message):
        launch()


@pytest.mark.parametrize(("flags", "seen_early"), [(0, 1), (1, 0)], ids=["blocking", "not"])
def test_work_on_a_stream_waits_until_it_must_run(flags, seen_early):
    x, stream = gpuarray.to_gpu(np.zeros(1, np.uint8)), driver.Stream(flags)
    driver.memset_d8_async(x.gpudata, 1, 1, stream)
    assert x.get() == seen_early
    stream.synchronize()
    assert x.get() == 1


@pytest.mark.parametrize(("step", "segments"), [(1, 1), (4, 4), (32, 32)])
def test_counting_segments(step, segments):
    STAND_IN.stand_in_segments_per_request.restype = ctypes.c_double
    STAND_IN.stand_in_count_traffic(True)
    bins = histogram(places=np.arange(64, dtype=np.int32) * step, size=64 * step)
    counted = STAND_IN.stand_in_segments_per_request(ctypes.c_uint64(bins.ptr))
    STAND_IN.stand_in_count_traffic(False)
    assert counted == segments
