cimport cython

from ndarray._base.layout cimport Layout
from ndarray._core.array cimport Fields, new_array
from ndarray._core.inference cimport copy_signature
from ndarray._ir.instructions cimport Storage
from ndarray._ir.signature cimport ShapedSignature

cdef object NDArray, _find_known, _find_clash
cdef frozenset _SCALARS
cdef int READ_ONLY, SCALAR


@cython.locals(array=Fields, shaped=ShapedSignature)
cpdef unary(operation, x, out=*)

@cython.locals(array=Fields, second=Fields, result=Fields, shaped=ShapedSignature)
cpdef binary(operation, x, y, out=*)

@cython.locals(layout=Layout)
cdef Fields _result(ShapedSignature shaped, Fields like)

@cython.locals(result=Fields)
cdef _computed(ShapedSignature shaped, Fields array, tuple scalars)

@cython.locals(array=Fields, storages=tuple, offsets=tuple)
cpdef submit(ShapedSignature shaped, Fields out, offset, arrays, tuple scalars=*)

@cython.locals(array=Fields, position=Py_ssize_t)
cdef _write(ShapedSignature shaped, Fields out, offset, list arrays, tuple scalars)

@cython.locals(result=Fields)
cpdef snapshot(Fields array, Layout layout, offset)

@cython.locals(source=Fields, shaped=ShapedSignature)
cpdef assign(Fields array, Layout layout, offset, bint is_element, value, bint fresh=*)
