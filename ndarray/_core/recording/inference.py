"""What NumPy would make of an elementwise call: its types, its shape and its result's layout."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ndarray._base import dtypes
from ndarray._base.cache import Cache
from ndarray._base.dtypes import DType, Kind
from ndarray._base.layout import (
    Ints,
    Layout,
    axis_order,
    broadcast_shapes,
    broadcast_strides,
    common_order,
    dense,
    layout_of,
)
from ndarray._ir.operations import (
    CHECKED_LOCATE,
    CHECKED_POWER,
    COPY,
    EXPONENT,
    LOCATE,
    UFUNCS,
    WHERE,
    Operation,
)
from ndarray._ir.signature import ShapedSignature, Signature, shaped_signature
from ndarray.errors import DTypeError, ShapeError

WEAK = (int, float, complex)
Part = Layout | type  # an operand's layout, or its type if it is a host scalar
Options = tuple[DType | None, str, str]  # a ufunc's dtype, casting and order
DEFAULTS: Options = None, "same_kind", "K"

# Keyed by the operation and its parts; for a write or with options, also by those.
known: Cache[tuple[Any, ...], ShapedSignature] = Cache(1 << 16)
_find_known = known.get
_loops: Cache[tuple[Any, ...], tuple[DType, ...]] = Cache(1 << 14)
_regular: Cache[tuple[Any, ...], Signature] = Cache(1 << 14)


def kind_of(part: Part) -> Kind:
    """The dtype that an operand brings to promotion."""
    if isinstance(part, Layout):
        return part.dtype
    return part if part in WEAK else dtypes.as_dtype(part)


def loop_for(
    operation: Operation, kinds: Sequence[Kind], dtype: DType | None, casting: str
) -> tuple[DType, ...]:
    """The dtypes in which the operation takes its inputs, and that of its result."""
    key = operation, dtype, casting, *kinds, *map(type, kinds)  # a dtype equals its Python type
    return _loops.get(key) or _loops.keep(key, _resolve(operation, kinds, dtype, casting))


def _resolve(
    operation: Operation, kinds: Sequence[Kind], dtype: DType | None, casting: str
) -> tuple[DType, ...]:
    if operation is COPY:
        assert dtype is not None
        return dtype, dtype
    if operation is WHERE:
        return dtypes.BOOL, *[dtypes.promote(*kinds[1:])] * 3
    if operation in (LOCATE, CHECKED_LOCATE):
        return *[dtypes.INT64] * 5, *[dtypes.UINT64] * operation.can_fail, dtypes.INT64
    if operation is EXPONENT:
        return _resolve(UFUNCS["fabs"], kinds, dtype, casting)
    if operation is CHECKED_POWER:
        *inputs, result = _resolve(UFUNCS["power"], kinds[:2], dtype, casting)
        return *inputs, dtypes.UINT64, result
    if all(isinstance(kind, type) for kind in kinds) and dtype is None:
        kinds = [np.dtype(kind) for kind in kinds]
    ufunc: Any = operation.reference

    def rule(wanted: DType | None, *kinds: Kind) -> Sequence[DType]:
        signature = {} if wanted is None else {"signature": (*[None] * len(kinds), wanted)}
        try:
            return ufunc.resolve_dtypes((*kinds, None), casting=casting, **signature)
        except TypeError as error:
            raise DTypeError(str(error)) from None

    if dtype is not None and dtypes.is_narrow(dtype):
        kinds = [
            dtype if isinstance(kind, np.dtype) and dtypes.is_narrow(kind) else kind
            for kind in kinds
        ]
    return dtypes.with_float16_rules(rule, (dtype, *kinds), operation.name)


def elementwise_signature(
    operation: Operation, parts: Sequence[Part], out: Layout | None, options: Options = DEFAULTS
) -> ShapedSignature:
    """The signature of a call. It has an output layout unless `out` is given."""
    key = (
        (operation, *parts)
        if out is None and options is DEFAULTS
        else (operation, *parts, out, options)
    )
    return known.get(key) or known.keep(key, _resized(operation, parts, out, options))


def _resized(
    operation: Operation, parts: Sequence[Part], out: Layout | None, options: Options
) -> ShapedSignature:
    """Regular operands of one shape have the same signature at every size, so it is looked up."""
    kinds: list[object] = []
    shape, strides = None, []
    for part in (out, *parts) if out else parts:
        if type(part) is not Layout:
            kinds.append(part)
        elif part.is_regular and part.shape == (shape := shape or part.shape):
            kinds.append((part.dtype,))  # wrapped, since a dtype equals its Python type
            strides.append(part.strides)
        else:
            return _general(operation, parts, out, options)
    if shape is None or options[2] != "K":
        return _general(operation, parts, out, options)
    key = operation, options, len(shape), out is None, *kinds
    signature = _regular.get(key) or _regular.keep(
        key, _general(operation, parts, out, options).signature
    )
    if out:
        return ShapedSignature(signature, shape, strides, None)
    output = dense(shape, signature.result)
    return ShapedSignature(signature, shape, [output.strides, *strides], output)


def _general(
    operation: Operation, parts: Sequence[Part], out: Layout | None, options: Options
) -> ShapedSignature:
    dtype, casting, order = options
    loop = loop_for(operation, [kind_of(part) for part in parts], dtype, casting)
    layouts = [part for part in parts if isinstance(part, Layout)]
    shape = broadcast_shapes([layout.shape for layout in (*layouts, out) if layout])
    strides = [broadcast_strides(layout, shape) for layout in layouts]
    if out is None:
        target = dense(shape, loop[-1], _result_order(order, shape, layouts, strides))
    elif out.shape != shape:
        raise ShapeError(f"the output has shape {out.shape}, but the operands broadcast to {shape}")
    else:
        dtypes.require_cast(loop[-1], out.dtype, casting, f"the result of {operation}")
        target = out
    is_scalar = tuple([not isinstance(part, Layout) for part in parts])
    held = tuple([layout.dtype for layout in (target, *layouts)])
    return shaped_signature(
        operation, loop, is_scalar, shape, held, [target.strides, *strides], None if out else target
    )


def _result_order(
    order: str, shape: Ints, layouts: list[Layout], strides: list[Ints]
) -> Sequence[int] | None:
    if order == "K":
        return common_order(len(shape), strides) if len(shape) > 1 else None
    if order == "A":
        order = "F" if layouts and all(layout.f_contiguous for layout in layouts) else "C"
    return axis_order(order, len(shape))


def copy_signature(source: Part, target: Layout, fresh: bool) -> ShapedSignature:
    """That of an assignment, or with `fresh` that of a new array with the layout `target`."""
    key = COPY, source, target, fresh
    shaped = _find_known(key)
    if shaped is None:
        if isinstance(source, Layout):
            extra = len(source.shape) - len(target.shape)
            if extra > 0 and set(source.shape[:extra]) == {1}:
                source = layout_of(source.shape[extra:], source.strides[extra:], source.dtype)
            broadcast_strides(source, target.shape)  # for the error that names both shapes
        shaped = _resized(COPY, (source,), target, (target.dtype, "unsafe", "K"))
        shaped = known.keep(
            key, shaped.signature.over(shaped.shape, shaped.strides, target) if fresh else shaped
        )
    return shaped
