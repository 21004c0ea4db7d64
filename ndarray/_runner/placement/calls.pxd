cimport cython

from ndarray._base cimport intrinsics
from ndarray._runner.placement.functions cimport Call, Function, scanned
from ndarray._runner.placement.memory cimport (
    View, device_view, from_device, from_numpy, host_view, is_basic, is_host_vector, lend, shape_of,
    size_of,
)
from ndarray._runner.placement.policy cimport (
    Account, inherit, charge_move, charge_reads, charge_work, gain_of, gain_of_read,
    has_settled_home, stays_because,
)
from ndarray._runner.placement.work cimport spread

cdef Account _account
cdef object _NDARRAY, _GENERIC, _NOT_TAKEN, _acquire, _release
cdef frozenset _INERT
cdef dict _NO_OPTIONS
cdef double _CACHED, _FREE, _READS

cdef double _gain(Function function, double largest, tuple args, dict options) except? -1
cdef double _gain_of(Function function, double count, tuple args) except? -1

@cython.locals(call=Call)
cpdef run(Function function, tuple args, dict options)

@cython.locals(
    view=View, first=View, given=list, largest=double, gain=double, are_alike=cython.bint,
)
cdef _simply_on_host(Function function, tuple args, dict options)

@cython.locals(call=Call, position=Py_ssize_t)
cdef _result_on_host(Function function, tuple args, dict options, list given, View first)

@cython.locals(
    call=Call, view=View, given=list, views=list, largest=double, gain=double,
    downloads=cython.longlong, are_alike=cython.bint, may_write=cython.bint,
)
cdef _simply_on_device(Function function, tuple args, dict options)

@cython.locals(view=View, gain=double, downloads=cython.longlong)
cdef _placed(Call call, tuple args, dict options)

cdef _at_home(Call call, tuple args, dict options)
cdef _accounted(result, list views, double gain)
cdef bint _is_plain(value) except -1
cdef bint _are_plain(dict options) except -1
cdef _called(function, list given, dict options)
cdef _watched(Call call, tuple args, dict options)
cdef _refusal(Call call, tuple args, dict options)
