cimport cython

from ndarray._base.layout cimport extent
from ndarray._ir.signature cimport ShapedSignature


@cython.final
cdef class PlannedStage:
    cdef readonly object kernel, executable
    cdef readonly tuple last_used
    cdef readonly list donations


@cython.final
cdef class Plan:
    cdef readonly list stages
    cdef readonly object spares, instructions
    cdef readonly tuple unused
