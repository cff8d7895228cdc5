import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# Under `python -m pytest` the source folder would shadow the installed package. The tests' own
# folder takes its place, for the modules in `support`.
TESTS = Path(__file__).resolve().parent
sys.path[:] = [str(TESTS), *(p for p in sys.path if Path(p).resolve() != TESTS.parent)]

from fastlinalg._cpu import _runtime  # noqa: E402

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests marked slow")
    parser.addoption("--no-backoff", action="store_true", help="use threads even where they crowd")


def pytest_configure(config):
    _runtime.set_backoff(not config.getoption("--no-backoff"))


def pytest_collectstart():
    settings.load_profile("seeded")  # PyTorch's test helpers load their own when imported


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--slow"):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]


def pytest_report_header():
    return f"fastlinalg: {', '.join(_runtime.SUPPORTED_SIMD)}; {_runtime.threads()} threads"


@pytest.fixture(params=_runtime.SUPPORTED_SIMD)
def simd(request):
    """Repeat a test on every instruction set that the CPU has."""
    before = _runtime.simd()
    _runtime.cap_simd(request.param)
    yield request.param
    _runtime.cap_simd(before)
