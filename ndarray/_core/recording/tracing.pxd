cimport cython

from ndarray._core.array cimport Fields, new_array, view_of
from ndarray._ir.instructions cimport Instruction, new_instruction
from ndarray._ir.listeners cimport is_followed
from ndarray._ir.signature cimport ShapedSignature

cdef object NDArray, _find_trace
cdef set ever_set
cdef Py_ssize_t MAX_LENGTH, CONSTANT


@cython.final
cdef class Template:
    cdef public list numbers
    cdef ShapedSignature _shaped
    cdef tuple _offsets, _scalars, _fault
    cdef object _options

    @cython.locals(array=Fields, instruction=Instruction, position=Py_ssize_t, start=cython.longlong)
    cpdef submit(self, backend, list arrays)


@cython.final
cdef class Trace:
    cdef list _made, _steps
    cdef tuple _result

    @cython.locals(array=Fields, step=Template, flags=int)
    cdef repeat(self, list arrays)


@cython.locals(array=Fields, trace=Trace, is_usual=bint)
cdef _call(function, tuple args, dict options)

cdef bint _describe(value, list parts, list arrays) except -1

@cython.locals(other=Fields)
cdef bint _describe_array(Fields array, list parts, list arrays) except -1
