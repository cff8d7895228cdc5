"""A NumPy allocator that puts every array against a page that faults when it is touched.

It serves arguments, results and the library's temporary arrays alike, and so catches what
AddressSanitizer cannot see: a masked vector load or store that strays outside one of them.
"""

import ctypes
import mmap
from contextlib import contextmanager
from ctypes import CFUNCTYPE, PYFUNCTYPE, c_char, c_char_p, c_int, c_size_t, c_void_p, py_object

from numpy._core._multiarray_umath import _ARRAY_API

SIDES = ("after", "before")
_SET_HANDLER = 304  # the place of PyDataMem_SetHandler in NumPy's C API
_POISON = 0xFF  # NaN, or -1: shows a result that was left unwritten
_CAPSULE_NAME = b"mem_handler"


class _Handler(ctypes.Structure):
    """NumPy's PyDataMem_Handler."""

    _fields_ = (
        ("name", c_char * 127),
        ("version", ctypes.c_uint8),
        ("context", c_void_p),
        ("malloc", CFUNCTYPE(c_void_p, c_void_p, c_size_t)),
        ("calloc", CFUNCTYPE(c_void_p, c_void_p, c_size_t, c_size_t)),
        ("realloc", CFUNCTYPE(c_void_p, c_void_p, c_void_p, c_size_t)),
        ("free", CFUNCTYPE(None, c_void_p, c_void_p, c_size_t)),
    )


def _python(name, *types):
    return PYFUNCTYPE(*types)((name, ctypes.pythonapi))


def _allocator(side):
    """Return the capsule that NumPy takes as an allocator."""
    protect = CFUNCTYPE(c_int, c_void_p, c_size_t, c_int)(("mprotect", ctypes.CDLL(None)))
    blocks = {}

    def malloc(_, size, fill=_POISON):
        inside = size + -size % mmap.PAGESIZE
        pages = mmap.mmap(-1, inside + 2 * mmap.PAGESIZE, mmap.MAP_PRIVATE)
        start = ctypes.addressof(c_char.from_buffer(pages))
        guard = start + mmap.PAGESIZE + inside if side == "after" else start
        ctypes.memset(start + mmap.PAGESIZE, fill, inside)
        assert protect(guard, mmap.PAGESIZE, 0) == 0
        address = guard - size if side == "after" else guard + mmap.PAGESIZE
        blocks[address] = pages, size
        return address

    def calloc(_, count, size):
        return malloc(_, count * size, fill=0)

    def realloc(_, old, size):
        new = malloc(_, size)
        if old:
            ctypes.memmove(new, old, min(size, blocks[old][1]))
            free(_, old, 0)
        return new

    def free(_, address, size):
        blocks.pop(address, None)

    types, functions = dict(_Handler._fields_), (malloc, calloc, realloc, free)
    handler = _Handler(b"guard pages", 1, None, *(types[f.__name__](f) for f in functions))
    # A cached array may be freed at the interpreter's very end.
    _python("Py_IncRef", None, py_object)((handler, _CAPSULE_NAME))
    new_capsule = _python("PyCapsule_New", py_object, c_void_p, c_char_p, c_void_p)
    return new_capsule(ctypes.addressof(handler), _CAPSULE_NAME, None)


_ALLOCATORS = {side: _allocator(side) for side in SIDES}
_API = _python("PyCapsule_GetPointer", ctypes.POINTER(c_void_p), py_object, c_char_p)
_set_allocator = PYFUNCTYPE(py_object, py_object)(_API(_ARRAY_API, None)[_SET_HANDLER])


@contextmanager
def guard_pages(side):
    """Give the arrays that this thread makes an inaccessible page on one of the SIDES."""
    usual = _set_allocator(_ALLOCATORS[side])
    try:
        yield
    finally:
        _set_allocator(usual)
