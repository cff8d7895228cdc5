"""Indexing on the CPU. These functions are all that the front end asks of a back end.

``gather(plan, *, mode="raise", out=None, keep_order=False)``
    Return the selected slices. `out` has their shape, but any dtype, and may overlap the input.
``store(plan, values)``, ``add(plan, values, alpha)``
    Update the selected slices and return True. `values` are cast already, can be broadcast to
    ``plan.shape``, and may overlap the target, as the indices may. `alpha` is 1 unless they are
    float32 or float64.
``cast(values, dtype)``
    Return an array, a scalar or a sequence as an array of `dtype`.
``scaled(values, factor)``
    Return their product.
``first_outside(indices, length)``
    Return the first index that is out of range, or None.
``take_census(mask)``
    Return anything with a ``total`` of true values. It comes back as ``plan.census``.
``nonzero(a, *, flat=False, stacked=False)``, ``count_nonzero(a, axes)``
    Return a row of indices for each axis, and the counts with `axes` kept at length 1.

The values of index arrays are the back end's to check, before it writes to the caller's memory. A
function that finds one out of range, or an array changed by another thread, returns None or False,
and the front end words the error.
"""

from operator import mul as scaled

from fastlinalg._cpu.indexing._nonzero import count_nonzero, nonzero, take_census
from fastlinalg._cpu.indexing._transfer import add, cast, first_outside, gather, store

__all__ = [
    "add",
    "cast",
    "count_nonzero",
    "first_outside",
    "gather",
    "nonzero",
    "scaled",
    "store",
    "take_census",
]
