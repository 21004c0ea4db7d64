"""The ufuncs' `reduce`, `accumulate` and `reduceat`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ndarray._base import dtypes
from ndarray._base.dtypes import DType
from ndarray._base.layout import as_axes
from ndarray._core.array import SCALAR, NDArray
from ndarray._core.dispatch import functions, method
from ndarray._core.recording.indirect import gather, search, slices_of
from ndarray._core.transfers import as_mask, as_operand, common_backend
from ndarray._ir.operations import ASSOCIATIVE
from ndarray._numpy import ufuncs
from ndarray._numpy.creation.arrays import arange, full_like
from ndarray._numpy.elementwise import where as select_where
from ndarray._numpy.joining import along, concatenate
from ndarray._numpy.math.cumulative import cumsum, scanned
from ndarray._numpy.shapes import broadcast_to, moveaxis
from ndarray._numpy.sorting.sort import argsort
from ndarray._numpy.ufuncs import Ufunc, as_output, deliver
from ndarray.errors import ArgumentError, DTypeError, IndexingError, ShapeError

# The ufuncs whose reductions fuse, with their routines. The others scan, and keep the last value.
_FUSED = {
    "add": "sum",
    "multiply": "prod",
    "maximum": "max",
    "minimum": "min",
    "logical_and": "all",
    "logical_or": "any",
}
_UNSET: Any = object()


def _folding_dtype(ufunc: Ufunc, what: str, a: NDArray, dtype: Any, out: Any) -> DType:
    """The dtype of the running value."""
    reference: Any = ufunc._operation.reference
    if ufunc.nin != 2 or not isinstance(reference, np.ufunc):
        raise ArgumentError(
            f"{what} needs one of NumPy's ufuncs of two operands, not {ufunc.__name__}"
        )

    def rule(wanted: DType | None, held: DType | None, own: DType) -> tuple[DType, ...]:
        options = {} if wanted is None else {"signature": (wanted, None, None)}
        try:
            return reference.resolve_dtypes(
                (held, own, None), reduction=True, casting="unsafe", **options
            )
        except TypeError as error:
            raise DTypeError(f"{ufunc.__name__}.{what}: {error}") from None

    wanted, held = (
        None if dtype is None else dtypes.as_dtype(dtype),
        getattr(as_output(out), "dtype", None),
    )
    own = a.dtype if wanted is None else wanted
    loop = dtypes.with_float16_rules(rule, (wanted, held, own), ufunc.__name__)
    if len(set(loop)) > 1:
        raise DTypeError(f"{ufunc.__name__}.{what} cannot take its own results, for {a.dtype}")
    return loop[0]


def _scan(
    ufunc: Ufunc, a: NDArray, axis: int, dtype: DType, heads: NDArray | None = None
) -> NDArray:
    if ufunc is ufuncs.power and dtype.kind == "i" and heads is None:
        ufunc(1, a[along(axis, 1, None)].astype(dtype))  # for the error of a negative exponent
    return scanned(ufunc._operation, a, axis, dtype, heads)


def _line(a: NDArray, axis: Any, what: str) -> int:
    if not a.ndim:
        raise DTypeError(f"cannot {what} a 0-d array")
    axes = as_axes(axis, a.ndim)
    if len(axes) != 1:
        raise ArgumentError(f"{what} takes one axis, not {axis}")
    return axes[0]


@method("accumulate")
def _accumulate(ufunc: Ufunc, array: Any, axis: Any, dtype: Any, out: Any) -> NDArray:
    a = as_operand(array, common_backend((array, as_output(out))))
    dtype = _folding_dtype(ufunc, "accumulate", a, dtype, out)
    return deliver(_scan(ufunc, a, _line(a, axis, "accumulate"), dtype), out, "unsafe")


@method("reduce")
def _reduce(
    ufunc: Ufunc, array: Any, axis: Any, dtype: Any, out: Any, keepdims: bool, **options: Any
) -> NDArray:
    a = as_operand(array, common_backend((array, as_output(out))))
    axis = None if axis in (0, -1) and not a.ndim else axis
    name = _FUSED.get(ufunc.__name__)
    if options["initial"] is None:
        del options["initial"]
    if name is None or (name in ("all", "any") and ("initial" in options or dtype is not None)):
        dtype = _folding_dtype(ufunc, "reduce", a, dtype, out)
        return deliver(_reduce_by_scan(ufunc, a, axis, dtype, keepdims, **options), out, "unsafe")
    if name in ("sum", "prod"):
        options["dtype"] = dtype
    elif dtype is not None:
        a = a.astype(dtype, copy=False)
    return functions[name](a, axis=axis, out=out, keepdims=keepdims, **options)


def _reduce_by_scan(
    ufunc: Ufunc,
    a: NDArray,
    axis: Any,
    dtype: DType,
    keepdims: bool,
    initial: Any = _UNSET,
    where: Any = True,
) -> NDArray:
    axes, name = as_axes(axis, a.ndim), f"{ufunc.__name__}.reduce"
    if len(axes) > 1 and ufunc._operation not in ASSOCIATIVE:
        raise ArgumentError(f"{name} depends on the order, so it takes one axis, not {axes}")
    if initial is _UNSET and ufunc.identity is not None:
        initial = dtypes.host_cast(np.asarray(ufunc.identity), dtype)
    initial = None if initial is _UNSET else initial
    kept = tuple([n for at, n in enumerate(a.shape) if at not in axes])
    length = math.prod(a.shape[at] for at in axes)
    if initial is None and (not length or where is not True):
        raise ShapeError(f"{name} has no identity, so no elements give no value; give `initial`")

    def lines(x: NDArray) -> NDArray:
        return moveaxis(x, axes, range(-len(axes), 0)).reshape(*kept, length)

    values, last = lines(a).astype(dtype, copy=False), None
    if where is not True:  # the chosen elements move to the front, in their order
        mask = as_mask(where, a._storage.backend)
        mask = lines(broadcast_to(mask, a.shape))
        values = functions["take_along_axis"](
            select_where(mask, values, dtype.type(1)), argsort(~mask), -1
        )
        last = mask.sum(-1, keepdims=True)
    if initial is not None:
        values = concatenate([full_like(values, initial, shape=(*kept, 1)), values], -1)
    running = _scan(ufunc, values, len(kept), dtype)
    result = running[..., -1:] if last is None else functions["take_along_axis"](running, last, -1)
    shape = [1 if at in axes else n for at, n in enumerate(a.shape)] if keepdims else kept
    result = result.reshape(shape).copy()
    result._flags = 0 if shape else SCALAR
    return result


@method("reduceat")
def _reduceat(ufunc: Ufunc, array: Any, indices: Any, axis: Any, dtype: Any, out: Any) -> NDArray:
    backend = common_backend((array, indices, as_output(out)))
    a, starts = as_operand(array, backend), as_operand(indices, backend, dtypes.INT64)
    dtypes.require_cast(starts.dtype, dtypes.INT64, "same_kind", "the indices")
    if starts.ndim != 1:
        raise ShapeError(f"reduceat takes a vector of indices, not an array of {starts.shape}")
    dtype, axis = _folding_dtype(ufunc, "reduceat", a, dtype, out), _line(a, axis, "reduceat")
    starts, length = starts.astype(dtypes.INT64, copy=False), a.shape[axis]
    # Ranges may overlap, so they are laid end to end, and scanned there.
    stops = concatenate([starts[1:], full_like(starts[:1], length)])
    counts = ufuncs.maximum(stops - starts, 1)
    total = int(select_where(((starts < 0) | (starts >= length)).any(), -1, counts.sum()))
    if total < 0:
        raise IndexingError(
            f"an index of reduceat is out of bounds for axis {axis} with size {length}"
        )
    ends, places = cumsum(counts), arange(total, device=a.device)
    ranges = search(ends, places, right=True)
    first, start = (gather(slices_of(x, [0], [ranges])) for x in (ends - counts, starts))
    values = gather(slices_of(a, [axis], [start + places - first]), axis, "C")
    running = _scan(ufunc, values, axis, dtype, places == first)
    return deliver(gather(slices_of(running, [axis], [ends - 1]), axis, "C"), out, "unsafe")
