cimport cython

from ndarray._autodiff.windows cimport array_over, point
from ndarray._core.array cimport Fields
from ndarray._ir.instructions cimport Instruction, Storage


@cython.final
cdef class Version:
    cdef public object capture, recipe
    cdef dict kept
    cdef public tuple inputs
    cdef public long long depth

    cpdef find(self, key)
    cpdef add(self, key, array)


@cython.final
cdef class Recomputed:
    cdef object __weakref__, _array, _backend
    cdef readonly object recipe
    cdef readonly list inputs
    cdef readonly long long cost


@cython.final
cdef class Saver:
    cdef list _steps
    cdef readonly list kept
    cdef readonly dict recomputed

    cpdef keep(self, Fields array, key=*)

    cdef _shared(self, Storage storage, window, key)
    cpdef keep_whole(self, Storage storage)
    cpdef save(self, Storage storage, window, bint may_recompute)

    @cython.locals(cost=cython.longlong)
    cdef _held(self, Version version, backend, long long budget)


cpdef Version version_of(Storage storage)

@cython.locals(position=Py_ssize_t, depth=cython.longlong, version=Version, inputs=list)
cpdef note_recipe(Instruction instruction, recipe)
