from ndarray._base cimport intrinsics

cdef object _last_outside

cpdef callers_frame()
cpdef tuple callers_origin()
