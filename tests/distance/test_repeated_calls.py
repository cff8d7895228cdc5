"""A small call's checks and recipe are remembered, which must never show in a result."""

import numpy as np
import pytest
import scipy.spatial.distance as scipy
from numpy.testing import assert_allclose

from fastlinalg.spatial.distance import cdist, mahalanobis, pdist

X = np.random.default_rng(0).standard_normal((5, 3))


def test_parameters_that_change_in_place():
    w, VI = np.ones(3), np.eye(3)
    for step in range(600):  # more than are remembered, so that metrics are freed
        w[step % 3] += 1
        VI[step % 3, step % 3] += 1
        assert_allclose(cdist(X, X, w=w), scipy.cdist(X, X, w=w), 1e-13)
        assert_allclose(mahalanobis(*X[:2], VI), scipy.mahalanobis(*X[:2], VI), 1e-12)


def test_the_same_metric_of_other_columns_and_types():
    for x in X > 0, X, X[:, :2] > 0, X[:, :2].round(), X > 0:
        assert_allclose(pdist(x, "hamming"), scipy.pdist(x, "hamming"), 1e-15)


@pytest.mark.parametrize("types", [(np.float32, np.float64), (np.float64, np.float32)])
def test_equal_scalars_of_other_types(types):
    x = np.random.default_rng(0).random((30, 50), np.float32)
    single, double = (pdist(x, boxsize=np.full(50, 0.5, each), dtype=np.float32) for each in "fd")
    assert (single != double).any()
    for each in types:
        found = pdist(x, boxsize=each(0.5), dtype=np.float32)
        assert (found == (single if each is np.float32 else double)).all()
