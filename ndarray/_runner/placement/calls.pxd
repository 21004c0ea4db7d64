cimport cython

from ndarray._core.array cimport Fields
from ndarray._runner.placement.memory cimport (
    Memory, View, device_view, fresh, from_device, from_host, host_view, lend, shape_of,
)
from ndarray._runner.placement.policy cimport (
    Account, balance_of, charge_move, gain_of, stays_because,
)

cdef Account _account
cdef object _NDARRAY, _GENERIC
cdef frozenset _SCALARS, _INERT
cdef dict _NO_OPTIONS
cdef int _DEPTH, _LONG


@cython.final
cdef class Function:
    cdef readonly object label, host, device, count
    cdef readonly dict methods
    cdef readonly double weight
    cdef readonly bint writes_first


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
cdef _leave_device(list views)

@cython.locals(count=double, length=double)
cpdef double elements(tuple shape) except -1

@cython.locals(function=Function, count=double)
cdef double _gain(Call call, tuple args, dict options) except? -1

@cython.locals(call=Call, gain=double)
cpdef run(Function function, tuple args, dict options)

@cython.locals(view=View)
cdef _placed(Call call, tuple args, dict options, double gain)

cdef _at_home(Call call, tuple args, dict options)
cdef _watched(Call call, tuple args, dict options, double gain)
cdef _refusal(Call call, tuple args, dict options)

@cython.locals(view=View)
cdef _near(value)

@cython.locals(view=View, count=double, gain=double)
cdef _operated(Function function, left, right)
