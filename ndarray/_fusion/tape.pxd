cimport cython

from ndarray._base cimport intrinsics
from ndarray._fusion.batches cimport Batch
from ndarray._fusion.stages cimport Plan
from ndarray._ir.instructions cimport Instruction, Storage, new_instruction
from ndarray._ir.signature cimport ShapedSignature

cdef set ever_set
cdef object settings
cdef Py_ssize_t RECENT


@cython.final
cdef class Tape:
    cdef readonly list pending
    cdef public list watchers
    cdef readonly dict observers
    cdef public object lock, locate, _executor, _plans, _lone_executables, _uploaded_bytes
    cdef object _cuts
    cdef public bint has_streams, _is_running
    cdef public Py_ssize_t capacity, flushed, dropped
    cdef Py_ssize_t _left, _failed

    @cython.locals(storage=Storage, position=Py_ssize_t)
    cpdef record(self, Instruction instruction)

    @cython.locals(position=Py_ssize_t)
    cdef _take(self, Instruction instruction)

    @cython.locals(instruction=Instruction, source=Storage, number=Py_ssize_t, last=Py_ssize_t)
    cpdef source_of(self, Storage wanted)

    cdef bint _annotate(self, Instruction instruction) except -1

    @cython.locals(instruction=Instruction, storage=Storage, position=Py_ssize_t)
    cdef bint _run_alone(self) except -1

    @cython.locals(instruction=Instruction, digest=cython.longlong)
    cdef _cut(self)

    @cython.locals(instruction=Instruction)
    cpdef bint deliver(self, Storage wanted, Storage mailbox) except -1

    cdef _run(self, Py_ssize_t length)

    cdef _refuse_in_flush(self)

    @cython.locals(batch=Batch, plan=Plan)
    cdef _run_together(self, Py_ssize_t length, bint may_donate)
