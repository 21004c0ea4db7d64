cdef object _OWN_FRAMES, _getframe, _last_outside

cpdef tuple callers_origin()
