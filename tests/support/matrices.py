"""Test matrices, and residuals scaled as in LAPACK's own test suite."""

import numpy as np

TYPES = [np.float32, np.float64, np.complex64, np.complex128]
THRESHOLD = 30  # LAPACK's, for a residual in units of n times epsilon


def random(shape, dtype=np.float64, seed=0):
    rng = np.random.default_rng([seed, *shape])
    a = rng.standard_normal(shape)
    if np.dtype(dtype).kind == "c":
        a = a + 1j * rng.standard_normal(shape)
    return a.astype(dtype)


def adjoint(a):
    return a.mT.conj()


def wide(a):
    return a.astype(np.promote_types(a.dtype, np.float64))


def with_condition(shape, condition, dtype=np.float64, positive=False):
    """Square matrices whose singular values fall evenly from 1 to 1 / condition."""
    left = np.linalg.qr(wide(random(shape, dtype, 1))).Q
    right = left if positive else np.linalg.qr(wide(random(shape, dtype, 2))).Q
    a = left * np.geomspace(1, 1 / condition, shape[-1]) @ adjoint(right)
    return ((a + adjoint(a)) / 2 if positive else a).astype(dtype)


def general(shape, dtype=np.float64):
    return with_condition(shape, 20, dtype)


def positive(shape, dtype=np.float64):
    return with_condition(shape, 20, dtype, positive=True)


def norm(a):
    return np.abs(wide(a)).sum(-2).max(-1)


def _assert_small(error, scale, like):
    ratio = norm(error) / scale / (max(like.shape[-2:]) * np.finfo(like.dtype).eps)
    assert np.all(ratio < THRESHOLD), ratio.max()


def assert_product(a, *factors):
    product = wide(factors[0])
    for factor in factors[1:]:
        product = product @ wide(factor)
    assert product.shape == a.shape
    _assert_small(product - a, norm(a), factors[-1])


def assert_solves(a, x, b):
    assert x.shape == np.broadcast_shapes(a.shape[:-2], b.shape[:-2]) + b.shape[-2:]
    _assert_small(wide(a) @ wide(x) - b, norm(a) * norm(x), x[..., :1])


def assert_inverts(a, x):
    assert x.shape == a.shape
    _assert_small(wide(x) @ wide(a) - np.eye(a.shape[-1]), norm(a) * norm(x), x)
