"""The choice of a back end from where a call's arrays live.

A back end is a package with ``asarray``, ``empty`` and ``may_share_memory``, and one submodule per
family (``distance``, ...) whose functions take arguments that the front end has validated.
"""

from types import ModuleType

import numpy as np

from fastlinalg import _cpu


def select(*operands: object) -> ModuleType:
    """Return the back end for these data arguments."""
    for operand in operands:
        if type(operand) is not np.ndarray and hasattr(operand, "__cuda_array_interface__"):
            raise NotImplementedError(
                f"fastlinalg has no GPU kernels; copy the {type(operand).__name__} to the host"
            )
    return _cpu
