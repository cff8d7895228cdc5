"""Casts between NumPy's dtypes a piece at a time, so that no large operand is copied whole."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fastlinalg._contract import Array, DType
from fastlinalg._contract.indexing import IndexPlan
from fastlinalg._cpu.indexing import _drivers

PIECE_BYTES = 1 << 21
WHOLE_BYTES = 1 << 24  # what may be copied in one piece


def can_fail(source: DType, target: DType) -> bool:
    """Tell whether a cast may raise or warn for some values."""
    return not np.can_cast(source, target, "safe" if target.kind in "biufc" else "equiv")


def pieces(plan: IndexPlan[Array], dense: Array) -> Iterator[tuple[IndexPlan[Array], Array]]:
    """Cut a plan, and an array that broadcasts to its shape, into matching pieces in C order."""
    if dense.shape != plan.shape:  # which makes it read-only
        dense = np.broadcast_to(dense, plan.shape)
    indexed = plan.index_shape if plan.mask is None else plan.mask.shape
    first, rank = plan.position, len(plan.index_shape)
    cuts: list[list[Any]] = []
    size = PIECE_BYTES // max(dense.itemsize, plan.view.itemsize)
    for length in reversed((*plan.shape[:first], *indexed, *plan.shape[first + rank :])):
        step, size = max(size, 1), size // max(length, 1)
        cuts.insert(0, [slice(start, start + step) for start in range(0, length, step)])

    for before in itertools.product(*cuts[:first]):
        done = 0
        for middle in itertools.product(*cuts[first : first + len(indexed)]):
            if plan.mask is None:
                indices = [np.broadcast_to(each, indexed)[(*middle, ...)] for each in plan.indices]
                part = plan.with_indices(tuple(indices), indices[0].shape if indices else ())
                place, of_view = middle, {}
            else:
                counts = _drivers.count_mask(plan.mask[middle])
                part = plan.with_mask(plan.mask[middle], counts)
                place = (slice(done, done := done + counts.total),)
                of_view = dict(zip(plan.axes, middle, strict=True))
            for after in itertools.product(*cuts[first + len(indexed) :]):
                key = [*before, *after]
                for axis in plan.axes:
                    key.insert(axis, of_view.get(axis, slice(None)))
                view, piece = plan.view[(*key, ...)], dense[(*before, *place, *after, ...)]
                yield part.with_view(view), piece


def overlap(plan: IndexPlan[Array], read: Array, written: Array) -> bool:
    """Tell whether the writes of one piece could reach another."""
    keys = plan.indices if plan.mask is None else (plan.mask,)
    others = (_drivers.may_overlap(each, written) for each in (read, *keys))
    return _drivers.overlaps_itself(written) or any(others)


def write(plan: IndexPlan[Array], dense: Array, step: Callable[[Any, Array], bool]) -> bool:
    """Run a step on every piece, to the end even after Ctrl-C. Its casts have been tried."""
    with np.errstate(all="ignore"):
        try:
            return all(itertools.starmap(step, pieces(plan, dense)))
        except BaseException:
            all(itertools.starmap(step, pieces(plan, dense)))  # a copy can be repeated
            raise
