"""Searches by radius: a pass that counts, and unless that kept all it found, one that lists."""

from collections.abc import Callable
from functools import partial

import numpy as np

from fastlinalg._contract import Array
from fastlinalg._contract.distance import Metric, Neighbours, Wanted
from fastlinalg._cpu import _passes
from fastlinalg._cpu._limits import check_size
from fastlinalg._cpu.distance import _native, _pairs, _trees
from fastlinalg._cpu.distance._native import Recipe
from fastlinalg._cpu.distance._shortcuts import spread

# One pass, with (radii, rooms, distances, indices). Each query has a radius and a room in the last
# two: a place and an end. Its place advances for each neighbour, even if there is no room left.
Search = Callable[[Array, Array, Array | None, Array | None], None]

_GUESSED_NEIGHBOURS = 16
_KEPT_WHILE_COUNTING = 1 << 21  # neighbours, by tiles, whose second pass would double the time
# Where clearing the pages of such rooms would cost as much as a pass, a sample tells their size.
_TERMS_PER_ROOM, _FEWEST_GUESSED, _SAMPLED = 64, 1 << 17, 16
_PAIRS_PER_NEIGHBOUR = 8  # tiles visit so many in the time that a tree lists and sorts one


def _fill(
    search: Search, radii: Array, rooms: Array, distances: Array | None, indices: Array
) -> None:
    """Run a pass whose rooms have just the sizes that were counted."""
    search(radii[..., None], rooms, distances, indices)
    if not _native.are_full(rooms):
        raise RuntimeError("the points changed during the call")


def collect(
    search: Search,
    radii: Array,
    wanted: Wanted,
    room: int = 0,
    search_of: Callable[[Array], Search | None] = lambda queries: None,
    search_for: Callable[[int], Search | None] = lambda total: None,
) -> Neighbours:
    """Run a search for these radii, in the result's type.

    Its first pass has a `room` per query. `search_of` may offer a second pass for just those
    queries that found more, and `search_for` a quicker one for so many neighbours in all.
    """
    has_distances, count = wanted == "distances", radii.size
    if count > _passes.SLAB:
        check_size((count, 3), np.intp)
    rooms, offsets = np.empty((*radii.shape, 2), np.intp), np.empty(count + 1, np.intp)
    kept_distances = np.empty(count * room, radii.dtype) if has_distances else None
    kept_indices = np.empty(count * room, np.intp)
    _native.open_rooms(rooms, room)
    search(radii[..., None], rooms, kept_distances, kept_indices)
    most = _native.count_rooms(rooms, room, offsets)
    if wanted == "counts":
        return Neighbours(None, None, offsets)

    total = offsets.item(-1)
    check_size((total, 8 + 8 * (wanted == "pairs") + has_distances * radii.itemsize), np.uint8)
    distances = np.empty(total, radii.dtype) if has_distances else None
    indices = np.empty((total, 2) if wanted == "pairs" else total, np.intp)
    is_kept = most <= room
    if room and not is_kept:
        crowded = np.flatnonzero(np.diff(offsets) > room)
        if again := search_of(crowded):
            rooms, is_kept = np.stack([offsets[crowded], offsets[crowded + 1]], axis=1), True
            _fill(again, radii[crowded], rooms, distances, indices)
    if not is_kept:
        _native.fit_rooms(rooms, offsets)
        _fill(search_for(total) or search, radii, rooms, distances, indices)
    elif room:
        _native.empty_rooms(kept_indices, room, offsets, indices)
        if kept_distances is not None and distances is not None:
            _native.empty_rooms(kept_distances, room, offsets, distances)
    if wanted != "pairs" and not room:  # only tiles have a room, and they list in order
        _native.sort_neighbours(distances, indices, offsets)
    return Neighbours(distances, indices, offsets)


def _by_tiles(
    recipe: Recipe,
    x: Array,
    y: Array | None,
    radii: Array,
    rooms: Array,
    distances: Array | None,
    indices: Array | None,
) -> None:
    _pairs.search(partial(_native.within, distances, indices), recipe, x, y, radii, rooms, 0)


def _by_trees(
    recipe: Recipe,
    forest: _trees.Forest,
    radii: Array,
    rooms: Array,
    distances: Array | None,
    indices: Array | None,
) -> None:
    for place, tree, queries in forest:
        _trees.within(recipe, tree, queries, False, radii[place], rooms[place], distances, indices)


def within(metric: Metric, x: Array, y: Array | None, radii: Array, wanted: Wanted) -> Neighbours:
    """Return the rows within each row's radius."""
    recipe, batch = _pairs.recipe_of(metric, x, y), radii.shape[:-1]
    n = (x if y is None else y).shape[-2]
    by_tiles = partial(_by_tiles, recipe, x, y)

    def search_of(queries: Array) -> Search | None:
        is_small = len(queries) * x.shape[-1] <= _KEPT_WHILE_COUNTING
        is_apart = is_small and y is not None and not batch
        return partial(_by_tiles, recipe, x[queries], y) if is_apart else None

    def search_for(total: int) -> Search | None:
        return by_tiles if total * _PAIRS_PER_NEIGHBOUR > radii.size * n else None

    if forest := _trees.forest_if_it_pays(recipe, x, y, batch, _GUESSED_NEIGHBOURS, passes=2):
        return collect(partial(_by_trees, recipe, forest), radii, wanted, search_for=search_for)
    room = 0 if wanted == "counts" else min(n, _KEPT_WHILE_COUNTING // radii.size)
    is_cheap = n * recipe.width < _TERMS_PER_ROOM * room
    if is_cheap and not batch and len(x) > 16 * _SAMPLED and len(x) * room > _FEWEST_GUESSED:
        some = spread(_SAMPLED, len(x), 2**0.5)
        sample = partial(_by_tiles, recipe, x[some], x if y is None else y)
        room = min(
            room, 16 + 2 * int(np.diff(collect(sample, radii[some], "counts").offsets).max())
        )
    return collect(by_tiles, radii, wanted, room, search_of)
