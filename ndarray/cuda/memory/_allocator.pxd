cimport cython


@cython.final
@cython.no_gc
@cython.freelist(256)
cdef class Block:
    cdef public object pointer, sentinel, parent
