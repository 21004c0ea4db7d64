cimport cython

from ndarray._runner.placement.calls cimport elements
from ndarray._runner.placement.memory cimport View, shape_of

cdef object _NDARRAY

cdef tuple _shape(value)
cdef double _size(value) except -1
cdef double _count_of(shape) except? -1

@cython.locals(whole=tuple, shape=tuple)
cpdef broadcast(tuple args, dict options)

@cython.locals(a=tuple, b=tuple, left=double, right=double)
cpdef product(tuple args, dict options)
