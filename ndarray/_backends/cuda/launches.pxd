cimport cython

from ndarray._base.buffer cimport Buffer
from ndarray._base cimport intrinsics
from ndarray._ir.instructions cimport Storage


@cython.final
cdef class Compiled:
    cdef readonly object context, source, function, geometry_start
    cdef readonly list starts
    cdef object _kernel


@cython.final
cdef class Single:
    cdef readonly Compiled compiled
    cdef readonly tuple geometry
    cdef readonly object kind, launches
    cdef object _argument, _launcher
    cdef long long _partial_bytes

    cdef bytearray blank(self)

    @cython.locals(partials=Buffer)
    cdef Buffer add_partials(self, bytearray argument, Py_ssize_t start)

    cpdef launch(self, bytes argument, list done)


@cython.final
cdef class KernelExecutable:
    cdef readonly object launch
    cdef object _kernel, _recordings
    cdef Single _single
    cdef list _slots, _offsets, _starts
    cdef tuple _scalars, _bound
    cdef bytearray _argument

    @cython.locals(storage=Storage, offset=cython.longlong)
    cdef Py_ssize_t _pointer(self, list storages, Py_ssize_t number) except? -1

    @cython.locals(number=Py_ssize_t, pointer=cython.longlong, argument=bytearray, bound=tuple)
    cpdef tuple bind(self, list storages, list scalars)

    @cython.locals(number=Py_ssize_t, given=bytearray)
    cdef tuple _recorded(self, list storages, list scalars)
