cimport cython

from ndarray._base.buffer cimport Buffer
from ndarray._base cimport intrinsics
from ndarray._base.callers cimport callers_frame
from ndarray._base.layout cimport Layout
from ndarray._ir.signature cimport ShapedSignature

cdef Py_ssize_t _UNSHARED


@cython.final
cdef class Token:
    cdef readonly Layout layout


@cython.final
cdef class Storage:
    cdef public object backend, empty_in, origin, uses, memo, notes
    cdef public Buffer buffer
    cdef readonly Token token
    cdef public list leases, suspects, watchers
    cdef public long long nbytes, writes, batch, slot, shift
    cdef public bint is_temporary, is_needed
    cdef object _pinned

    cdef _start(self, backend, long long nbytes, Layout layout)
    cdef Py_ssize_t _references(self)
    cpdef bint is_dead(self)
    cpdef recall(self, question)
    cpdef remember(self, question, answer, writes)
    cpdef warn_watchers(self)
    cpdef bint is_movable(self)
    cpdef Buffer allocate(self)
    cpdef distance_to(self, Storage other)


@cython.final
cdef class Instruction:
    cdef readonly ShapedSignature shaped
    cdef readonly tuple scalars
    cdef readonly Py_ssize_t count
    cdef public object stream
    cdef Storage _first, _second, _third
    cdef long long _first_offset, _second_offset, _third_offset, _bytecode_offset
    cdef list _others
    cdef object _code

    cpdef add(self, Storage storage, long long offset)
    cpdef Storage storage(self, Py_ssize_t position)
    cpdef Py_ssize_t offset(self, Py_ssize_t position) except? -1
    cpdef note_caller(self)


@cython.locals(storage=Storage)
cpdef Storage new_storage(backend, Layout layout)

@cython.locals(instruction=Instruction)
cpdef Instruction new_instruction(
    ShapedSignature shaped, tuple scalars, Storage output, long long offset
)
