cimport cython

from ndarray._base cimport intrinsics
from ndarray._runner.placement.memory cimport (
    Memory, View, device_view, from_device, from_host, lend, size_of,
)
from ndarray._runner.placement.policy cimport Account, charge_move, inherit

cdef Account _account
cdef object _NDARRAY, _run
cdef frozenset _INERT
cdef double _FREE
cdef int _DEPTH, _LONG


cdef class Function:
    cdef readonly object label, host, device, count
    cdef readonly dict methods
    cdef public object unplaced
    cdef public bint may_write
    cdef public Py_ssize_t inputs
    cdef readonly double weight
    cdef readonly bint is_elementwise, is_product, writes_first


@cython.final
cdef class Call:
    cdef Function function
    cdef list views, lent, containers
    cdef object reason
    cdef double gain, largest
    cdef bint has_ours, has_plain, is_foreign, touches_device

    @cython.locals(view=View)
    cdef scan(self, value, int depth)

    @cython.locals(items=list, is_changed=cython.bint)
    cdef mapped(self, value, leaf, int depth)

    @cython.locals(view=View)
    cpdef from_host(self, result)

    cpdef from_device(self, result)

    cdef each_of(self, result, leaf)

    @cython.locals(function=Function)
    cdef on_host(self, tuple args, dict options)

    @cython.locals(function=Function, view=View, memory=Memory, watched=list, pinned=list)
    cdef on_device(self, tuple args, dict options)


@cython.locals(call=Call)
cpdef Call scanned(Function function, tuple args, dict options)

cdef bint _may_hold_arrays(container, int depth) except -1

@cython.locals(view=View)
cdef _leave_device(list views, bint is_written)
