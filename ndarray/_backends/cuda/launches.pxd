cimport cython

from ndarray._ir.instructions cimport Storage


@cython.final
cdef class Single:
    cdef readonly object compiled
    cdef readonly tuple geometry
    cdef object _argument, _launcher, _pack, _partial_bytes

    cpdef tuple bind(self, list values, scalars, tuple numbers)

    cpdef launch(self, bytes argument, list done)


@cython.final
cdef class KernelExecutable:
    cdef readonly object launch
    cdef object _kernel
    cdef Single _single
    cdef list _slots, _offsets, _distinct, _given
    cdef tuple _scalars, _bound

    @cython.locals(storage=Storage, number=Py_ssize_t, offset=cython.longlong)
    cdef list _pointers(self, list storages)

    @cython.locals(storage=Storage, may_keep=bint)
    cpdef tuple bind(self, list storages, scalars)
