"""cuSPARSE's generic products over SciPy, at the level of descriptors and pointers."""

import itertools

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
    assert 0 < nnz <= rows * cols and base == 0 and offset_type == index_type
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


destroy_mat_descr = destroy_sp_mat = destroy_dn_vec = destroy_dn_mat = descriptors.pop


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
