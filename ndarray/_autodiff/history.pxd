cimport cython

from ndarray._autodiff.listening cimport note, noted
from ndarray._autodiff.saved cimport Saver, note_recipe, version_of
from ndarray._autodiff.steps cimport Step
from ndarray._base.callers cimport callers_origin
from ndarray._ir.instructions cimport Instruction

cdef object _find


@cython.locals(position=Py_ssize_t)
cdef list _sources(history, Instruction instruction)

@cython.locals(position=Py_ssize_t, parts=list, step=Step)
cdef Step _step_of(latest, Instruction instruction, list sources)

@cython.locals(step=Step)
cdef _begin(history, Instruction instruction, list sources)

cpdef _finish(history, Instruction instruction, Step step, saved, before)
cdef dict _saved(Saver saver, Instruction instruction, needs)
