"""What a package can lose without failing to import. This file needs no other of the tests'."""

import importlib.metadata
import importlib.resources
import os

import pytest
from numpy._core._multiarray_umath import __cpu_features__

import fastlinalg


def test_the_version_is_that_of_the_metadata():
    assert fastlinalg.__version__ == importlib.metadata.version("fastlinalg")


@pytest.mark.parametrize("path", ["py.typed", "_cuda/kernels/common.cuh"])
def test_data_files_are_installed(path):
    assert importlib.resources.files("fastlinalg").joinpath(*path.split("/")).is_file()


@pytest.mark.skipif("FASTLINALG_SIMD" in os.environ, reason="the instruction set is capped")
def test_the_best_kernels_for_this_cpu_are_built_in():
    has = __cpu_features__.get
    best = "avx512" if has("AVX512VL") else "avx2" if has("AVX2") else "baseline"
    assert fastlinalg.show_config("dicts")["simd"] == best
