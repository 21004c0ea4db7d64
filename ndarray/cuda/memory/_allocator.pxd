cimport cython


@cython.final
cdef class Block:
    cdef public object pointer, sentinel, parent
