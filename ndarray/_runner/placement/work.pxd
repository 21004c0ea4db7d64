cimport cython

from ndarray._base cimport intrinsics
from ndarray._runner.placement.memory cimport (
    View, is_basic, is_host_vector, shape_of, size_of, strides_of,
)

cdef object _NDARRAY, _BOOL
cdef double _PRODUCT, _ALONE, _CORES, _CACHED

@cython.locals(count=double, length=double)
cdef double elements(tuple shape) except? -1

cdef tuple _shape(value)
cdef double _size(value) except -1
cdef double _count_of(shape) except? -1
cdef double _in_blas(double steps) noexcept

@cython.locals(widest=double, nearest=double)
cpdef double spread(tuple args) except -1

@cython.locals(shape=tuple, count=double, longest=double, rank=Py_ssize_t, axis=Py_ssize_t)
cdef double _common(list shapes) except -1

cpdef broadcast(tuple args, dict options)

@cython.locals(
    shape=tuple, items=tuple, own=tuple, indices=list, count=double, others=double, weight=double,
    axis=Py_ssize_t, axes=Py_ssize_t, position=Py_ssize_t, view=View,
)
cpdef selection(tuple args, dict options)

@cython.locals(a=tuple, b=tuple, left=double, right=double, rows=double, inner=double, columns=double)
cpdef product(tuple args, dict options)
