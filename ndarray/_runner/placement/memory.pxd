cimport cython

from ndarray._base cimport intrinsics
from ndarray._base.layout cimport Layout, layout_of
from ndarray._core.array cimport Fields, view_of
from ndarray._core.indexing cimport Selected, select
from ndarray._ir.instructions cimport Token

cdef object _NDARRAY, _INTEGER, _FLOAT, _kind, _get_item, _set_item
cdef frozenset _DTYPES, _SCALARS
cdef Py_ssize_t _FEW


@cython.final
cdef class Memory:
    cdef public object host, token
    cdef public Fields device
    cdef public bint on_host, on_device, is_fixed, is_held
    cdef public double balance, inertia
    cdef double known_bytes

    cpdef bint is_pinned(self)

    @cython.locals(array=Fields)
    cdef double nbytes(self) except -1

    cpdef bint move_to_device(self, bint is_written=*) except -1
    cpdef move_to_host(self)
    cpdef bint hold(self) except -1
    cpdef leave_device(self)


cdef class View:
    cdef object __weakref__
    cdef public Memory _memory
    cdef public View _base
    cdef public Fields _device
    cdef public object _host, _token
    cdef public bint _is_record


@cython.locals(memory=Memory)
cdef Memory _new_memory(host, device)

@cython.locals(view=View)
cdef View _new_view(Memory memory, host, device, View parent)

cpdef bint is_basic(key) except -1
cdef bint _is_basic_item(item) except -1

@cython.locals(source=View)
cdef bint _assigned(View view, key, value) except -1

@cython.locals(array=Fields, found=Selected)
cdef _sliced_on_device(View view, key)

cpdef either_view(View view)

@cython.locals(view=View)
cpdef bint is_host_vector(value) except -1

@cython.locals(array=Fields)
cpdef tuple shape_of(View view)

@cython.locals(array=Fields)
cpdef tuple strides_of(View view)

@cython.locals(array=Fields)
cpdef double size_of(View view) except -1

@cython.locals(memory=Memory)
cpdef host_view(View view)

cpdef lend(View view)

@cython.locals(whole=Fields, array=Fields)
cpdef Fields device_view(View view)

cpdef View from_numpy(values, View parent)

@cython.locals(view=View)
cpdef from_host(values, list known)

@cython.locals(view=View, parent=View)
cdef View _adopted(values, list known)

@cython.locals(view=View, parent=View, whole=Fields)
cpdef from_device(Fields array, list known)
