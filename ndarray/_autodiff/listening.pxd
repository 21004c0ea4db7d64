cimport cython

from ndarray._ir.instructions cimport Instruction, Storage
from ndarray._ir.listeners cimport Listener, announce

cdef dict unmade


@cython.final
cdef class _Tap:
    cdef readonly object unheard
    cdef dict _observers

    @cython.locals(position=Py_ssize_t)
    cpdef _pass_on(self, Instruction instruction)


@cython.locals(notes=tuple, other=Listener)
cpdef note(Storage storage, Listener listener, value)

@cython.locals(notes=tuple, place=Py_ssize_t)
cpdef noted(Storage storage, Listener listener)
