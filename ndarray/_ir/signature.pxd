from ndarray._base.layout cimport Layout


cdef class ShapedSignature:
    cdef readonly object signature, strides
    cdef readonly tuple shape
    cdef readonly Layout output
    cdef readonly Py_ssize_t outputs
    cdef readonly object overwrites
    cdef public bint is_urgent

    cpdef tuple footprint(self, position)
