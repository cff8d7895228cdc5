import re

import pytest
from support.requirements import stand_in


@pytest.fixture(autouse=True)
def exact_allocations(monkeypatch):
    """Let the stand-in know each array's exact bounds, and poison all memory before its use."""
    if stand_in():
        monkeypatch.setattr("fastlinalg._cuda._memory._size_class", lambda size: size)
        monkeypatch.setattr("fastlinalg._cuda._memory._KEPT_FRACTION", 0)


@pytest.fixture
def simd():
    """The shared tests ask for this, but a GPU has one instruction set."""


def pytest_collection_modifyitems(config, items):
    """Drop what is for the other kind of device, and shared tests that their module leaves out.

    CPU_ONLY lists patterns of names that do not apply. The stand-in runs those in SLOW_ON_STAND_IN
    only with --slow.
    """
    lists = [
        "CPU_ONLY",
        *["SLOW_ON_STAND_IN"] * bool(stand_in() and not config.getoption("--slow")),
    ]

    def applies(item):
        module = getattr(item, "module", None)
        patterns = [pattern for name in lists for pattern in getattr(module, name, [])]
        is_for_other = item.get_closest_marker("real_gpu" if stand_in() else "stand_in")
        return not is_for_other and not any(re.search(pattern, item.name) for pattern in patterns)

    items[:] = filter(applies, items)
