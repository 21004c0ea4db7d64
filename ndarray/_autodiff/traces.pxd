cimport cython

from ndarray._autodiff.saved cimport Recomputed
from ndarray._autodiff.steps cimport Step
from ndarray._autodiff.windows cimport array_over
from ndarray._base.layout cimport Layout
from ndarray._core.array cimport new_array
from ndarray._core.recording.tracing cimport Template
from ndarray._ir.instructions cimport Storage
from ndarray._ir.listeners cimport is_followed


@cython.final
cdef class _Key:
    cdef object _backend
    cdef bint _is_usual
    cdef dict _numbers
    cdef list _parts
    cdef readonly list arrays

    @cython.locals(storage=Storage)
    cdef _add_holder(self, holder)


@cython.locals(made=tuple, spent=tuple, template=Template, slot=Py_ssize_t)
cdef _submit_all(backend, list entries, list arrays)
