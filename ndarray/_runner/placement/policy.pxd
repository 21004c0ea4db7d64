cimport cython

from ndarray._runner.placement.memory cimport Memory, View

cdef object SMALL, TOO_LITTLE, NOT_WORTH_MOVING
cdef int _EITHER, _HOST, _DEVICE
cdef double BEFORE_OPENING, BEFORE_USE, DEVICE_CALL, READ
cdef double MOVE, MOVED_BYTE, MAX_INERTIA, COMPILE, ALONGSIDE, BEST_TREND, WORST_TREND


@cython.final
cdef class Account:
    cdef public double savings, advance, trend, small, waiting, on_device, host_call
    cdef public long long kernels
    cdef public bint is_in_use, is_off, has_gpu, may_trap
    cdef public dict tally
    cdef public object opening, watcher, when_off, when_used

    @cython.locals(host_time=double)
    cdef note(self, reason, double gain)

    @cython.locals(limit=double)
    cdef bint is_at_home(self, double gain) except -1

    cdef earn(self, double gain)

    @cython.locals(kernels=cython.longlong, savings=double)
    cdef bint is_open(self, double gain) except -1


cdef Account _account

cdef double _between(double value, double low, double high) noexcept
cpdef double gain_of(double work) noexcept

cdef double _cost_of_move(Memory memory) except -1
cdef double _resistance(Memory memory) except -1

@cython.locals(view=View, memory=Memory, previous=Memory, earned=double, limit=double)
cpdef stays_because(list views, double gain, int side=*)

@cython.locals(view=View, memory=Memory, previous=Memory, lean=double, limit=double)
cdef _reason_to_stay(list views, double gain, bint are_lent)

cpdef bint has_settled_home(View view) except -1

cpdef double gain_of_read(double count) noexcept
cpdef charge_reads(long long count)

@cython.locals(view=View)
cpdef charge_work(list views, double gain, long long reads)
cpdef charge_move(View view, reason)

@cython.locals(view=View, memory=Memory, total=double)
cpdef inherit(result, list views, double gain)
