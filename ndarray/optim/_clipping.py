"""Clipping gradients by their joint norm."""

from __future__ import annotations

from typing import Any

from ndarray._base import dtypes
from ndarray._core.array import NDArray
from ndarray._core.recording.opaque import empty_output, record_strided
from ndarray._core.transfers import common_backend
from ndarray._ir.opaque import SCALE_ALL, SQUARED_TOGETHER, SUM_SQUARES
from ndarray._numpy import ufuncs
from ndarray._numpy.creation.arrays import zeros
from ndarray.errors import ArgumentError
from ndarray.optim._lists import (
    flattened,
    has_no_gaps,
    nested,
    require_apart,
    require_writable_floats,
)


def clip_grad_norm(grads: Any, max_norm: float) -> NDArray:
    """Scale the gradients in place, so that their joint 2-norm is at most `max_norm`.

    Parameters
    ----------
    grads : NDArray, or nested lists and dicts of them
        None is skipped.
    max_norm : float
        The limit.

    Returns
    -------
    NDArray
        The norm that they had, on the device; nothing waits for it. If it is not finite, the
        gradients are spoiled.

    Raises
    ------
    ArgumentError
        If `max_norm` is negative, or two gradients overlap.

    Examples
    --------
    >>> grads = [nd.asarray([3.0]), nd.asarray([4.0])]
    >>> float(nd.optim.clip_grad_norm(grads, 1.0)), grads[0].round(3).tolist()
    (5.0, [0.6])
    """
    if not (max_norm := float(max_norm)) >= 0:
        raise ArgumentError(f"max_norm must not be negative, and it is {max_norm}")
    tree = nested([grads] if type(grads) is NDArray else grads, "the gradients")
    given = [(label, x) for label, x in flattened(tree) if x is not None]
    for label, x in given:
        require_writable_floats(x, "the gradient", label)
    backend, arrays = common_backend(x for _, x in given), [x for _, x in given if x._layout.size]
    is_double = any(x._layout.dtype.itemsize == 8 for x in arrays)
    dtype = dtypes.FLOAT64 if is_double else dtypes.FLOAT32
    if not arrays:
        return zeros((), dtype, device=backend.name)[()]
    # One array may be the gradient of two parameters. It counts for both, and is scaled once.
    distinct = list({id(x): x for x in arrays}.values())
    require_apart(distinct, "gradients")
    runs = {id(x): x if has_no_gaps(x._layout) else x.copy() for x in distinct}

    count = sum([-(-x._layout.size // SQUARED_TOGETHER) for x in arrays])
    partials = empty_output(arrays[0], (count,), dtypes.FLOAT64)
    record_strided(SUM_SQUARES, [partials, *(runs[id(x)] for x in arrays)])
    norm = ufuncs.sqrt(partials.sum())
    factor, norm = ufuncs.minimum(max_norm / (norm + 1e-6), 1), norm.astype(dtype)
    record_strided(SCALE_ALL, [factor, *runs.values()])
    for x in distinct:
        if runs[id(x)] is not x:
            x[...] = runs[id(x)]
    return norm
