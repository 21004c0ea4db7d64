cimport cython

from ndarray._ir.instructions cimport Instruction, Storage


@cython.final
cdef class Faults:
    cdef public object _context, _limit
    cdef public list _pages, _spare, _unused, _launched, _failed, _lists
    cdef public dict _receipts

    @cython.locals(instruction=Instruction, storage=Storage, position=Py_ssize_t)
    cpdef trace(self, list instructions)


cdef _add(list suspects, list more)
cdef bint _holds(list outer, list inner)
