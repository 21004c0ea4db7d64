cimport cython

from ndarray._base cimport intrinsics
from ndarray._core.array cimport Fields
from ndarray._runner.placement.memory cimport (
    Memory, View, device_view, from_device, from_host, from_numpy, host_view, lend, size_of,
)
from ndarray._runner.placement.policy cimport (
    Account, balance_of, charge_move, charge_reads, gain_of, gain_of_read, stays_because,
)

cdef Account _account
cdef object _NDARRAY, _GENERIC
cdef frozenset _INERT
cdef dict _NO_OPTIONS
cdef double _FREE, _READS
cdef int _DEPTH, _LONG


@cython.final
cdef class Function:
    cdef readonly object label, host, device, count
    cdef readonly dict methods
    cdef public bint may_write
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

    @cython.locals(array=Fields)
    cpdef from_device(self, result)

    cdef each_of(self, result, leaf)

    @cython.locals(function=Function)
    cdef on_host(self, tuple args, dict options)

    @cython.locals(function=Function, view=View, memory=Memory, watched=list, pinned=list)
    cdef on_device(self, tuple args, dict options)


@cython.locals(call=Call)
cdef Call _scanned(Function function, tuple args, dict options)

cdef bint _may_hold_arrays(container, int depth) except -1

@cython.locals(view=View)
cdef _leave_device(list views, bint is_written)

cdef double _gain(Function function, double largest, tuple args, dict options) except? -1

@cython.locals(call=Call)
cpdef run(Function function, tuple args, dict options)

@cython.locals(
    call=Call, view=View, first=View, given=list, largest=double, gain=double, position=Py_ssize_t,
    are_alike=cython.bint,
)
cdef _simply(Function function, tuple args)

@cython.locals(view=View, gain=double, downloads=cython.longlong)
cdef _placed(Call call, tuple args, dict options)

@cython.locals(view=View)
cdef _at_home(Call call, tuple args, dict options)
cdef bint _is_vector(View view) except -1
cdef _watched(Call call, tuple args, dict options)
cdef _refusal(Call call, tuple args, dict options)
