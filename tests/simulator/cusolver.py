"""cuSOLVER's dense routines over LAPACK, at the level of pointers and column-major layouts.

Whatever the library may overwrite is filled with NaNs. The iterations refuse values that are not
finite, on which the real ones may never end.
"""

import functools
import inspect

import numpy as np

from tests.simulator.cublas import (
    factorise,
    for_each_dtype,
    is_on_device,
    lapack,
    matrices,
    matrix,
    vector,
)

TYPES = {0: np.dtype("f"), 1: np.dtype("d"), 4: np.dtype("F"), 5: np.dtype("D")}
HANDLE, PARAMS, SYEVJ, GESVDJ = range(0x501, 0x505)
DEVICE_BYTES, HOST_BYTES, WORK_LENGTH = 1000, 24, 100
LOWER = 0
stalls = set()  # the members of a batch on which the Jacobi methods do not converge


def create():
    return HANDLE


def create_params():
    return PARAMS


def create_syevj_info():
    return SYEVJ


def create_gesvdj_info():
    return GESVDJ


def _real(dtype):
    return np.finfo(dtype).dtype


def _finite(a):
    assert np.isfinite(a).all()
    return a


def _signature(names):
    return inspect.Signature(
        [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in names]
    )


def _generic(core):
    """Define a routine of the 64-bit interface, and its query. The core returns `info`."""
    own = list(inspect.signature(core).parameters)
    tail = own[-1:] if own[-1] == "batch_size" else []
    head = ["handle", "params", *own[: len(own) - len(tail)], "compute_type"]
    buffers = [
        "buffer_on_device",
        "workspace_in_bytes_on_device",
        "buffer_on_host",
        "workspace_in_bytes_on_host",
    ]

    def checked(function, arguments):
        given = function.__signature__.bind(*arguments).arguments
        assert (given["handle"], given["params"]) == (HANDLE, PARAMS)
        assert given["compute_type"] == given["data_type_a"]
        return given

    def query(*arguments):
        checked(query, arguments)
        return DEVICE_BYTES, HOST_BYTES

    def routine(*arguments):
        given = checked(routine, arguments)
        device, device_bytes, host, host_bytes = (given[name] for name in buffers)
        assert (device_bytes, host_bytes) == (DEVICE_BYTES, HOST_BYTES) and not is_on_device(host)
        vector(device, device_bytes, "uint8")[:] = 0xFF
        vector(given["info"], given.get("batch_size", 1), "int32")[:] = core(
            *(given[name] for name in own)
        )

    query.__signature__ = _signature(head + tail)
    routine.__signature__ = _signature([*head, *buffers, "info", *tail])
    globals()[f"{core.__name__}_buffer_size"] = query
    return routine


def _cholesky(uplo, a):
    factor, info = lapack("potrf", a, lower=uplo == LOWER)
    lower = np.tri(len(a), dtype=bool)
    a[...] = np.where(lower if uplo == LOWER else lower.T, factor, np.nan)
    return info


def _eigh(dtype, jobz, uplo, n, a, lda, w, count):
    stack = matrix(a, n, n * count, lda, dtype)
    for at, values in enumerate(vector(w, n * count, _real(dtype)).reshape(count, n)):
        own = _finite(stack[:, at * n : (at + 1) * n])
        values[:], vectors = np.linalg.eigh(own, "LU"[uplo])
        own[...] = vectors if jobz else np.nan
    return 0


@_generic
def xpotrf(uplo, n, data_type_a, a, lda):
    return _cholesky(uplo, matrix(a, n, n, lda, TYPES[data_type_a]))


@_generic
def xgeqrf(m, n, data_type_a, a, lda, data_type_tau, tau):
    assert data_type_tau == data_type_a
    a = matrix(a, m, n, lda, TYPES[data_type_a])
    a[...], vector(tau, min(m, n), a.dtype)[:], _, info = lapack("geqrf", a)
    return info


@_generic
def xsyevd(jobz, uplo, n, data_type_a, a, lda, data_type_w, w):
    assert TYPES[data_type_w] == _real(TYPES[data_type_a])
    return _eigh(TYPES[data_type_a], jobz, uplo, n, a, lda, w, 1)


@_generic
def xsyev_batched(jobz, uplo, n, data_type_a, a, lda, data_type_w, w, batch_size):
    assert TYPES[data_type_w] == _real(TYPES[data_type_a]) and n * lda * batch_size < 1 << 31
    return _eigh(TYPES[data_type_a], jobz, uplo, n, a, lda, w, batch_size)


@_generic
def xgesvd(
    jobu,
    jobvt,
    m,
    n,
    data_type_a,
    a,
    lda,
    data_type_s,
    s,
    data_type_u,
    u,
    ldu,
    data_type_vt,
    vt,
    ldvt,
):
    a = _finite(matrix(a, m, n, lda, TYPES[data_type_a]))
    assert m >= n and ldu >= m and ldvt >= n and {chr(jobu), chr(jobvt)} <= set("ASN")
    assert data_type_u == data_type_vt == data_type_a and TYPES[data_type_s] == _real(a.dtype)
    left, vector(s, n, _real(a.dtype))[:], right, info = lapack(
        "gesvd", a, full_matrices=chr(jobu) == "A"
    )
    for job, pointer, ld, factor in ((jobu, u, ldu, left), (jobvt, vt, ldvt, right)):
        if chr(job) != "N":
            matrix(pointer, *factor.shape, ld, a.dtype)[...] = factor
    a[...] = np.nan
    return info


