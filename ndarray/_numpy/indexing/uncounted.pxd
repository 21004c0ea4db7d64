cimport cython

from ndarray._base.layout cimport Layout
from ndarray._core.array cimport Fields, new_array
from ndarray._core.recording.snapshots cimport Snapshot

cdef object NDArray, settings


@cython.final
cdef class Masked:
    cdef readonly Snapshot mask
    cdef readonly object source, nbytes
    cdef readonly tuple row_shape

    cdef bint is_like(self, Masked other) except -1


cdef double _allowance(backend) except -1

@cython.locals(array=Fields, earlier=Fields, oldest=Fields, waiting=list, excess=double)
cdef _as_array(Masked masked, backend)

cpdef select(Fields array, Fields mask)

cdef Masked _first_masked(operands)

cdef bint _is_within_a_row(operand, Py_ssize_t rank) except -1
