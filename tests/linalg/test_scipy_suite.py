"""SciPy's own installed tests, run on our functions."""

import importlib.util

import pytest
from support import run_python

SELECTION = {
    "test_basic": ["TestSolve", "TestSolveTriangular", "TestInv", "TestDet", "TestOverwrite"],
    "test_decomp_lu": ["TestLU", "TestLUFactor", "TestLUSolve"],
    "test_decomp_cholesky": ["TestCholesky", "TestChoFactor", "TestOverwrite"],
}
# The tests of deliberate differences.
DIFFERENT = {
    "TestSolve.test_overwrite_args": "expects exactly which arguments get overwritten",
    "TestInv.test_overwrite_a": "expects exactly which arguments get overwritten",
    "TestDet.test_overwrite_a": "expects exactly which arguments get overwritten",
    "TestInv.test_batch_zero_stride": "reads its argument after overwrite_a=True",
    "TestCholesky.test_non_posdef": "expects a message about LAPACK's internals",
    "TestChoFactor.test_non_posdef": "expects a message about LAPACK's internals",
    "TestLUFactor.test_hrectangular": "expects LAPACK's rounding error in an element that is 0",
    "TestLUFactor.test_hrectangular_complex": "expects LAPACK's rounding error likewise",
}

RUNNER = """
    import sys
    import pytest
    from fastlinalg import linalg

    class Swap:
        def pytest_collection_modifyitems(self, items):
            items[:] = [
                item
                for item in items
                if item.cls
                and item.cls.__name__ in {classes}
                and f"{{item.cls.__name__}}.{{item.originalname}}" not in {different}
            ]
            for name in linalg.__all__:
                if hasattr(items[0].module, name):
                    setattr(items[0].module, name, getattr(linalg, name))

    options = ["-q", "--tb=line", "-p", "no:cacheprovider", "--pyargs"]
    sys.exit(pytest.main([*options, "scipy.linalg.tests.{module}"], plugins=[Swap()]))
"""


@pytest.mark.parametrize("module", SELECTION)
def test_scipy_suite(module):
    if not importlib.util.find_spec("scipy.linalg.tests"):
        pytest.skip("this SciPy was installed without its tests")
    code = RUNNER.format(module=module, classes=SELECTION[module], different=list(DIFFERENT))
    assert " passed" in run_python(code)
