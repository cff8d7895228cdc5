"""Slabs of rows, which bound the copies that are made of them."""

import itertools

from fastlinalg._contract import Array, Shape

Key = tuple[slice, ...]

_ALL = slice(None)


def _key(rows: Array, box: Key) -> Key:
    """Return the part of a set's rows that is broadcast to a box."""
    cuts = zip(rows.shape[:-1], box[len(box) + 1 - rows.ndim :], strict=True)
    return tuple(cut if length > 1 else _ALL for length, cut in cuts)


def slabs(
    slab: Shape, pairs: Shape, x: Array, y: Array | None, is_paired: bool = False
) -> list[tuple[Key, Key, Key]]:
    """Return the keys of each slab in x, in y and in an array over all pairs."""
    if y is None:
        slab = (*slab[:-1], pairs[-1])
    cuts = [
        [slice(i, i + step) for i in range(0, n, step)] for n, step in zip(pairs, slab, strict=True)
    ]
    boxes = itertools.product(*cuts)
    if y is None:
        return [(box[:-1], (), box) for box in boxes]
    if is_paired:
        return [(_key(x, box), _key(y, box), box) for box in boxes]
    return [(_key(x, box[:-1]), _key(y, box[:-2] + box[-1:]), box) for box in boxes]
