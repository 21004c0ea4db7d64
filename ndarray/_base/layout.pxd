cimport cython

cdef object _find_layout


@cython.final
cdef class Layout:
    cdef readonly tuple shape, strides
    cdef readonly object dtype, size, nbytes
    cdef readonly long long number
    cdef readonly bint is_record, is_regular
    cdef object _c_contiguous


cpdef Layout layout_of(tuple shape, tuple strides, dtype)
cpdef tuple extent(shape, strides, dtype)
