cimport cython

from ndarray._autodiff.listening cimport note, noted
from ndarray._autodiff.saved cimport Saver, note_recipe, version_of
from ndarray._autodiff.steps cimport Step
from ndarray._base.callers cimport callers_origin
from ndarray._ir.instructions cimport Instruction, Storage
from ndarray._ir.listeners cimport Listener

cdef object _find, _find_likely


@cython.final
cdef class Pause:
    cdef dict _pauses
    cdef Pause _outer
    cdef str forbidden_to
    cdef list written


cdef class History(Listener):
    cdef readonly list steps
    cdef readonly Saver saver
    cdef readonly object thread, latest
    cdef dict _paused

    @cython.locals(n=Py_ssize_t, position=Py_ssize_t, sources=list, step=Step, pause=Pause)
    cpdef hear(self, Instruction instruction)

    @cython.locals(position=Py_ssize_t, step=Step)
    cpdef finish(self, Instruction instruction, heard)

    @cython.locals(pause=Pause)
    cpdef bint follows(self, Storage storage) except -1


@cython.locals(position=Py_ssize_t, parts=list, step=Step)
cdef Step _step_of(latest, Instruction instruction, list sources)

cdef dict _saved(Saver saver, Instruction instruction, needs)
