cimport cython

from ndarray._base.layout cimport Layout
from ndarray._ir.signature cimport ShapedSignature

cdef object getrefcount
cdef Py_ssize_t _UNSHARED


@cython.final
cdef class Token:
    cdef readonly Layout layout


@cython.final
cdef class Storage:
    cdef public object backend, buffer, empty_in, origin, uses, memo
    cdef readonly Token token
    cdef public list leases, suspects, watchers
    cdef public long long nbytes, writes, slot, shift
    cdef object _pinned

    cdef _start(self, backend, long long nbytes, Layout layout)
    cdef Py_ssize_t _references(self)
    cpdef bint is_dead(self)
    cpdef recall(self, question)
    cpdef remember(self, question, answer, writes)
    cpdef warn_watchers(self)
    cpdef bint is_movable(self)
    cpdef allocate(self)
    cpdef distance_to(self, Storage other)


@cython.final
cdef class Instruction:
    cdef readonly ShapedSignature shaped
    cdef readonly tuple storages, offsets, scalars, origin
    cdef public object stream


@cython.locals(storage=Storage)
cpdef Storage new_storage(backend, Layout layout)

@cython.locals(instruction=Instruction)
cpdef Instruction new_instruction(
    ShapedSignature shaped, tuple storages, tuple offsets, tuple scalars, tuple origin
)
