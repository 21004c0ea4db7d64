cimport cython

from ndarray._runner.placement.memory cimport View, is_basic, shape_of, size_of

cdef object _NDARRAY
cdef double _PRODUCT

@cython.locals(count=double, length=double)
cdef double elements(tuple shape) except? -1

cdef tuple _shape(value)
cdef double _size(value) except -1
cdef double _count_of(shape) except? -1

@cython.locals(whole=tuple, shape=tuple)
cpdef broadcast(tuple args, dict options)

@cython.locals(a=tuple, b=tuple, left=double, right=double, rows=double, inner=double, columns=double)
cpdef product(tuple args, dict options)
