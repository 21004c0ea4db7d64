cimport cython

from ndarray._backends.cuda.launches cimport Single
from ndarray._base cimport intrinsics


@cython.final
cdef class KernelGraph:
    cdef object _launcher, _handles, _patch, _executable
    cdef list _places, _parameters, _arguments, _nodes

    @cython.locals(argument=bytes, number=Py_ssize_t, launches=Py_ssize_t)
    cdef bint launch(self, list queue, list done) except -1

    cdef _update(self, Py_ssize_t number, Single single, bytes argument)

    cdef bint _replace(self, Py_ssize_t number, recording) except -1


@cython.final
cdef class Replays:
    cdef readonly object _launcher, _graphs, _sightings

    @cython.locals(graph=KernelGraph)
    cpdef launch(self, list queue, list done)

    cdef KernelGraph _graph_for(self, list queue)
