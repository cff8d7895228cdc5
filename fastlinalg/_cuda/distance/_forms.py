"""squareform."""

import numpy as np

from fastlinalg._cuda import _catalog, _layout
from fastlinalg._cuda._array import NUMBERS, DeviceArray, matrix_fields, readable, zeros
from fastlinalg._cuda._device import launch, on_device

_TILE = 32  # as in the kernel


def _form_threads(n: int) -> int:
    return (-(-n // _TILE)) ** 2 * _catalog.CONVERT_FORM.threads


def _convert_form(condensed: DeviceArray, square: DeviceArray, to_square: bool) -> None:
    size, n = square.itemsize, square.shape[0]
    width = _layout.alignment(size, square.ptr, *square.strides, condensed.ptr, *condensed.strides)
    launch(
        *(_catalog.CONVERT_FORM, (_layout.ITEM_NAMES[width], to_square), _form_threads(n)),
        *(*matrix_fields(square), condensed.ptr, condensed.strides[0], n, size // width),
    )


@on_device
def to_square(condensed: DeviceArray, square: DeviceArray) -> None:
    """Write the symmetric matrix that a condensed array stands for."""
    _convert_form(condensed, square, True)


@on_device
def to_condensed(square: DeviceArray, condensed: DeviceArray) -> None:
    """Write the entries above the diagonal of a matrix."""
    _convert_form(condensed, square, False)


@on_device
def is_symmetric(square: DeviceArray) -> bool:
    """Return whether a matrix equals its transpose."""
    if square.dtype.char not in NUMBERS:
        raise NotImplementedError(
            f"checking a matrix of dtype {square.dtype} has no GPU kernel; pass checks=False"
        )
    square, found, n = readable(square), zeros((), np.uint64), square.shape[0]
    launch(
        *(_catalog.FIND_ASYMMETRY, (), _form_threads(n), *matrix_fields(square)),
        *(n, *_layout.dtype_fields(square.dtype), found.ptr),
    )
    return not found
