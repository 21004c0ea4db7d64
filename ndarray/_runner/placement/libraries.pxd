cimport cython

from ndarray._base cimport intrinsics
from ndarray._base.callers cimport callers_frame
from ndarray._runner.placement.calls cimport run
from ndarray._runner.placement.functions cimport Function
from ndarray._runner.placement.memory cimport View, lend

cdef object _OURS, _SCIPY, _PARTIAL, _FUNCTION, _METHOD, _BUILT_IN, _NDARRAY, _attribute_of_class
cdef set _SLOTS
cdef dict _callers
cdef bint _is_installed

cdef _globals_of(function)

@cython.locals(known=tuple)
cdef _caller_for(names)

cpdef for_caller(result)
