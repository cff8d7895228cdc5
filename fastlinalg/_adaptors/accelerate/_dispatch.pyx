"""What PyTorch's dispatcher calls: the choice between our kernel and its own, and the mapping of
tensors to arrays. It is compiled because every call of an operator pays for that choice.
"""

import numpy as np
import torch

from fastlinalg._cpu._runtime import as_guest
from fastlinalg._cpu.indexing._drivers import overlaps_itself

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject_TypeCheck, PyTypeObject
from cpython.ref cimport Py_INCREF
from libc.math cimport NAN, isnan

cnp.import_array()

cdef extern from "runtime/scratch.h":
    void fl_ask_for_huge_pages(void *start, size_t bytes)

cdef enum:
    MAX_AXES = 32

cdef object Tensor = torch.Tensor, Parameter = torch.nn.Parameter, CPU = torch.device("cpu")
cdef object empty_strided = torch.empty_strided, get_num_threads = torch.get_num_threads
cdef object numel = Tensor.numel
cdef object keys_of = torch._C._dispatch_keys, may_share_memory = np.may_share_memory
cdef object set_eval_frame = torch._C._dynamo.eval_frame.set_eval_frame
cdef object DispatchKey = torch._C.DispatchKey, CPU_KEY = torch._C.DispatchKeySet(DispatchKey.CPU)
cdef object AFTER_BACKEND_SELECT = torch._C._dispatch_keyset_full_after(DispatchKey.BackendSelect)
cdef dict NUMPY_TYPES = {
    getattr(torch, name): np.dtype(name)
    for name in "bool uint8 int8 int16 int32 int64 float32 float64 complex64 complex128".split()
}
cdef dict TORCH_TYPES = {ours: theirs for theirs, ours in NUMPY_TYPES.items()}


def key_bits(*names):
    """Return the bits of a set of dispatch keys, with the CPU's."""
    keys = CPU_KEY
    for name in names:
        keys = keys.add(getattr(DispatchKey, name))
    return keys.raw_repr()


# Of a dense CPU tensor, in inference mode or not. Any other layout, and a wrapper, a name or a
# conjugate or negative bit, is one more key.
cdef tuple PLAIN_TENSORS = (
    key_bits("AutocastCPU"), key_bits("AutocastCPU", "AutogradCPU", "ADInplaceOrView")
)

cdef list counters = []  # one for each use that is in force
cdef bint has_thresholds = True


def start(counts):
    """Serve calls, and count them here, until `stop`."""
    counters.append(counts)


def stop(counts=None):
    """End the use with these counts, or every use."""
    with cython.critical_section(counters):
        counters[:] = [each for each in counters if each is not counts and counts is not None]


def set_thresholds(bint enabled):
    """Choose whether a call must be worth it, or is served if it can be, as tests need."""
    global has_thresholds
    has_thresholds = enabled


def keep_forever(value):
    """Keep an object alive even while the interpreter shuts down."""
    Py_INCREF(value)


cdef bint is_tensor(value) noexcept:
    return PyObject_TypeCheck(value, <PyTypeObject *>Tensor)


cdef double elements_in(values) except? -1:
    """Count the elements of the tensors, or return NaN if one is of a subclass."""
    cdef double total = 0
    for value in values:
        if type(value) is Tensor or type(value) is Parameter:
            total += <double>numel(value)
        elif type(value) is list:
            total += elements_in(value)
        elif is_tensor(value):
            return NAN
    return total


cdef cnp.ndarray view(tensor, cnp.dtype dtype, tuple shape, tuple strides):
    """Return an array of a tensor's memory. `Tensor.numpy` would leave that unable to resize."""
    cdef cnp.npy_intp lengths[MAX_AXES]
    cdef cnp.npy_intp steps[MAX_AXES]
    cdef Py_ssize_t axis, size = cnp.PyDataType_ELSIZE(dtype), ndim = len(shape)
    cdef size_t address = tensor.data_ptr()
    if ndim > MAX_AXES or not address or address % size:
        raise ValueError("the tensor has too many axes, or no aligned memory")
    for axis in range(ndim):
        lengths[axis], steps[axis] = shape[axis], size * <Py_ssize_t>strides[axis]
    cdef cnp.ndarray array = cnp.PyArray_New(
        np.ndarray, ndim, lengths, dtype.type_num, steps, <void *>address, 0,
        cnp.NPY_ARRAY_WRITEABLE, None,
    )
    cnp.set_array_base(array, tensor)
    return array


cdef cnp.dtype plain_type(tensor):
    dtype = NUMPY_TYPES.get(tensor.dtype)
    if dtype is None or keys_of(tensor).raw_repr() not in PLAIN_TENSORS:
        raise ValueError("the tensor is not a plain one")
    return dtype


cdef cnp.ndarray as_array(tensor):
    cdef cnp.dtype dtype = plain_type(tensor)
    cdef tuple shape = tuple(tensor.shape)
    if 0 in shape:
        raise ValueError("the tensor is empty")
    return view(tensor, dtype, shape, tensor.stride())


cdef bint shares_storage(first, second) except -1:
    return first.untyped_storage().data_ptr() == second.untyped_storage().data_ptr()


cdef tuple dense_strides(tuple shape, bint by_columns):
    cdef Py_ssize_t axis, ndim = len(shape)
    cdef list strides = [1] * ndim
    for axis in range(ndim - 1, 0, -1):
        strides[axis - 1] = strides[axis] * (shape[axis] or 1)
    if by_columns:
        strides[ndim - 2], strides[ndim - 1] = 1, shape[ndim - 2] or 1
    return tuple(strides)


