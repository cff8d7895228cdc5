"""Random gathers, scatters and searches for nonzeros."""

import functools
import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator

from benchmarks import indexing as jobs
from benchmarks.indexing import Array
from benchmarks.sweep.draws import laid_out, log_uniform, pick
from benchmarks.timing import Case

SIZES = (2e4, 2e6)  # of the array, and of the selection
DTYPES = (
    "float32",
    "float32",
    "float64",
    "float64",
    "int64",
    "int32",
    "uint8",
    "float16",
    "complex64",
)
LAYOUTS = ("C", "C", "C", "Fortran", "strided", "padded")
PATTERNS = ("regular", "random", "random", "far-apart", "duplicate", "sorted", "Zipf")
ALONG_AN_AXIS = ("take", "index", "index_add", "index_copy", "index_fill", "index_reduce")


def random_shape(rng: Generator) -> tuple[int, ...]:
    size, shares = log_uniform(rng, *SIZES), rng.dirichlet(np.ones(pick(rng, (1, 2, 2, 2, 3, 3))))
    lengths = [max(2, size**share) for share in shares]
    # Powers of two are common, and hard on caches.
    return tuple(2 ** round(math.log2(n)) if rng.random() < 0.3 else round(n) for n in lengths)


@functools.cache
def uniform_pool() -> Array:
    """Return numbers to cut arrays from, since drawing each anew would take most of the time."""
    return np.random.default_rng(0).random(8 * int(SIZES[1]), np.float32)


def uniform(shape: tuple[int, ...]) -> Array:
    return uniform_pool()[: math.prod(shape)].reshape(shape)


def indices_in(rng: Generator, pattern: str, length: int, count: int) -> Array:
    if pattern == "regular":
        return np.arange(count) * pick(rng, (1, 1, 2, 7)) % length
    if pattern == "far-apart":
        return np.arange(count) * (round(0.618 * length) | 1) % length
    if pattern == "duplicate":
        return rng.choice(rng.integers(0, length, pick(rng, (1, 4, 16))), count)
    if pattern == "Zipf":  # as of words, or of a graph's edges
        return (length ** rng.random(count) - 1).astype(np.intp)
    indices = rng.integers(0, length, count)
    return np.sort(indices) if pattern == "sorted" else indices


def along_an_axis(rng: Generator, a: Array) -> tuple[Case, str]:
    axis, pattern = int(rng.integers(a.ndim)), pick(rng, PATTERNS)
    length = a.shape[axis]
    count = log_uniform(rng, max(1, length / 30), min(10, SIZES[1] / a.size) * length + 1)
    indices, name = indices_in(rng, pattern, length, count), pick(rng, ALONG_AN_AXIS)
    if name == "index_reduce" and (axis or a.dtype.kind == "c"):  # as far as the peers' case goes
        name = "index_add"
    note = f"{count} {pattern} on axis {axis}"
    if name == "take":
        return jobs.take(a, indices, axis), note
    if name == "index":
        return jobs.index(a, (*[slice(None)] * axis, indices)), note
    source = uniform((*a.shape[:axis], count, *a.shape[axis + 1 :])).astype(a.dtype)
    if name == "index_reduce":
        return jobs.index_reduce(a, indices, source, "max"), note
    return jobs.update_along(name, a, indices, source, axis), note


def by_key(rng: Generator, a: Array) -> tuple[Case, str]:
    ndim = int(rng.integers(min(2, a.ndim), a.ndim + 1))
    key: tuple[Any, ...]
    if rng.random() < 0.5:
        ndim, density = pick(rng, (1, a.ndim, a.ndim)), pick(rng, (0.01, 0.1, 0.5, 0.99))
        key, note = (uniform(a.shape[:ndim]) < density,), f"{ndim}-D mask, {density:.0%} true"
    else:
        pattern = pick(rng, PATTERNS)
        count = 1 + log_uniform(rng, 0.03 * a.size, a.size) // math.prod(a.shape[ndim:])
        key = tuple(indices_in(rng, pattern, length, count) for length in a.shape[:ndim])
        note = f"{ndim} x {count} {pattern}"
    kind = pick(rng, ("read", "read", "store", "store a scalar", "accumulate"))
    if kind == "read":
        return jobs.index(a, key), note
    values = uniform(() if kind == "store a scalar" else a[key].shape).astype(a.dtype)
    return jobs.index_put(a, key, values, kind == "accumulate"), f"{note}, {kind}"


def search(rng: Generator, a: Array) -> tuple[Case, str]:
    density = pick(rng, (0.001, 0.01, 0.1, 0.5, 0.99))
    a[...] = uniform(a.shape) < density
    if rng.random() < 0.6:
        return jobs.nonzero(a), f"{density:.1%} nonzero"
    axis = pick(rng, (None, *range(a.ndim)))
    return jobs.count_nonzero(a, axis), f"along {axis}"


def random_case(rng: Generator) -> Case:
    make = pick(rng, (*[along_an_axis] * 5, by_key, by_key, search))
    dtype = "bool" if make is search and rng.random() < 0.4 else pick(rng, DTYPES)
    shape, layout = random_shape(rng), pick(rng, LAYOUTS)
    case, note = make(rng, laid_out(uniform(shape), dtype, layout))
    return replace(case, name=f"{case.name} {layout}, {note}")
