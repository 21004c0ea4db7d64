"""cuSPARSE's sums and products over SciPy, at the level of descriptors and pointers."""

import functools
import itertools
import operator

import numpy as np
from scipy import sparse

from ndarray._base.layout import array_at
from tests.simulator.cublas import is_on_device, vector

TYPES = {0: np.dtype("f"), 1: np.dtype("d"), 4: np.dtype("F"), 5: np.dtype("D")}
INDEX_TYPES = {2: np.dtype("i4"), 3: np.dtype("i8")}
HANDLE, WORK_BYTES = 0x601, 1000
descriptors, _numbers = {}, itertools.count(1)


def _new(value):
    descriptors[number := next(_numbers)] = value
    return number


def create():
    return HANDLE


def create_csr(rows, cols, nnz, offsets, indices, values, offset_type, index_type, base, kind):
    assert 0 <= nnz <= rows * cols and base == 0 and offset_type == index_type
    if not nnz:  # for a result
        return _new({"shape": (rows, cols), "pointers": (offsets, indices, values)})
    index = INDEX_TYPES[index_type]
    arrays = vector(values, nnz, TYPES[kind]), vector(indices, nnz, index)
    return _new(sparse.csr_array((*arrays, vector(offsets, rows + 1, index)), (rows, cols)))


def create_dn_vec(size, values, kind):
    assert size and not values % 16
    return _new(vector(values, size, TYPES[kind]))


def create_dn_mat(rows, cols, ld, values, kind, order):
    assert order == 2 and ld == cols > 0 and not values % 16
    return _new(vector(values, rows * cols, TYPES[kind]).reshape(rows, cols))


def create_mat_descr():
    return _new("general, from zero")


def sp_gemm_create_descr():
    return _new([])


sp_gemm_destroy_descr = destroy_sp_mat = destroy_dn_vec = destroy_dn_mat = descriptors.pop


def sp_mv_buffer_size(handle, *_):
    return WORK_BYTES


sp_mm_buffer_size = sp_mv_buffer_size


def sp_mv(handle, op_a, alpha, a, x, beta, y, kind, algorithm, work):
    a, x, y = (descriptors[each] for each in (a, x, y))
    alpha, beta = (array_at(each, (), (), TYPES[kind].str) for each in (alpha, beta))
    assert (handle, op_a, alpha, beta) == (HANDLE, 0, 1, 0) and is_on_device(work, WORK_BYTES)
    assert a.dtype == x.dtype == y.dtype == TYPES[kind] and a.has_canonical_format
    y[...] = a @ x


def sp_mm(handle, op_a, op_b, *rest):
    assert op_b == 0
    sp_mv(handle, op_a, *rest)


def _with_zeros(function, a, b):
    """As the library does, keep the places where values cancel."""
    ones = (sparse.csr_array((np.ones(x.nnz), x.indices, x.indptr), x.shape) for x in (a, b))
    places = function(*ones).sorted_indices()
    values = function(a, b).toarray()[places.nonzero()]
    return sparse.csr_array((values, places.indices, places.indptr), places.shape)


def _store(c, *pointers):
    for pointer, array in zip(
        pointers, (c.indptr.astype("i4"), c.indices.astype("i4"), c.data), strict=False
    ):
        vector(pointer, array.size, array.dtype)[...] = array


def sp_gemm_stage(handle, op_a, op_b, alpha, a, b, beta, c, kind, algorithm, state, size, work):
    """The C form of both the work estimation and the computation. The size goes in and out."""
    nbytes, workspaces = array_at(size, (), (), "u8"), descriptors[state]
    alpha, beta = (array_at(each, (), (), TYPES[kind].str) for each in (alpha, beta))
    assert (handle, op_a, op_b, alpha, beta, algorithm) == (HANDLE, 0, 0, 1, 0, 0)
    if not work:
        nbytes[...] = WORK_BYTES
        return 0
    assert nbytes == WORK_BYTES
    workspaces.append(work)
    a, b, c = (descriptors[each] for each in (a, b, c))
    assert a.dtype == b.dtype == TYPES[kind] and c["shape"] == (a.shape[0], b.shape[1])
    if len(workspaces) == 2:
        c["matrix"] = _with_zeros(operator.matmul, a, b)
    return 0


def sp_mat_get_size(c):
    return *descriptors[c]["shape"], descriptors[c]["matrix"].nnz


def csr_set_pointers(c, *pointers):
    descriptors[c]["pointers"] = pointers


def sp_gemm_copy(handle, op_a, op_b, alpha, a, b, beta, c, kind, algorithm, state):
    first, second = descriptors[state]
    assert first != second and is_on_device(first, WORK_BYTES) and is_on_device(second, WORK_BYTES)
    _store(descriptors[c]["matrix"], *descriptors[c]["pointers"])


def _operand(shape, general, nnz, values, offsets, indices):
    assert descriptors[general] == "general, from zero"
    arrays = vector(indices, nnz, np.dtype("i4")), vector(offsets, shape[0] + 1, np.dtype("i4"))
    return sparse.csr_array((values, *arrays), shape)


def scsrgeam2_buffer_size_ext(*arguments):
    assert len(arguments) == 19
    return WORK_BYTES


def xcsrgeam2nnz(handle, m, n, *rest):
    *given, general, offsets, total, work = rest
    a, b = (_operand((m, n), *x[:2], np.ones(x[1]), *x[2:]) for x in (given[:4], given[4:]))
    assert handle == HANDLE and general in descriptors and is_on_device(work, WORK_BYTES)
    _store(c := a + b, offsets)
    array_at(total, (), (), "i4")[...] = c.nnz


def _geam(dtype, handle, m, n, *rest):
    *given, general, values, offsets, indices, work = rest
    terms = []
    for factor, form, nnz, data, *structure in given[:6], given[6:]:
        scaled = array_at(factor, (), (), dtype.str) * vector(data, nnz, dtype)
        terms.append(_operand((m, n), form, nnz, scaled, *structure))
    assert handle == HANDLE and general in descriptors and is_on_device(work, WORK_BYTES)
    _store(_with_zeros(operator.add, *terms), offsets, indices, values)


scsrgeam2, dcsrgeam2 = (functools.partial(_geam, TYPES[kind]) for kind in (0, 1))
dcsrgeam2_buffer_size_ext = scsrgeam2_buffer_size_ext
