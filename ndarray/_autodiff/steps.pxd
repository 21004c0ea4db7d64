cimport cython


@cython.final
cdef class Target:
    cdef readonly object variable, written
    cdef readonly bint is_first, hides


@cython.final
cdef class Step:
    cdef readonly tuple links, targets, dependents, before, after
    cdef readonly object origin, recipe
    cdef object _shaped
    cdef tuple _scalars, _offsets, _sources
