cimport cython

from ndarray._runner.placement.memory cimport Memory, View

cdef double MOVE, MOVED_BYTE, COMPILE, BEST_TREND, WORST_TREND


@cython.final
cdef class Account:
    cdef public double savings, trend, small, on_device
    cdef public long long kernels
    cdef public bint is_in_use, is_off, has_gpu
    cdef public dict tally
    cdef public object opening, watcher, when_off, when_used

    @cython.locals(host_time=double)
    cdef note(self, reason, double gain)

    cdef earn(self, double gain)

    @cython.locals(kernels=cython.longlong)
    cdef closed_because(self)


cdef Account _account

cdef double _between(double value, double low, double high) noexcept
cpdef double gain_of(double work) noexcept

@cython.locals(view=View, memory=Memory, lean=double, cost=double)
cpdef stays_because(list views, double gain)

cpdef charge_move(View view)

@cython.locals(view=View)
cpdef double balance_of(list views, double gain) except? -1
