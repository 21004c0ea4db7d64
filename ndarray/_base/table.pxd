cimport cython

cdef Py_ssize_t MASK


@cython.final
cdef class Entry:
    cdef long long a, b, c
    cdef object value


@cython.final
cdef class Table:
    cdef list _entries

    @cython.locals(entry=Entry)
    cdef get(self, long long a, long long b, long long c)

    @cython.locals(entry=Entry)
    cdef keep(self, long long a, long long b, long long c, value)


cdef Py_ssize_t _place(long long a, long long b, long long c) noexcept
