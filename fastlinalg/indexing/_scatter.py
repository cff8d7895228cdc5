"""Updating in place by index."""

from numbers import Number
from types import ModuleType
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike

from fastlinalg import _backend, _validate
from fastlinalg._validate import Array
from fastlinalg.indexing._arguments import (
    added_values,
    checked_axis,
    stored_scalar,
    stored_values,
    writeable,
)
from fastlinalg.indexing._plan import Plan, plan_axis, plan_key


def index_put(a: Array, key: Any, values: ArrayLike, *, accumulate: bool = False) -> None:
    """Do ``a[key] = values``, or ``np.add.at(a, key, values)``.

    Updates run in C order of the broadcast indices, whatever their layout and the thread count:
    the last store to a place wins, and sums are bit for bit those of a plain loop.

    Parameters
    ----------
    a : ndarray
        The array to update. After an error it is unchanged.
    key : index
        Any key that `index` takes.
    values : array_like
        They are cast to the dtype of `a`, and broadcast to the shape of ``a[key]``.
    accumulate : bool, optional
        Whether to add the values, once for each time that an index appears, or to store them.

    Raises
    ------
    IndexError
        If an index is out of range or not an integer, a mask has the wrong shape, or the index
        arrays do not broadcast.
    ValueError
        If `values` do not broadcast, or `a` is read-only.

    See Also
    --------
    index, index_add, index_copy, index_fill

    Examples
    --------
    >>> import numpy as np
    >>> from fastlinalg.indexing import index_put
    >>> edges = np.zeros((2, 3), int)
    >>> index_put(edges, ([0, 1, 0], [2, 0, 2]), 1, accumulate=True)
    >>> edges
    array([[0, 0, 2],
           [1, 0, 0]])
    >>> index_put(edges, edges == 0, -1)
    >>> edges
    array([[-1, -1,  2],
           [ 1, -1, -1]])
    """
    backend = _backend.select(a, values)
    a = writeable(backend, a, "a")
    plan = plan_key(backend, a, key)
    if plan.mask is not None and _prefers_transposed(plan, plan.mask, values):
        plan = plan_key(backend, plan.view.T, plan.mask.T)
    if accumulate:
        _add(backend, plan, _validate.array(backend, values, "values"), "values")
    else:
        _store(backend, plan, stored_values(backend, plan, values, "values"))


def index_add(
    a: Array, indices: ArrayLike, source: ArrayLike, axis: SupportsIndex = 0, *, alpha: complex = 1
) -> None:
    """Add slices of `source` to the slices of `a` at `indices`.

    For ``axis=0`` this is ``for i, j in enumerate(indices): a[j] += alpha * source[i]``, bit for
    bit, on any number of threads.

    Parameters
    ----------
    a : ndarray
        The array to update. After an error it is unchanged.
    indices : array_like of int
        Positions along `axis`, in any shape, or a 1-D mask. They may repeat, and negative ones
        count from the end.
    source : array_like
        Broadcast to the shape of ``take(a, indices, axis)``.
    axis : int, optional
        The axis that `indices` refer to.
    alpha : scalar, optional
        A factor. ``source * alpha`` is cast to the dtype of `a` before it is added.

    Raises
    ------
    IndexError
        If an index is out of range or not an integer.
    ValueError
        If `source` does not broadcast, or `a` is read-only.

    See Also
    --------
    index_put, index_copy

    Examples
    --------
    >>> import numpy as np
    >>> from fastlinalg.indexing import index_add
    >>> totals = np.zeros((2, 2))
    >>> index_add(totals, [1, 0, 1], [[1, 2], [3, 4], [5, 6]], alpha=0.5)
    >>> totals
    array([[1.5, 2. ],
           [3. , 4. ]])
    """
    backend = _backend.select(a, source)
    plan = _plan_along(backend, a, indices, axis)
    source = _validate.array(backend, source, "source")
    if type(alpha) is not int and type(alpha) is not float:
        alpha = _backend.on_host(alpha)
        if not isinstance(np.asarray(alpha)[()], Number | np.bool_):
            raise TypeError(f"alpha must be a number; got {alpha!r}")
    if alpha != 1 and not _scales_while_adding(plan.view.dtype, source, alpha):
        products = backend.indexing.scaled(source, alpha)
        source, alpha = _validate.array(backend, products, "source"), 1
    _add(backend, plan, source, "source", alpha)


