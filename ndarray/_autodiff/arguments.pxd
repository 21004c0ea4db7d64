cimport cython

from ndarray._autodiff.saved cimport Saver, note_recipe, version_of
from ndarray._autodiff.windows cimport point
from ndarray._core.array cimport Fields, new_array
from ndarray._ir.instructions cimport Instruction, Storage, new_instruction
from ndarray._ir.listeners cimport announce


@cython.final
cdef class Copies:
    cdef Saver _saver
    cdef list _held, _storages

    @cython.locals(copy=Fields, instruction=Instruction, source=Storage, storage=Storage)
    cpdef of(self, array)


cdef Storage _holder(Storage storage)

@cython.locals(position=Py_ssize_t, found=Instruction)
cpdef Instruction redirected(Instruction instruction)
