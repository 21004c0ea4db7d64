cimport cython

from ndarray._base.layout cimport Layout, layout_of

cdef object _find_view, MAX_CODED_SIZE
cdef Py_ssize_t MAX_CODED_RANK


@cython.locals(
    items=tuple, span=slice, result=Layout, axis=Py_ssize_t, size=cython.longlong,
    stride=cython.longlong, start=cython.longlong, stop=cython.longlong, digit=cython.longlong,
    code=cython.longlong, offset=cython.longlong,
)
cpdef tuple select(Layout layout, key)

cdef bint _is_plain(slice item) except -1

@cython.locals(place=cython.longlong)
cdef long long _bound(value, long long missing, long long size) except -1

@cython.locals(axis=Py_ssize_t, rest=Py_ssize_t, result=Layout)
cdef tuple _select(Layout layout, tuple items)
