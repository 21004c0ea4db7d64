cimport cython

from ndarray._base.layout cimport Layout
from ndarray._core.array cimport Fields, new_array
from ndarray._core.recording.snapshots cimport Snapshot
from ndarray._ir.instructions cimport Storage

cdef object NDArray, settings, BOOL, WHERE
cdef dict methods
cdef set ever_set
cdef list side_effects
cdef int SCALAR


@cython.final
cdef class Masked:
    cdef readonly Snapshot mask
    cdef readonly object source, nbytes
    cdef readonly tuple row_shape

    cpdef Fields values(self)
    cdef bint is_like(self, Masked other) except -1


cdef double _allowance(backend) except -1

@cython.locals(array=Fields, earlier=Fields, oldest=Fields, waiting=list, excess=double)
cdef _as_array(Masked masked, backend)

@cython.locals(layout=Layout, mask=Fields, spare=Py_ssize_t, shape=tuple)
cdef Fields _leading_mask(Fields array, key)

@cython.locals(mask=Fields, layout=Layout)
cpdef _write(Fields array, key, values)

@cython.locals(storage=Storage, flags=Storage)
cpdef select(Fields array, Fields mask)

@cython.locals(layout=Layout, source=Fields, whole=Fields, masked=Masked)
cpdef bint assign(Fields array, Fields mask, values) except -1

cdef Masked _first_masked(operands)

cdef bint _is_within_a_row(operand, Py_ssize_t rank) except -1
