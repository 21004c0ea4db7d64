"""cuFFT's interface over NumPy, at the level of pointers, embeddings, strides and distances.

It holds callers to what NVIDIA documents, and does all the harm that the documentation allows.
"""

import functools
import itertools
import math
from types import SimpleNamespace

import numpy as np
from nvmath.bindings.cufft import Result, cuFFTError

from ndarray._base.layout import array_at
from ndarray.cuda import _bindings

location = "the simulator"
DTYPES = {0: "float32", 1: "float64", 4: "complex64", 5: "complex128"}
plans = {}
_handles = itertools.count(1)


def get_version():
    return 0


def create():
    handle = next(_handles)
    plans[handle] = SimpleNamespace(allocates=True, lengths=None, work=None, stream=0)
    return handle


def destroy(handle):
    del plans[handle]


def set_auto_allocation(handle, allocates):
    assert plans[handle].lengths is None, "too late"
    plans[handle].allocates = allocates


def set_stream(handle, stream):
    plans[handle].stream = stream


def set_work_area(handle, pointer):
    assert pointer and not pointer % 256
    plans[handle].work = pointer


def xt_make_plan_many(
    handle, rank, n, inembed, istride, idist, itype, onembed, ostride, odist, otype, batch, working
):
    plan = plans[handle]
    assert plan.lengths is None, "a handle is planned once"
    assert all(type(each) is int for each in (*n, *inembed, *onembed, istride, idist, batch))
    if not 1 <= rank == len(n) == len(inembed) == len(onembed) <= 3 or min(*n, batch) < 1:
        raise cuFFTError(Result.INVALID_SIZE)
    if _bindings.load("driver").cuCtxSynchronize()[0]:  # as for a length with a large prime factor
        raise cuFFTError(Result.INTERNAL_ERROR)
    kinds = [np.dtype(DTYPES[each]) for each in (itype, otype, working)]
    if (
        kinds[2].kind != "c"
        or kinds[2] not in kinds[:2]
        or len({x.char.lower() for x in kinds}) > 1
    ):
        raise cuFFTError(Result.INVALID_TYPE)
    plan.lengths, plan.alignment, plan.sides = tuple(n), kinds[2].itemsize, []
    for dtype, embed, stride, distance in zip(
        kinds[:2], (inembed, onembed), (istride, ostride), (idist, odist), strict=True
    ):
        is_halved = itype != otype and dtype.kind == "c"
        shape = *n[:-1], n[-1] // 2 + 1 if is_halved else n[-1]
        if min(stride, distance) < 1 or any(np.less(embed, shape)):
            raise cuFFTError(Result.INVALID_VALUE)
        steps = distance, *(stride * math.prod(embed[axis + 1 :]) for axis in range(rank))
        plan.sides.append(((batch, *shape), tuple(s * dtype.itemsize for s in steps), dtype.str))
    plan.work_bytes = 0 if rank == 1 and n[0] <= 8 else batch * math.prod(n) * plan.alignment
    return plan.work_bytes


def xt_exec(handle, input, output, direction):
    plan = plans[handle]
    if not input or not output or (input | output) % plan.alignment or direction not in (-1, 1):
        raise cuFFTError(Result.INVALID_VALUE)
    work, plan.work = plan.work, None
    needs_work = plan.work_bytes and not plan.allocates
    assert work or not needs_work, (
        "the work area must be set again, as the last may have been reused"
    )
    transform = functools.partial(_transform, handle, input, output, direction, work)
    _bindings.load("driver").enqueue(plan.stream, transform)


def _transform(handle, input, output, direction, work):
    plan = plans[handle]  # it must outlast the work
    if work:
        array_at(work, (plan.work_bytes,), (1,), "|u1")[...] = 0xFF
    source, target = (
        array_at(at, *side) for at, side in zip((input, output), plan.sides, strict=True)
    )
    in_place = input == output and plan.sides[0] == plan.sides[1]
    assert in_place or not np.may_share_memory(source, target)
    axes = range(1, source.ndim)
    with np.errstate(all="ignore"):
        if target.dtype.kind == "f":
            result = np.fft.irfftn(source, plan.lengths, axes, "forward")
            target[...] = result if _is_hermitian(source, plan.lengths) else np.nan
            source[...] = np.nan
        elif source.dtype.kind == "f":
            target[...] = np.fft.rfftn(source, axes=axes)
        elif direction == 1:
            target[...] = np.fft.ifftn(source, axes=axes, norm="forward")
        else:
            target[...] = np.fft.fftn(source, axes=axes)


def _is_hermitian(terms, lengths):
    planes = terms[..., [0] if lengths[-1] % 2 else [0, -1]]
    others = tuple(range(1, terms.ndim - 1))
    mirrored = np.roll(np.flip(planes, others), 1, others) if others else planes
    return np.array_equal(planes, mirrored.conj(), equal_nan=True)
