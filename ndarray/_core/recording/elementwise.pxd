cimport cython

from ndarray._base.layout cimport Layout
from ndarray._base.table cimport Table
from ndarray._core.array cimport Fields, new_array
from ndarray._core.recording.inference cimport copy_signature, elementwise_signature
from ndarray._core.transfers cimport common_backend
from ndarray._ir.instructions cimport Instruction, Storage, new_instruction
from ndarray._ir.signature cimport ShapedSignature

cdef object NDArray, Fault, WHERE, _find_clash
cdef dict _SCALARS
cdef int READ_ONLY, SCALAR
cdef Table _results, _updates, _assignments


@cython.locals(array=Fields, layout=Layout, shaped=ShapedSignature, number=cython.longlong)
cpdef unary(operation, x, out=*)

@cython.locals(
    array=Fields, second=Fields, shaped=ShapedSignature, table=Table, is_apart=bint,
    left=cython.longlong, right=cython.longlong, number=cython.longlong,
)
cpdef binary(operation, x, y, out=*)

@cython.locals(array=Fields)
cdef long long _number(operand) except? -99

@cython.locals(layout=Layout, result=Fields, instruction=Instruction)
cpdef computed(ShapedSignature shaped, Fields first, Fields second, tuple scalars)

@cython.locals(shaped=ShapedSignature, layout=Layout, parts=list, arrays=list, values=list)
cpdef apply(operation, operands, out=*, options=*)

@cython.locals(array=Fields, instruction=Instruction)
cpdef submit(ShapedSignature shaped, Fields out, long long offset, arrays, tuple scalars=*)

@cython.locals(array=Fields, target=Storage, position=Py_ssize_t)
cdef _write(ShapedSignature shaped, Fields out, long long offset, list arrays, tuple scalars)

@cython.locals(shaped=ShapedSignature, number=cython.longlong)
cdef ShapedSignature _copy_signature(Layout source, Layout target, bint fresh)

@cython.locals(result=Fields, storage=Storage, instruction=Instruction)
cpdef snapshot(Fields array, Layout layout, long long offset)

@cython.locals(source=Fields, shaped=ShapedSignature)
cpdef assign(Fields array, Layout layout, long long offset, bint is_element, value, bint fresh=*)
