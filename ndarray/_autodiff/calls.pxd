cimport cython

from ndarray._autodiff.history cimport History
from ndarray._autodiff.windows cimport alias, window_of
from ndarray._ir.instructions cimport Storage

cdef object NDArray


@cython.final
cdef class RuleStep:
    cdef readonly tuple key
    cdef readonly list saved, private
    cdef list _targets, _sources
    cdef object _backward


@cython.locals(step=RuleStep, storage=Storage, results=list, reachable=set)
cpdef add_step(History history, recorded, list sources, list key=*, written=*)

cpdef History follower(tuple args, dict options)
cdef bint _is_followed(tree, History history) except -1
cdef bint _describe(value, list key) except -1
