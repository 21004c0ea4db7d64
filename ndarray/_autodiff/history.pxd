cimport cython

from ndarray._autodiff.listening cimport note, noted
from ndarray._autodiff.saved cimport Saver, note_recipe, version_of
from ndarray._autodiff.steps cimport Output, Step, StepSignature, Target
from ndarray._autodiff.windows cimport Variable
from ndarray._ir.instructions cimport Instruction, Storage

cdef object _find_signature


@cython.locals(position=Py_ssize_t)
cdef list _variables(history, Instruction instruction)

@cython.locals(position=Py_ssize_t, variable=Variable, signature=StepSignature, output=Output)
cdef Step _begin(history, Instruction instruction, list variables)

cpdef _finish(history, Instruction instruction, Step step)
cdef _save(Saver saver, Instruction instruction, list needs, Step step)

@cython.locals(variable=Variable, depends=bint, is_whole=bint, is_first=bint, hides=bint)
cdef Target _written(history, Instruction instruction, Output output, bint accumulates)
