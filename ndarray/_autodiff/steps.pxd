cimport cython

from ndarray._autodiff.listening cimport noted
from ndarray._ir.instructions cimport Instruction, Storage
from ndarray._ir.listeners cimport Listener


@cython.final
cdef class Target:
    cdef readonly object variable, written
    cdef readonly bint is_first, hides


@cython.final
cdef class Step:
    cdef readonly tuple targets, before, after
    cdef readonly bint depends, has_links
    cdef readonly object origin, recipe
    cdef object _backend, _shaped
    cdef bint _is_plain
    cdef long long _nbytes
    cdef tuple _links, _scalars, _offsets, _sources

    @cython.locals(offset=cython.longlong, output=Storage, position=Py_ssize_t)
    cpdef bint is_for(self, Instruction instruction, Listener history) except -1
