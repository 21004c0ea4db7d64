cimport cython

from ndarray._backends.cuda.launches cimport Single


@cython.final
cdef class KernelGraph:
    cdef object _launcher, _handles, _patch, _launch, _executable
    cdef list _nodes, _parameters, _arguments, _singles

    @cython.locals(single=Single, argument=bytes, number=Py_ssize_t)
    cdef launch(self, list queue, list done)

    cdef _update(self, Py_ssize_t number, Single single, bytes argument)


@cython.final
cdef class Replays:
    cdef readonly object _launcher, _graphs, _sightings

    @cython.locals(single=Single, graph=KernelGraph)
    cpdef launch(self, list queue, list done)

    @cython.locals(single=Single)
    cdef KernelGraph _graph_for(self, list queue)
