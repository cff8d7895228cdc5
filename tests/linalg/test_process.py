"""Ctrl-C and peak memory."""

import pytest
from support.process import interrupt_delay, needs_linux, needs_posix, peak_megabytes

SETUP = (
    "from fastlinalg import linalg; import scipy.linalg; "
    "many = lambda count, n, t='d': "
    "np.broadcast_to((np.eye(n) * n + np.tri(n) + 1).astype(t), (count, n, n))"
)


@needs_posix
@pytest.mark.parametrize(
    "call",
    [
        "linalg.det(many(10**7, 20))",
        "linalg.det(many(10**6, 100))",
        "linalg.slogdet(many(10**6, 100, 'f'))",
        "linalg.solve(many(10**4, 700, 'D'), np.ones(700))",
    ],
)
def test_ctrl_c(call):
    assert interrupt_delay(SETUP, call) < 0.2


@needs_linux
@pytest.mark.parametrize(
    "call",
    [
        "linalg.det(many(20_000, 30))",
        "linalg.det(many(20_000, 30, 'i'))",
        "linalg.slogdet(many(20_000, 30, 'f'))",
        "linalg.solve(many(2000, 100), np.ones(100))",
    ],
)
def test_scratch_memory_does_not_grow_with_the_batch(call):
    assert peak_megabytes(SETUP, call) < 30  # a copy of the matrices is over 140
