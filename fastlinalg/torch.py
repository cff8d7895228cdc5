"""Distances between PyTorch tensors, with autograd."""

try:
    import torch as _torch  # noqa: F401
except ImportError as error:
    raise ImportError(
        "fastlinalg.torch needs PyTorch: run `pip install torch`, or install fastlinalg with its "
        "'torch' extra"
    ) from error

from fastlinalg._adaptors.autograd import cdist, pairwise_distance, pdist

__all__ = ["cdist", "pairwise_distance", "pdist"]
