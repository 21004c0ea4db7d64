cdef class Buffer:
    cdef public long long pointer
    cdef public object owner, sentinel
