cimport cython

from ndarray._fusion.batches cimport Batch
from ndarray._ir.instructions cimport Instruction, Storage
from ndarray._ir.signature cimport ShapedSignature

cdef long long OPCODES, ARGUMENT_BYTES, DIGEST_MASK


@cython.final
cdef class Kind:
    cdef readonly tuple code
    cdef tuple positions
    cdef list blanks
    cdef bytes padding
    cdef Py_ssize_t nbytes


@cython.final
cdef class Step:
    cdef Kind kind
    cdef bytes geometry
    cdef double time
    cdef Py_ssize_t nbytes

    @cython.locals(kind=Kind)
    cdef bint fit(self, ShapedSignature shaped) except -1


@cython.locals(
    instruction=Instruction, storage=Storage, seen=set, position=Py_ssize_t, size=cython.longlong,
    digest=cython.longlong, offset=cython.longlong,
)
cdef bint _keeps_changing(list instructions) except -1

@cython.locals(
    instruction=Instruction, shaped=ShapedSignature, step=Step, time=double, most=double,
    scratch=Py_ssize_t,
)
cdef bint _is_small(list instructions) except -1


@cython.final
cdef class Interpreter:
    cdef object _launcher
    cdef list _known
    cdef long long[::1] _words

    @cython.locals(
        instruction=Instruction, step=Step, number=Py_ssize_t, filled=Py_ssize_t, places=list
    )
    cpdef list split(self, Batch batch)

    @cython.locals(
        instruction=Instruction, storage=Storage, step=Step, numbers=dict, number=Py_ssize_t,
        position=Py_ssize_t, word=Py_ssize_t, offset=cython.longlong,
    )
    cpdef run(self, Batch batch, list instructions)

    @cython.locals(
        instruction=Instruction, storage=Storage, slot=Py_ssize_t, end=Py_ssize_t, limit=Py_ssize_t,
        start=cython.longlong,
    )
    cdef _place(self, Batch batch, list instructions)
