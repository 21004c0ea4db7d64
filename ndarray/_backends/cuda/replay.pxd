cimport cython

from ndarray._backends.cuda.launches cimport Single
from ndarray._base cimport intrinsics


@cython.final
cdef class KernelGraph:
    cdef object _launcher, _handles, _patch, _executable
    cdef list _places, _parameters, _arguments, _nodes

    @cython.locals(argument=bytes, number=Py_ssize_t, launches=Py_ssize_t)
    cdef bint launch(self, list queue, list done) except -1

    @cython.locals(argument=bytes, number=Py_ssize_t)
    cdef bint is_set_for(self, list queue) except -1

    cdef _update(self, Py_ssize_t number, Single single, bytes argument)

    cdef bint _replace(self, Py_ssize_t number, recording) except -1


@cython.final
cdef class Replays:
    cdef readonly object _launcher, _by_kinds, _by_arguments, _sightings

    @cython.locals(graph=KernelGraph)
    cpdef launch(self, list queue, list done)

    @cython.locals(graph=KernelGraph)
    cdef KernelGraph _graph_for(self, list queue, stream)

    cdef KernelGraph _cached(self, graphs, tuple key, list queue, times)
