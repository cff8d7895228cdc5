"""Distances and nearest neighbours of Dask arrays, for data beyond one machine."""

try:
    import dask.array as _dask_array  # noqa: F401
except ImportError as error:
    raise ImportError(
        "fastlinalg.dask needs Dask: run `pip install 'dask[array]'`, or install fastlinalg with "
        "its 'dask' extra"
    ) from error

from fastlinalg._adaptors.chunked import cdist, nearest

__all__ = ["cdist", "nearest"]
