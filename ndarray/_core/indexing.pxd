cimport cython

from ndarray._base.layout cimport Layout, layout_of
from ndarray._base.table cimport Table

cdef Table _views
cdef long long MAX_CODED_RANK, MAX_CODED_SIZE


@cython.final
cdef class Selected:
    cdef Layout layout
    cdef long long offset
    cdef bint is_element


@cython.locals(selected=Selected)
cdef Selected _selected(Layout layout, long long offset, bint is_element)

@cython.locals(
    items=tuple, span=slice, result=Layout, found=Selected, axis=Py_ssize_t, size=cython.longlong,
    stride=cython.longlong, start=cython.longlong, stop=cython.longlong, count=cython.longlong,
    kinds=cython.longlong, lengths=cython.longlong, offset=cython.longlong,
)
cpdef Selected select(Layout layout, key)

cdef bint _is_plain(slice item) except -1

@cython.locals(place=cython.longlong)
cdef long long _clamped(value) except? -1

@cython.locals(place=cython.longlong)
cdef long long _bound(value, long long missing, long long size) except -1

@cython.locals(axis=Py_ssize_t, rest=Py_ssize_t, result=Layout)
cdef Selected _select(Layout layout, tuple items)
