cimport cython

from ndarray._base.layout cimport Layout

cdef Py_ssize_t KEPT_SCALARS


cdef class ShapedSignature:
    cdef readonly object signature, strides
    cdef readonly tuple shape
    cdef readonly Layout output
    cdef readonly long long outputs, overwrites, number, family
    cdef public bint is_urgent
    cdef public object step
    cdef list _packed

    @cython.locals(pair=tuple)
    cpdef tuple packed(self, value)

    cpdef tuple footprint(self, position)
