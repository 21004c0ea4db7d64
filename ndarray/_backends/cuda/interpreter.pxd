cimport cython

from ndarray._base.buffer cimport Buffer
from ndarray._base cimport intrinsics
from ndarray._fusion.batches cimport Batch
from ndarray._ir.instructions cimport Instruction, Storage
from ndarray._ir.signature cimport ShapedSignature

cdef long long OPCODES, ARGUMENT_BYTES, MAX_SCRATCH_BYTES, USUAL_PLACES, CHANGING_SHARE


@cython.final
cdef class Kind:
    cdef readonly tuple code
    cdef tuple positions
    cdef list starts
    cdef Py_ssize_t nbytes, geometry_start


@cython.final
cdef class Step:
    cdef Kind kind
    cdef bytes geometry
    cdef double time
    cdef Py_ssize_t nbytes

    @cython.locals(kind=Kind)
    cdef bint fit(self, ShapedSignature shaped) except -1


@cython.locals(
    instruction=Instruction, seen=set, position=Py_ssize_t, size=cython.longlong,
    digest=cython.longlong, offset=cython.longlong, changes=Py_ssize_t, before=Py_ssize_t,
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

    @cython.locals(
        instruction=Instruction, step=Step, number=Py_ssize_t, filled=Py_ssize_t, starts=list
    )
    cpdef list split(self, Batch batch)

    @cython.locals(
        instruction=Instruction, step=Step, kind=Kind, scratch=Buffer, numbers=dict,
        script=bytearray, number=Py_ssize_t, position=Py_ssize_t, place=Py_ssize_t,
        start=Py_ssize_t, within=Py_ssize_t, address=cython.longlong,
    )
    cpdef run(self, Batch batch, list instructions)


@cython.locals(storage=Storage, end=cython.longlong, fits=bint)
cdef long long _share_scratch(Batch batch) except -1

cdef long long _address(Storage storage, Buffer scratch) except? -1