@cython.final
cdef class Results:
    """The tensors that a call returns. Its function asks for each, in the operator's order."""

    cdef list tensors, operands
    cdef list given  # the tensors of ``out=``, or None
    cdef object target  # the first argument if it is updated in place, or None

    cdef mapped(self, value):
        if type(value) is list:
            return [self.mapped(each) for each in value]
        if is_tensor(value):
            value = as_array(value)
            self.operands.append(value)
        return value

    cdef check_writable(self, cnp.ndarray array):
        """Leave any overlap to PyTorch, which refuses some and has its own result for the rest."""
        if not cnp.PyArray_IS_C_CONTIGUOUS(array) and overlaps_itself(array):
            raise ValueError("the result overlaps itself")
        for operand in self.operands:
            if operand is not array and may_share_memory(array, operand):
                raise ValueError("the result overlaps an operand")

    def new(self, tuple shape, cnp.dtype dtype, bint by_columns=False, tuple strides=None):
        """Return the next result, dense by rows or by columns unless the caller has laid it out."""
        strides = strides or dense_strides(shape, by_columns)
        cdef cnp.ndarray array
        if self.given is None:
            tensor = empty_strided(shape, strides, dtype=TORCH_TYPES[dtype], device=CPU)
        else:
            tensor = self.given[len(self.tensors)]
            if plain_type(tensor) != dtype:
                raise ValueError("out has another dtype")
            if tensor.shape == shape:
                strides = tensor.stride()
            elif tensor.numel() or any([shares_storage(tensor, x.base) for x in self.operands]):
                raise ValueError("out has another shape, or resizing it would move an operand")
            else:
                tensor.resize_(shape).as_strided_(shape, strides)
        self.tensors.append(tensor)
        if 0 in shape:
            return np.empty(shape, dtype)
        array = view(tensor, dtype, shape, strides)
        if self.given is None:
            fl_ask_for_huge_pages(array.data, cnp.PyArray_NBYTES(array))  # which PyTorch omits
        else:
            self.check_writable(array)
            self.operands.append(array)
        return array

    def like(self, cnp.ndarray first):
        """Return the first argument if the form is in place, or else a new result of its shape."""
        if self.target is None:
            return self.new((<object>first).shape, first.descr)
        self.check_writable(first)
        self.tensors.append(self.target)
        return first


cdef class Kernel:
    """One form of an operator, at a dispatch key above the one that has PyTorch's own kernel."""

    cdef object name, pays, serve, redispatch
    cdef tuple own_keys, out_names
    cdef bint is_in_place
    cdef double least

    def __init__(self, operator, overload):
        self.name, self.serve = operator.name, operator.serve
        self.pays, self.least = operator.rule.test, operator.rule.least
        self.redispatch = overload._handle.redispatch_boxed
        self.own_keys = (key_bits("BackendSelect"),)
        arguments = overload._schema.arguments
        self.out_names = tuple([each.name for each in arguments if each.is_out])
        self.is_in_place = arguments[0].is_write

    def __call__(self, keys, *arguments, **options):
        if keys.raw_repr() not in self.own_keys:
            return self.redispatch(self.keys_after(keys), *arguments, **options)
        if counters and elements_in(arguments) >= self.least * has_thresholds:
            # After a graph break, Dynamo would compile our Python as the user's.
            hook = set_eval_frame(None)
            try:
                result = self.attempt(arguments, options)
            except (ValueError, IndexError, ArithmeticError, MemoryError):
                result = None
            finally:
                set_eval_frame(hook)
            if result is not None:
                count(self.name)
                return result
        return self.redispatch(CPU_KEY, *arguments, **options)

    cdef keys_after(self, keys):
        return keys & AFTER_BACKEND_SELECT

    cdef attempt(self, tuple arguments, dict options):
        if isnan(elements_in(options.values())):
            return None
        cdef list given = None
        if self.out_names:
            options = options.copy()
            given = [options.pop(name) for name in self.out_names]
        if has_thresholds and not self.pays(*arguments, **options):
            return None
        cdef Results results = Results.__new__(Results)
        results.tensors, results.operands, results.given = [], [], given
        results.target = arguments[0] if self.is_in_place else None
        arguments = (results, *[results.mapped(each) for each in arguments])
        options = {name: results.mapped(each) for name, each in options.items()}
        as_guest(get_num_threads(), self.serve, arguments, options)
        return results.tensors[0] if len(results.tensors) == 1 else tuple(results.tensors)


cdef class CompositeKernel(Kernel):
    """An operator that PyTorch composes of others. Ours takes tensors, and autograd sees it."""

    def __init__(self, operator, overload):
        super().__init__(operator, overload)
        self.own_keys += (key_bits("AutogradCPU", "BackendSelect"),)

    cdef keys_after(self, keys):
        return CPU_KEY  # where the composition stands for every device

    cdef attempt(self, tuple arguments, dict options):
        if has_thresholds and not self.pays(*arguments):
            return None
        for each in arguments:
            if is_tensor(each):
                as_array(each)
        return as_guest(get_num_threads(), self.serve, arguments, options)


cdef count(name):
    cdef dict counts
    for each in counters.copy():
        counts = <dict>each
        with cython.critical_section(counts):
            counts[name] = counts.get(name, 0) + 1
