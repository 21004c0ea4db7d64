cimport cython

from ndarray._base.callers cimport callers_origin
from ndarray._fusion.batches cimport Batch
from ndarray._fusion.plan cimport Plan
from ndarray._ir.instructions cimport Instruction, Storage, new_instruction
from ndarray._ir.signature cimport ShapedSignature

cdef set ever_set
cdef object settings


@cython.final
cdef class Tape:
    cdef readonly list pending
    cdef public list watchers
    cdef readonly dict observers
    cdef public object lock, locate, _executor, _plans, _lone_executables, _uploaded_bytes
    cdef public bint has_streams, _is_running
    cdef Py_ssize_t _left, _failed

    @cython.locals(instruction=Instruction, storage=Storage, position=Py_ssize_t)
    cpdef record(self, ShapedSignature shaped, tuple storages, tuple offsets, tuple scalars)

    @cython.locals(storage=Storage)
    cdef _take(self, Instruction instruction)

    @cython.locals(instruction=Instruction, source=Storage, number=Py_ssize_t)
    cpdef source_of(self, Storage wanted)

    cdef bint _annotate(self, Instruction instruction) except -1

    @cython.locals(instruction=Instruction, storage=Storage)
    cdef bint _run_alone(self) except -1

    @cython.locals(instruction=Instruction)
    cdef _cut(self)

    cdef _refuse_in_flush(self)

    @cython.locals(batch=Batch, plan=Plan)
    cdef _run_together(self, Py_ssize_t length, bint may_donate)
