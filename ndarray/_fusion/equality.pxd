cimport cython

from ndarray._ir.instructions cimport Instruction, Storage


@cython.locals(one=Instruction, other=Instruction, a=Storage, b=Storage)
cpdef bint hold_same_values(list pending, Storage first, Storage second) except -1

@cython.locals(instruction=Instruction, place=Py_ssize_t, position=Py_ssize_t)
cpdef Py_ssize_t last_write(list recent, Storage storage, Py_ssize_t before) except -2
