"""SciPy's own installed tests, run on our functions."""

from support.process import failures_in_scipys_tests

# Each is explained in doc/differences.rst.
DELIBERATE = {
    "test_bad_p[0.0]",  # p = 0 counts the coordinates that differ
    "test_euclideans",  # two-vector functions take batches; SciPy's do from 1.18 on
    "test_hamming_unequal_length_with_w",  # the wording of an error
    "test_sqeuclidean_dtypes",  # two-vector functions return float64
}
REMOVED_METRICS = ("kulczynski1", "sokalmichener")  # which older SciPy has, and tests


def test_only_deliberate_differences_fail():
    failed, passed = failures_in_scipys_tests(
        "spatial.distance", "scipy.spatial.tests.test_distance"
    )
    assert all(any(m in test for m in REMOVED_METRICS) for test in failed - DELIBERATE), failed
    assert "test_sqeuclidean_dtypes" in failed, "our functions were not swapped in"
    assert passed > 300
