cimport cython

from ndarray._autodiff.windows cimport Variable
from ndarray._base.layout cimport Layout
from ndarray._ir.signature cimport ShapedSignature


@cython.final
cdef class Output:
    cdef readonly object name, dtype
    cdef readonly Layout layout
    cdef readonly dict rules
    cdef readonly long long position, whole_bytes


@cython.final
cdef class StepSignature:
    cdef readonly ShapedSignature shaped
    cdef readonly list outputs, before, after
    cdef readonly bint accumulates, lacks_rule


@cython.final
cdef class Target:
    cdef readonly Variable variable
    cdef readonly bint is_first, hides


@cython.final
cdef class Step:
    cdef readonly StepSignature signature
    cdef readonly tuple scalars, offsets
    cdef readonly list variables, targets
    cdef readonly dict saved
    cdef object _origin
