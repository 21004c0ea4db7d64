cimport cython

from ndarray._ir.instructions cimport Instruction, Storage


cdef class Listener:
    cdef public object key

    cpdef hear(self, Instruction instruction)
    cpdef finish(self, Instruction instruction, heard)
    cpdef bint follows(self, Storage storage) except -1


@cython.locals(listener=Listener, present=list, heard=list, number=Py_ssize_t)
cpdef announce(Instruction instruction, submit)

@cython.locals(each=Listener)
cpdef bint is_followed(Storage storage) except -1
