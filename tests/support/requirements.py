"""Skipping tests where they cannot run, unless that must count as a failure."""

import ctypes
import functools
import importlib.util
import os

import pytest
from numpy.lib import NumpyVersion

from fastlinalg import _cuda


def unavailable(reason, variable="FASTLINALG_REQUIRE_GPU"):
    """Skip the test or the module. With the environment variable set, fail it."""
    if os.environ.get(variable):
        pytest.fail(f"{variable} is set, but {reason}", pytrace=False)
    pytest.skip(reason, allow_module_level=True)


def is_older(name, version):
    """Return whether an installed library, which tests use as a reference, predates a version."""
    return NumpyVersion(importlib.import_module(name).__version__) < version


def need_module(name):
    """Import a library that an adaptor needs."""
    if not importlib.util.find_spec(name.partition(".")[0]):
        reason = f"{name} is not installed: run `make test-adaptors`"
        unavailable(reason, "FASTLINALG_REQUIRE_ADAPTORS")
    return importlib.import_module(name)


@functools.cache
def stand_in():
    """Return the stand-in driver, or None when not running under it."""
    return ctypes.CDLL("libcuda.so.1") if "CUDA_ON_CPU_TOOLKIT" in os.environ else None


@functools.cache
def _why_no_gpu():
    try:
        _cuda.require()
    except (ImportError, RuntimeError) as error:
        return f"{error}. Without a GPU, `make test-gpu` runs these tests on a CPU stand-in"
    return None


def need_gpu():
    """Go on only with a GPU or the stand-in."""
    if reason := _why_no_gpu():
        unavailable(reason)


def need_stand_in():
    if not stand_in():
        unavailable("this needs the CPU stand-in for the GPU: run `make test-gpu`")
    return stand_in()
