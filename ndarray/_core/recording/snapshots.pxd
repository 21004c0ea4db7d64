cimport cython

from ndarray._core.array cimport Fields, view_of

cdef object new_sentinel


@cython.final
cdef class _Watcher:
    cdef readonly object owner, copy
    cdef object _layout, _offset


@cython.final
cdef class Snapshot:
    cdef readonly Py_ssize_t rank
    cdef Fields _view
    cdef _Watcher _watcher
    cdef object _sentinel

    @cython.locals(array=Fields)
    cpdef bint holds(self, Fields other) except -1
