"""Skipping the GPU tests where they cannot run, unless that must count as a failure."""

import ctypes
import functools
import os

import pytest


def unavailable(reason):
    """Skip the test or the module. With FASTLINALG_REQUIRE_GPU set, fail it."""
    if os.environ.get("FASTLINALG_REQUIRE_GPU"):
        pytest.fail(f"FASTLINALG_REQUIRE_GPU is set, but {reason}", pytrace=False)
    pytest.skip(reason, allow_module_level=True)


@functools.cache
def stand_in():
    """Return the stand-in driver, or None when not running under it."""
    return ctypes.CDLL("libcuda.so.1") if "CUDA_ON_CPU_TOOLKIT" in os.environ else None


def need_stand_in():
    if not stand_in():
        unavailable("this needs the CPU stand-in for the GPU: run `make test-gpu`")
    return stand_in()
