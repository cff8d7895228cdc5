"""What only a fresh interpreter can show: peak memory, and other projects' tests."""

import importlib.util
import re
import sys

import pytest

from support import run_python

needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc or sets rlimits")
needs_posix = pytest.mark.skipif(sys.platform == "win32", reason="needs fork")


def peak_megabytes(setup, call):
    """Return by how much `call` raises the peak of resident memory, on two threads."""
    code = f"""
        import re
        import numpy as np
        {setup}

        def kilobytes(field):
            with open("/proc/self/status") as status:
                return int(re.search(field + r":\\s*(\\d+)", status.read())[1])

        before = kilobytes("VmRSS")
        {call}
        print((kilobytes("VmHWM") - before) / 1024)
    """
    return float(run_python(code, OMP_NUM_THREADS="2"))


def failures_in_scipys_tests(module, *tests):
    """Run SciPy's installed `tests`, modules or classes, with our functions in its `module`.

    Return the names of those that fail, and the number that pass.
    """
    if not importlib.util.find_spec(tests[0].partition("::")[0].rpartition(".")[0]):
        pytest.skip("this SciPy was installed without its tests")
    code = f"""
        import sys, types, pytest
        import scipy.{module} as theirs
        import fastlinalg.{module} as ours

        # The tests import a copy, so that our hand-overs still reach SciPy's own functions.
        class Swap:
            def pytest_collection(self):
                copy = types.ModuleType(theirs.__name__)
                vars(copy).update(vars(theirs))
                vars(copy).update({{name: getattr(ours, name) for name in ours.__all__}})
                sys.modules[theirs.__name__] = copy

            def pytest_collection_finish(self):
                sys.modules[theirs.__name__] = theirs

        options = ["-q", "-rf", "--tb=no", "-p", "no:cacheprovider", "-m", "not slow"]
        pytest.main([*options, "--pyargs", *{tests!r}], [Swap()])
    """
    report = run_python(code, timeout=600)
    failed = set(re.findall(r"^FAILED \S*?::(\S+)", report, re.MULTILINE))
    return failed, int(re.search(r"(\d+) passed", report)[1])