def index_copy(a: Array, indices: ArrayLike, source: ArrayLike, axis: SupportsIndex = 0) -> None:
    """Copy slices of `source` to the slices of `a` at `indices`.

    Parameters
    ----------
    a : ndarray
        The array to update. After an error it is unchanged.
    indices : array_like of int
        Positions along `axis`, in any shape, or a 1-D mask. Of those that repeat, the last wins.
    source : array_like
        Cast to the dtype of `a`, and broadcast to the shape of ``take(a, indices, axis)``.
    axis : int, optional
        The axis that `indices` refer to.

    Raises
    ------
    IndexError
        If an index is out of range or not an integer.
    ValueError
        If `source` does not broadcast, or `a` is read-only.

    See Also
    --------
    index_put, index_fill, take

    Examples
    --------
    >>> import numpy as np
    >>> from fastlinalg.indexing import index_copy
    >>> a = np.zeros((2, 3), int)
    >>> index_copy(a, [-1, 0], [[1, 2], [3, 4]], axis=1)
    >>> a
    array([[2, 0, 1],
           [4, 0, 3]])
    """
    backend = _backend.select(a, source)
    plan = _plan_along(backend, a, indices, axis)
    _store(backend, plan, stored_values(backend, plan, source, "source"))


def index_fill(a: Array, indices: ArrayLike, value: Any, axis: SupportsIndex = 0) -> None:
    """Set the slices of `a` at `indices` to one value.

    Parameters
    ----------
    a : ndarray
        The array to update. After an error it is unchanged.
    indices : array_like of int
        Positions along `axis`, in any shape, or a 1-D mask.
    value : scalar
        Cast to the dtype of `a`.
    axis : int, optional
        The axis that `indices` refer to.

    Raises
    ------
    IndexError
        If an index is out of range or not an integer.
    ValueError
        If `value` is not a scalar, or `a` is read-only.

    See Also
    --------
    index_put, index_copy

    Examples
    --------
    >>> import numpy as np
    >>> from fastlinalg.indexing import index_fill
    >>> a = np.ones((2, 3))
    >>> index_fill(a, [0, 2], np.nan, axis=1)
    >>> a
    array([[nan,  1., nan],
           [nan,  1., nan]])
    """
    backend = _backend.select(a, value)
    plan = _plan_along(backend, a, indices, axis)
    _store(backend, plan, stored_scalar(backend, plan, value, "value"))


def _prefers_transposed(plan: Plan, mask: Array, values: object) -> bool:
    """Tell whether one number goes to most of a Fortran-ordered array, so that order is free."""
    return (
        type(plan.view) is np.ndarray
        and plan.view.flags.fnc
        and mask.ndim == plan.view.ndim
        and (mask.flags.f_contiguous or (4 * plan.census.total > mask.size and mask.shape[-1] > 8))
        and (isinstance(values, Number) or getattr(values, "shape", None) == ())
    )


def _plan_along(backend: ModuleType, a: Array, indices: object, axis: SupportsIndex) -> Plan:
    a = writeable(backend, a, "a")
    axis = checked_axis(axis, a.ndim)
    array = _validate.array(backend, indices, "indices")
    if array.dtype.kind in "iu":
        return plan_axis(a, array, axis)
    if array.size == 0 and not isinstance(indices, np.ndarray):
        return plan_axis(a, array.astype(np.intp), axis)
    if array.dtype.kind == "b" and array.ndim == 1:
        return plan_key(backend, a, (*[slice(None)] * axis, array))
    raise IndexError(
        f"indices must be integers or a 1-D mask; got {array.dtype} of shape {array.shape}"
    )


def _scales_while_adding(dtype: np.dtype[Any], source: Array, alpha: complex) -> bool:
    """Tell whether the products need no cast, so that no array has to hold them."""
    return (
        dtype.char in "fd"
        and isinstance(alpha, int | float | np.number)
        and source.dtype == dtype == np.result_type(dtype, alpha)
    )


def _store(backend: ModuleType, plan: Plan, values: Array) -> None:
    if not backend.indexing.store(plan, values):
        raise plan.failure(backend)


def _add(backend: ModuleType, plan: Plan, values: Array, name: str, alpha: complex = 1) -> None:
    if not backend.indexing.add(plan, added_values(backend, plan, values, name), alpha):
        raise plan.failure(backend)
