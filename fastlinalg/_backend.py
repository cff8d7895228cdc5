"""The choice of a back end from where a call's arrays live.

A back end is a package with ``asarray``, ``empty``, ``may_share_memory`` and ``to_host``, and one
submodule per family (``distance``, ...) whose functions take arguments that the front end has
validated.
"""

from types import ModuleType
from typing import Any

from numpy import ndarray  # looking it up in NumPy at each call would be slow

from fastlinalg import _cpu, _cuda


def select(*operands: object) -> ModuleType:
    """Return the back end for these data arguments."""
    for operand in operands:
        if type(operand) is not ndarray and hasattr(operand, "__cuda_array_interface__"):
            _cuda.select(operands)
            return _cuda
    return _cpu


def on_host(parameter: object) -> Any:
    """Return a parameter that is read on the host, copying it there if it is on a GPU."""
    if select(parameter) is _cpu:
        return parameter
    return _cuda.to_host(_cuda.asarray(parameter))
