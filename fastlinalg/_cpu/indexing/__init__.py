"""Indexing on the CPU: an `IndexingBackend`."""

from fastlinalg._cpu.indexing._by_numpy import reduce_at
from fastlinalg._cpu.indexing._drivers import count_mask, count_nonzero, nonzero
from fastlinalg._cpu.indexing._reductions import reduce
from fastlinalg._cpu.indexing._sums import add, addends, is_convertible
from fastlinalg._cpu.indexing._transfer import cast, first_outside, gather, store

__all__ = [
    "add",
    "addends",
    "cast",
    "count_mask",
    "count_nonzero",
    "first_outside",
    "gather",
    "is_convertible",
    "nonzero",
    "reduce",
    "reduce_at",
    "store",
]