@_generic
def xgeev(
    jobvl,
    jobvr,
    n,
    data_type_a,
    a,
    lda,
    data_type_w,
    w,
    data_type_vl,
    vl,
    ldvl,
    data_type_vr,
    vr,
    ldvr,
):
    a = _finite(matrix(a, n, n, lda, TYPES[data_type_a]))
    assert not jobvl, "left eigenvectors are not supported"
    assert (
        data_type_vl == data_type_vr == data_type_a
        and TYPES[data_type_w].char == a.dtype.char.upper()
    )
    *parts, _, vectors, info = lapack("geev", a, compute_vl=False)
    vector(w, n, TYPES[data_type_w])[:] = parts[0] if len(parts) == 1 else parts[0] + 1j * parts[1]
    if jobvr:
        matrix(vr, n, n, ldvr, a.dtype)[...] = vectors
    a[...] = np.nan
    return info


def _use(dtype, handle, work, lwork=WORK_LENGTH, needed=WORK_LENGTH):
    assert (handle, lwork) == (HANDLE, needed)
    vector(work, lwork, dtype)[:] = np.nan


def _potrf_batched(dtype, handle, uplo, n, aarray, lda, info_array, batch_size):
    assert handle == HANDLE
    stack = matrices(aarray, batch_size, n, n, lda, dtype)
    vector(info_array, batch_size, "int32")[:] = list(
        map(functools.partial(_cholesky, uplo), stack)
    )


def _getrf(dtype, handle, m, n, a, lda, workspace, dev_ipiv, dev_info):
    _use(dtype, handle, workspace)
    pivots = vector(dev_ipiv, min(m, n), "int32")
    vector(dev_info, 1, "int32")[:] = factorise(matrix(a, m, n, lda, dtype), pivots)


def _getrs(dtype, handle, trans, n, nrhs, a, lda, dev_ipiv, b, ldb, dev_info):
    assert handle == HANDLE
    a, b, pivots = (
        matrix(a, n, n, lda, dtype),
        matrix(b, n, nrhs, ldb, dtype),
        vector(dev_ipiv, n, "int32"),
    )
    b[...], vector(dev_info, 1, "int32")[:] = lapack("getrs", a, pivots - 1, b, trans=trans)


def _orgqr_length(m, n):
    """The real one takes up to 128 columns of the matrix, and counts them in 32 bits."""
    return (min(n, 128) * m + 2**31) % 2**32 - 2**31


def _orgqr(dtype, handle, m, n, k, a, lda, tau, work, lwork, info):
    _use(dtype, handle, work, lwork, _orgqr_length(m, n))
    assert m >= n >= k
    a = matrix(a, m, n, lda, dtype)
    a[...], _, vector(info, 1, "int32")[:] = lapack("orgqr", a, vector(tau, k, dtype))


def _stall(info, values, count):
    vector(info, count, "int32")[:] = stalled = [at in stalls for at in range(count)]
    values.reshape(count, -1)[stalled] = np.nan


def _syevj_batched(dtype, handle, jobz, uplo, n, a, lda, w, work, lwork, info, params, batch_size):
    _use(dtype, handle, work, lwork)
    assert params == SYEVJ and n <= 32
    _eigh(dtype, jobz, uplo, n, a, lda, w, batch_size)
    _stall(info, vector(w, n * batch_size, _real(dtype)), batch_size)


def _gesvdj_batched(
    dtype, handle, jobz, m, n, a, lda, s, u, ldu, v, ldv, work, lwork, info, params, batch_size
):
    _use(dtype, handle, work, lwork)
    assert params == GESVDJ and max(m, n) <= 32
    a, u, v = (
        matrix(pointer, rows, columns * batch_size, ld, dtype).T.reshape(-1, columns, rows).mT
        for pointer, rows, columns, ld in ((a, m, n, lda), (u, m, m, ldu), (v, n, n, ldv))
    )
    values = vector(s, min(m, n) * batch_size, _real(dtype)).reshape(batch_size, -1)
    left, values[...], right = np.linalg.svd(_finite(a))
    a[...], u[...], v[...] = np.nan, *((left, right.mT.conj()) if jobz else (np.nan, np.nan))
    _stall(info, values, batch_size)


def _query_for(routine):
    """The older interface's queries take the routine's arguments, less its workspace and verdicts."""
    dropped = {"work", "lwork", "info", "workspace", "dev_ipiv", "dev_info"}

    def query(*arguments):
        given = query.__signature__.bind(*arguments).arguments
        assert given["handle"] == HANDLE
        return _orgqr_length(given["m"], given["n"]) if "tau" in given else WORK_LENGTH

    query.__signature__ = _signature(
        name for name in inspect.signature(routine).parameters if name not in dropped
    )
    return query


_WITH_WORKSPACE = for_each_dtype(
    {
        "getrf": _getrf,
        "orgqr": _orgqr,
        "syevj_batched": _syevj_batched,
        "gesvdj_batched": _gesvdj_batched,
    },
    {"orgqr": "ungqr", "syevj_batched": "heevj_batched"},
)
globals().update(
    _WITH_WORKSPACE | for_each_dtype({"potrf_batched": _potrf_batched, "getrs": _getrs})
)
globals().update(
    {f"{name}_buffer_size": _query_for(each) for name, each in _WITH_WORKSPACE.items()}
)
