cimport cython


@cython.final
cdef class PlannedStage:
    cdef readonly object kernel, executable
    cdef readonly tuple last_used
    cdef readonly list donations, givers, written


@cython.final
cdef class Plan:
    cdef readonly list stages, instructions, constants, handoffs, stored
    cdef public bytearray key
    cdef readonly Py_ssize_t dropped
    cdef readonly dict spares
    cdef readonly tuple unused
