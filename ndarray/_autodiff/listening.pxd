cimport cython

from ndarray._ir.instructions cimport Instruction, Storage
from ndarray._ir.listeners cimport announce

cdef dict unmade


@cython.final
cdef class _Tap:
    cdef readonly object unheard
    cdef dict _observers

    @cython.locals(position=Py_ssize_t)
    cpdef _pass_on(self, Instruction instruction)


cpdef note(Storage storage, listener, value)
cpdef noted(Storage storage, listener)
