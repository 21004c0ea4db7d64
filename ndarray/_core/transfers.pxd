cimport cython

from ndarray._base.layout cimport Layout
from ndarray._core.array cimport Fields
from ndarray._ir.instructions cimport Storage

cdef object NDArray


cdef _copied(Storage storage, offset, tuple shape, dtype)

@cython.locals(storage=Storage)
cdef _element(Fields array)

cpdef common_backend(operands)
