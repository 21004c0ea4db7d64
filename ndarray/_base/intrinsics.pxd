# The compiled forms of the functions in intrinsics.py, which is itself never compiled.
from libc.string cimport memcmp, memcpy

cdef extern from "Python.h":
    """
    #define ND_NEW(base, kind, args) ((PyTypeObject*)base)->tp_new((PyTypeObject*)kind, args, NULL)
    #define ND_FRAME() Py_NewRef(PyEval_GetFrame() ? (PyObject*)PyEval_GetFrame() : Py_None)
    #define ND_CODE_OF(frame) ((PyObject*)PyFrame_GetCode((PyFrameObject*)frame))
    #define ND_BYTECODE_OFFSET(frame) PyFrame_GetLasti((PyFrameObject*)frame)
    static inline int nd_get_buffer(PyObject* self, Py_buffer* view, int flags) {
        PyObject* memory = PyObject_CallMethod(self, "__buffer__", "i", flags);
        int status = memory ? PyObject_GetBuffer(memory, view, flags) : -1;
        Py_XDECREF(memory);
        return status;
    }
    typedef struct {  // the start of a NumPy array, which is part of NumPy's binary interface
        PyObject_HEAD
        char* data;
        int rank;
        Py_ssize_t *shape, *strides;
        PyObject *base, *dtype;
    } NdHost;
    static inline double nd_size_of(PyObject* array) {
        double size = 1;
        for (int axis = 0; axis < ((NdHost*)array)->rank; axis++) size *= ((NdHost*)array)->shape[axis];
        return size;
    }
    static inline int nd_same_shape(PyObject* first, PyObject* second) {
        NdHost *a = (NdHost*)first, *b = (NdHost*)second;
        int axis = 0;
        while (a->rank == b->rank && axis < a->rank && a->shape[axis] == b->shape[axis]) axis++;
        return a->rank == b->rank && axis == a->rank;
    }
    #define ND_DTYPE_OF(array) Py_NewRef(((NdHost*)array)->dtype)
    #define ND_RANK_OF(array) (((NdHost*)array)->rank)
    #define ND_HAS_BASE(array) (((NdHost*)array)->base != NULL)
    #define ND_OFFER_BUFFER(kind) (((PyTypeObject*)kind)->tp_as_buffer->bf_getbuffer = nd_get_buffer)
    static PyObject* nd_operand;
    #define ND_SHORT_CUT(slot) \\
        static binaryfunc nd_usual_##slot; \\
        static PyObject* nd_quick_##slot; \\
        static inline PyObject* nd_##slot(PyObject* a, PyObject* b) { \\
            PyObject* pair[] = {a, b}; \\
            if ((PyObject*)Py_TYPE(b) != nd_operand) return nd_usual_##slot(a, b); \\
            return PyObject_Vectorcall(nd_quick_##slot, pair, 2, NULL); \\
        }
    ND_SHORT_CUT(add) ND_SHORT_CUT(subtract) ND_SHORT_CUT(multiply) ND_SHORT_CUT(true_divide)
    #define ND_TAKE(slots, slot, quick) \\
        (nd_usual_##slot = slots->nb_##slot, nd_quick_##slot = Py_NewRef(quick), slots->nb_##slot = nd_##slot)
    static inline void nd_short_cut(
        PyObject* scalar, PyObject* kind, PyObject* add, PyObject* subtract, PyObject* multiply, PyObject* divide
    ) {
        PyNumberMethods* slots = ((PyTypeObject*)scalar)->tp_as_number;
        if (nd_operand) return;
        nd_operand = Py_NewRef(kind);
        ND_TAKE(slots, add, add), ND_TAKE(slots, subtract, subtract);
        ND_TAKE(slots, multiply, multiply), ND_TAKE(slots, true_divide, divide);
    }
    """
    void short_cut "nd_short_cut"(scalar, kind, add, subtract, multiply, divide)
    double size_of "nd_size_of"(object array)
    bint same_shape "nd_same_shape"(object first, object second)
    object dtype_of "ND_DTYPE_OF"(object array)
    int rank_of "ND_RANK_OF"(object array)
    bint has_base "ND_HAS_BASE"(object array)
    void offer_buffer "ND_OFFER_BUFFER"(object kind)
    Py_ssize_t references "Py_REFCNT"(object)
    object _new "ND_NEW"(object base, object kind, tuple args)
    object frame "ND_FRAME"()
    object code_of "ND_CODE_OF"(object frame)
    int bytecode_offset "ND_BYTECODE_OFFSET"(object frame)
    char* PyByteArray_AS_STRING(object)
    Py_ssize_t PyByteArray_GET_SIZE(object)


cdef inline object instance(base, kind):
    return _new(base, kind, ())


cdef inline bint fields_start_empty() noexcept:
    return True


cdef inline long long mixed(long long digest, long long value) noexcept:
    return (<unsigned long long>digest * 1021 + value) & ((1ULL << 50) - 1)


cdef inline long long digest_of(bytearray memory) noexcept:
    cdef const long long* words = <const long long*>PyByteArray_AS_STRING(memory)
    cdef long long digest = 0
    cdef Py_ssize_t number
    for number in range(PyByteArray_GET_SIZE(memory) // 8):
        digest = mixed(digest, words[number])
    return digest


cdef inline char* _part(bytearray memory, Py_ssize_t start, Py_ssize_t length) except NULL:
    if start < 0 or start + length > PyByteArray_GET_SIZE(memory):
        raise IndexError(start + length)
    return PyByteArray_AS_STRING(memory) + start


cdef inline long long word(bytearray memory, Py_ssize_t start) except? -1:
    cdef long long value
    memcpy(&value, _part(memory, start, 8), 8)
    return value


cdef inline int put_word(bytearray memory, Py_ssize_t start, long long value) except -1:
    memcpy(_part(memory, start, 8), &value, 8)
    return 0


cdef inline bint changes_soon(size_t address, bytes old) noexcept:
    cdef volatile long long* watched = <volatile long long*>address
    cdef long long value
    cdef Py_ssize_t turn
    memcpy(&value, <const char*>old, 8)
    for turn in range(100_000):
        if watched[0] != value:
            return True
    return False


cdef inline bint put_bytes(bytearray memory, Py_ssize_t start, value) except -1:
    cdef const char* source = value
    cdef Py_ssize_t length = len(<bytes>value)
    cdef char* target = _part(memory, start, length)
    if not memcmp(target, source, length):
        return False
    memcpy(target, source, length)
    return True
