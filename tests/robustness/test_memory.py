"""Sizes that cannot fit, allocations that fail, leaks, and memory that grows with the job."""

import multiprocessing
import platform
import shutil
import subprocess
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest
from robustness.calls import CALLS, SHAPES
from support.process import needs_linux, peak_megabytes

pytestmark = needs_linux
allocations = pytest.importorskip("robustness.allocations")


@pytest.fixture(scope="module")
def elsewhere(tmp_path_factory):
    """Return a function that runs another in the process that `allocations` is written for."""
    if platform.libc_ver()[0] != "glibc" or not shutil.which("cc"):
        pytest.skip("needs glibc and a C compiler")
    source = Path(__file__).with_name("watched_malloc.c")
    library = str(tmp_path_factory.mktemp("malloc") / "watched.so")
    subprocess.run(["cc", "-O1", "-shared", "-fPIC", source, "-o", library], check=True)
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn) as pool:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("LD_PRELOAD", library)
            pool.submit(allocations.start, library).result()
        yield lambda *call: pool.submit(*call).result()


@pytest.mark.parametrize("name", [name for name, call in CALLS.items() if call.results])
def test_an_impossible_size_is_refused_at_once(elsewhere, name):
    call = CALLS[name]
    sizes = [call.largest(shape, 2**50) for shape in SHAPES]
    sizes = [size for size in sizes if size and sum(map(size.count, call.results)) > 2**33]
    assert sizes
    for size in sizes:
        for dtype in "di":
            elsewhere(allocations.refuse, name, size, dtype)


@pytest.mark.parametrize("name", CALLS)
def test_each_scratch_allocation_may_fail(elsewhere, name):
    count = elsewhere(allocations.fail_each_allocation, name)
    assert count or name.startswith(("squareform", "tri")) or name == "matmul"  # need none


def test_no_field_is_stored_without_the_others(elsewhere):
    assert elsewhere(allocations.fail_while_storing_fields)


def test_no_step_of_a_mean_runs_without_the_others(elsewhere):
    assert elsewhere(allocations.fail_while_taking_means) >= 4


