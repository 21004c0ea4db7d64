cimport cython

from ndarray._base cimport intrinsics
from ndarray._base.layout cimport Layout
from ndarray._core.indexing cimport Selected, select
from ndarray._ir.instructions cimport Storage, new_storage

cdef object _ARRAY_TYPE
cdef frozenset _OPERANDS
cdef dict functions, methods


cdef class Fields:
    cdef object __weakref__
    cdef public Storage _known_storage
    cdef public Layout _known_layout
    cdef public long long _offset
    cdef public object _base, _token, _masked
    cdef public int _flags


cdef _count(Fields array)

@cython.locals(array=Fields)
cpdef Fields new_array(backend, Layout layout, int flags=*)

@cython.locals(view=Fields)
cpdef Fields view_of(Fields array, Layout layout, long long offset=*, int flags=*)

cdef _scalar(Fields array, what)

@cython.locals(found=Selected)
cdef _get_item(Fields array, key)

@cython.locals(found=Selected)
cdef _set_item(Fields array, key, value)
