cimport cython

from ndarray._fusion.plan cimport Plan, PlannedStage
from ndarray._ir.instructions cimport Instruction, Storage, new_instruction


@cython.final
cdef class Batch:
    cdef readonly list instructions, storages, scalars, dead, done
    cdef readonly tuple key

    @cython.locals(instruction=Instruction, storage=Storage, position=Py_ssize_t, offset=cython.longlong)
    cdef _number(self, list pending, Py_ssize_t length)

    cdef inline bint _has(self, Storage storage) except -1

    @cython.locals(instruction=Instruction, storage=Storage, place=Py_ssize_t, position=Py_ssize_t)
    cpdef list numbered(self)

    cdef start(self, Plan plan)

    @cython.locals(stage=PlannedStage)
    cdef run(self, Plan plan, bint may_donate, watch)

    @cython.locals(stage=PlannedStage, storage=Storage)
    cdef run_queued(self, Plan plan, launch)

    @cython.locals(old=Storage, fresh=Storage)
    cdef _donate(self, PlannedStage stage)

    @cython.locals(storage=Storage, number=Py_ssize_t)
    cdef _free(self, slots)

    @cython.locals(stage=PlannedStage)
    cdef list unfinished(self, Plan plan)
