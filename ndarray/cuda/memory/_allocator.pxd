from ndarray._base.buffer cimport Buffer

cdef object new_sentinel