@pytest.mark.parametrize("count", [1600, pytest.param(100_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", CALLS)
def test_calls_and_errors_leak_nothing(elsewhere, name, count):
    elsewhere(allocations.repeat, name, count)


@pytest.mark.slow
@pytest.mark.parametrize("name", CALLS)
def test_memory_grows_no_faster_than_the_job(elsewhere, name):
    for shape in SHAPES:
        sizes = [CALLS[name].largest(shape, n, 300 * n) for n in (10**6, 10**7)]
        if all(sizes):
            (small, _), (large, job) = (
                elsewhere(allocations.peak_and_job_bytes, name, size, 2) for size in sizes
            )
            # On many threads, scratch must not come to their number times the job.
            crowded, _ = elsewhere(allocations.peak_and_job_bytes, name, sizes[1], 64)
            assert crowded < large + 2 * job + 64 * 1.5e6, shape
            # One large lstsq reserves LAPACK's room for an SVD, which only a lower rank touches.
            copies = 9 if name.startswith("lstsq") and not sizes[1].batch else 3.5
            assert large < min(15 * small, copies * job) + 4e6, shape


IMPORTS = "from fastlinalg.spatial.distance import *; from fastlinalg.linalg import *; "
RANDOM = "x = np.random.default_rng(0).random"
MANY = (
    "x = (lambda count, n, t='d': "
    "np.broadcast_to((np.eye(n) * n + np.tri(n) + 1).astype(t), (count, n, n)))"
)
STACK = MANY.replace("np.broadcast_to", "np.tile").replace("(count, n, n)", "(count, 1, 1)")


@pytest.mark.parametrize(
    ("setup", "call", "megabytes"),
    [
        ("x = np.ones((3000, 2000))", "pdist(x)", 35 + 10),
        ("x = np.ones((3000, 2000), order='F')", "pdist(x)", 35 + 46 + 10),
        ("x = np.ones((10**5, 200), 'f4')", "paired_distances(x, x[::-1], 'cosine')", 10),
        ("x = np.ones((10**5, 200), 'f4')", "cdist(x[:1], x)", 10),
        ("x = np.ones((10**5, 200), '>f4')", "paired_distances(x, x[::-1])", 10),
        ("x = np.ones((10**5, 100), 'f2')", "cdist(x[:3], x)", 15),
        ("x = np.ones((3000, 2)); g = np.ones((3000, 3000), 'f2')", "cdist_grad(x, x, g)", 10),
        (RANDOM + "((10**5, 100), 'f4')", "paired_distances(x, x[::-1], 'seuclidean')", 15),
        (RANDOM + "((10**5, 100))", "cdist(x[:3], x, 'mahalanobis')", 64),
        (RANDOM + "((4 * 10**5, 128), 'f4')", "nearest(x[:97], x, 5)", 64),
        (RANDOM + "((4 * 10**5, 128), 'f4')", "nearest(x[:300], x, 5, 'cosine')", 64),
        (RANDOM + "((4 * 10**5, 128), 'f4')", "nearest(x, x[:30])", 64),
        (RANDOM + "((4 * 10**5, 128), 'f4')", "nearest(x[:300], x, 5, boxsize=0.5)", 64),
        (RANDOM + "((10**4, 10, 256), 'f4')", "pdist(x)", 64),
        (RANDOM + "((10, 3 * 10**6), 'f4')", "pdist(x)", 64),
        (RANDOM + "((99, 256), 'f4')", "nearest(x, np.broadcast_to(x[0], (10**5, 256)))", 64),
        (RANDOM + "((10**5, 128), 'f4')", "paired_distances_grad(x, x[::-1], x[:, 0])", 196 + 64),
        (RANDOM + "((10**5, 256))", "cdist_grad(x[:3], x, x[:, :3].T, dtype='f4')", 98 + 64),
        ("x = np.ones((4000, 4000), order='F')", "squareform(x, checks=False)", 61 + 10),
        ("x = np.ones(2 * 7998000)[::2]", "squareform(x)", 123 + 10),
        ("x = np.sin(np.ones((8000, 9)).cumsum(0)); g = np.ones(31996000)", "pdist_grad(x, g)", 50),
        ("x = np.sin(np.ones((40_000, 9)).cumsum(0))", "nearest(x, k=10)", 100),
        (MANY + "(20_000, 30)", "det(x)", 30),  # a copy of the matrices is over 140
        (STACK + "(20_000, 30, 'i')", "det(x)", 30),
        (STACK + "(20_000, 30, 'f')", "slogdet(x)", 30),
        (STACK + "(20_000, 30, '>f8')", "solve(x, x[..., :1].view('>i8'))", 30),
        (STACK + "(2000, 100, 'f')", "solve(x, np.ones(100, 'D'), assume_a='banded')", 30),
        (STACK + "(20_000, 30, '>f4')", "eigvalsh(x.mT, np.eye(30))", 30),
        (STACK + "(20_000, 30, 'h')", "pinv(x[..., :10])", 46 + 20),
        ("x = np.ones((40, 30_000, 3), 'f')", "svdvals(x)", 20),
        (STACK + "(10_000, 30, '>f8')", "triu(x)", 69 + 20),
        (STACK + "(10_000, 30, 'h')", "lu(x[..., :10], permute_l=True)", 23 + 8 + 15),
        (STACK + "(1, 3, 'd'); b = np.ones((3 * 10**6, 3, 1), 'h')", "solve(x, b)", 69 + 20),
        ("piv = np.zeros((10**5, 100), 'h')", "pivots_to_permutation(piv)", 77 + 20),
        (MANY + "(2000, 100)", "solve(x, np.ones(100))", 30),
    ],
)
def test_known_peaks(setup, call, megabytes):
    assert peak_megabytes(IMPORTS + setup, call) < megabytes
