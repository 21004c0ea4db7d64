cimport cython

from ndarray._base.layout cimport Layout, layout_of

cdef object _indices


@cython.locals(items=tuple, axis=Py_ssize_t, rest=Py_ssize_t, result=Layout)
cpdef tuple select(Layout layout, key)

cdef tuple _sliced(slice item, size)
