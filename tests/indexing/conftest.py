import pytest

from fastlinalg._cpu import _runtime


@pytest.fixture
def simd(simd):
    """On the baseline, have even brief transfers scheduled, so that small cases reach both ways."""
    backoff = _runtime.set_backoff(False)
    _runtime.set_backoff(backoff and simd != "baseline")
    yield simd
    _runtime.set_backoff(backoff)
