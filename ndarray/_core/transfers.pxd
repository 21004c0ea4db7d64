cimport cython

from ndarray._base.layout cimport Layout
from ndarray._core.array cimport Fields
from ndarray._ir.instructions cimport Storage

cdef object NDArray, counters, emit
cdef list listeners, side_effects
cdef dict _UNPACKERS
cdef Py_ssize_t BLOCK_BYTES


cdef _copied(Storage storage, offset, tuple shape, dtype)

cdef _note_download(backend, nbytes)

cpdef item(Fields array)

@cython.locals(storage=Storage, offset=Py_ssize_t, start=Py_ssize_t, nbytes=Py_ssize_t)
cdef bytes _element(Fields array)

@cython.locals(array=Fields)
cpdef common_backend(operands)
