"""Spatial algorithms, as in `scipy.spatial`."""

from fastlinalg.spatial import distance

__all__ = ["distance"]
