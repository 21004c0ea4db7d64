cimport cython


@cython.final
cdef class Target:
    cdef readonly object variable, written
    cdef readonly bint is_first, hides


@cython.final
cdef class Step:
    cdef readonly tuple targets, before, after
    cdef readonly bint depends, has_links
    cdef readonly object origin, recipe
    cdef object _shaped
    cdef tuple _links, _scalars, _offsets, _sources
