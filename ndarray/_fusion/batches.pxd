cimport cython

from ndarray._fusion.plan cimport Plan, PlannedStage
from ndarray._ir.instructions cimport Instruction, Storage, new_instruction


@cython.final
cdef class Batch:
    cdef readonly list instructions, storages, scalars, dead, done
    cdef readonly tuple key
    cdef dict frames
    cdef bint is_started

    @cython.locals(instruction=Instruction, storage=Storage, position=Py_ssize_t, offset=cython.longlong)
    cdef _number(self, list pending, Py_ssize_t length, bint may_move)

    cdef inline bint _has(self, Storage storage) except -1

    @cython.locals(instruction=Instruction, storage=Storage, place=Py_ssize_t, position=Py_ssize_t)
    cpdef draft(self)

    cdef start(self, Plan plan)

    @cython.locals(like=Storage, made=Storage)
    cdef Storage _made(self, spare)

    @cython.locals(storage=Storage)
    cdef _disinherit(self, Plan plan)

    cdef finish(self, Plan plan)

    @cython.locals(taker=Storage, giver=Storage)
    cdef _hand_on(self, handoff)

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
