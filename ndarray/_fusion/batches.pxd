cimport cython

from ndarray._base cimport intrinsics
from ndarray._fusion.stages cimport Plan, PlannedStage
from ndarray._ir.instructions cimport Instruction, Storage, new_instruction
from ndarray._ir.signature cimport ShapedSignature

cdef long long MAX_QUEUED_BYTES, SEARCHED, LARGE_BYTES
cdef object _numbers


cdef Py_ssize_t _put(bytearray key, Py_ssize_t end, long long word) except -1


@cython.final
cdef class Batch:
    cdef readonly list instructions, storages, scalars, done, takers
    cdef readonly bytearray key
    cdef readonly long long number, digest
    cdef list firsts
    cdef dict frames
    cdef bint is_started

    @cython.locals(instruction=Instruction, storage=Storage, position=Py_ssize_t, key=bytearray)
    cdef _mark_temporaries(self, list pending, Py_ssize_t length, Py_ssize_t end)

    @cython.locals(
        instruction=Instruction, shaped=ShapedSignature, storage=Storage, position=Py_ssize_t,
        offset=cython.longlong, is_mostly=bint, is_movable=bint, key=bytearray, storages=list,
        number=cython.longlong, end=Py_ssize_t, has_gradient=bint,
    )
    cdef Py_ssize_t _number(self, bint may_move) except -1

    @cython.locals(instruction=Instruction, scalars=tuple, first=Py_ssize_t, taken=Py_ssize_t)
    cdef Py_ssize_t _share_scalars(self, Py_ssize_t end) except -1

    @cython.locals(instruction=Instruction, storage=Storage, place=Py_ssize_t, position=Py_ssize_t)
    cpdef draft(self)

    @cython.locals(instruction=Instruction, storage=Storage, position=Py_ssize_t, may_fail=bint)
    cpdef list live(self)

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

    @cython.locals(stage=PlannedStage, storage=Storage, number=Py_ssize_t, held=cython.longlong)
    cdef run_queued(self, Plan plan, launch)

    @cython.locals(old=Storage, fresh=Storage)
    cdef _donate(self, PlannedStage stage, Py_ssize_t number)

    @cython.locals(old=Storage, fresh=Storage, place=Py_ssize_t, taken=cython.longlong)
    cdef Py_ssize_t _reuse(self, PlannedStage stage, Py_ssize_t number, list idle) except -1

    @cython.locals(storage=Storage, number=Py_ssize_t)
    cdef _free(self, slots)

    @cython.locals(stage=PlannedStage, storage=Storage)
    cdef list unfinished(self, Plan plan)
