"""The two routes of a `gemm`: one call of cuBLASLt, or a product and then ordinary operations."""

from __future__ import annotations

from itertools import compress
from typing import Any

from ndarray._base import dtypes
from ndarray._base.layout import broadcast_strides, dense
from ndarray._base.settings import configure
from ndarray._core.array import NDArray, new_array
from ndarray._core.derivatives import Recorded, differentiable, rule_for
from ndarray._core.recording.elementwise import apply
from ndarray._ir.activations import GELU_TANH, RELU
from ndarray._ir.epilogues import keeps_operand, suits_library
from ndarray._ir.opaque import GEMM
from ndarray._numpy.creation.arrays import full
from ndarray._numpy.manipulation.bits import packbits, unpackbits
from ndarray._numpy.products.gemm.arguments import Call
from ndarray._numpy.products.gemm.recipes import Recipe, follow
from ndarray._numpy.shapes import shares_memory


def _is_same_view(x: NDArray, y: NDArray) -> bool:
    return (x._storage, x._offset, x.strides) == (y._storage, y._offset, y.strides)


def _extras(call: Call) -> dict[str, NDArray] | None:
    """The arrays besides the matrices, by role, if the library takes their dtypes."""
    named = {"c": call.c, "bias": call.bias, "aux": call.aux, "bias_grad": call.bias_grad}
    extras = {role: x for role, x in named.items() if x is not None}
    for role, x in extras.items():
        if x.dtype != (dtypes.UINT8 if role == "aux" and "relu" in call.epilogue else call.dtype):
            return None
    if call.scales and call.a.itemsize > 1:
        return None
    for role, x in call.scales.items():
        is_array = type(x) is NDArray
        extras[role] = (
            x.astype("f4", copy=False) if is_array else full((), x, "f4", device=call.a.device)
        )
    return extras


def _in_space(call: Call, role: str, x: NDArray) -> NDArray:
    """A view of `x` that broadcasts to the product's rows, columns and summed axis."""
    if role == "bias_grad" and call.epilogue in ("bgrada", "bgradb"):
        return x[..., None, None] if call.epilogue == "bgrada" else x[..., None, :, None]
    return x[..., :1, None] if x.dtype == dtypes.UINT8 else x[..., None]


def in_one_call(call: Call, autotune: bool) -> tuple[NDArray, Any, Recipe | None] | None:
    """The result, the algorithm and the way to repeat the call; or None, with nothing written."""
    a, b, space = call.a, call.b, (*call.shape, call.a.shape[-1])
    is_plain = NDArray not in (type(call.alpha), type(call.beta)) and keeps_operand(call.alpha)
    is_possible = call.backend.is_accelerator and 0 not in space and min(space[-3:]) > 1
    if not (is_plain and is_possible) or call.dtype.itemsize == 1:
        return None
    if (extras := _extras(call)) is None or not suits_library(call.epilogue, a.dtype):
        return None
    d = new_array(call.backend, dense(call.shape, call.dtype)) if call.out is None else call.out
    for written in call.outputs:
        for read in (a, b, *extras.values()):
            is_update = written is d and read is call.c and _is_same_view(read, d)
            is_itself = read is written and (read is call.bias_grad or "aux" in call.epilogue)
            if shares_memory(written, read) and not is_update and not is_itself:
                return None
    views = {"a": a[..., None, :], "b": b.mT[..., None, :, :], "out": d[..., None]}
    views |= {role: _in_space(call, role, x) for role, x in extras.items()}
    stays = [length > 1 for length in space]
    strides = (compress(broadcast_strides(x._layout, space), stays) for x in views.values())
    unused = "aux" if call.reads_aux else "given_aux"
    names = [None if name == unused else name.removeprefix("given_") for name in GEMM.names]
    names = [name if name in views else None for name in names]
    product = call.backend.fit(
        GEMM,
        [name and views[name] for name in names],
        shape=tuple(compress(space, stays)),
        strides=tuple(map(tuple, strides)),
        tf32=call.tf32,
        autotune=autotune,
        epilogue=call.epilogue,
    )
    if product is None:
        return None
    recipe = Recipe(tuple(names), d._layout, product)
    found = follow(recipe, views | {"out": d, "alpha": call.alpha, "beta": call.beta})
    given = call.given | {"out": d}
    is_direct = all(x._storage is getattr(given[n], "_storage", None) for n, x in views.items())
    return *found, recipe if is_direct and not product.gemm.needs_trial else None


@differentiable("a", "b")
def _product(a: NDArray, b: NDArray, wide: dtypes.DType, tf32: bool, autotune: bool) -> NDArray:
    """`a @ b` without rounding to a narrow dtype."""
    if a.dtype != wide and (found := in_one_call(Call(a, b, dtype=wide), autotune)):
        return found[0]
    with configure(tf32=tf32, autotune=autotune):
        return a.astype(wide, copy=False) @ b.astype(wide, copy=False)


@rule_for(_product)
def _product_rule(a: NDArray, b: NDArray, wide: dtypes.DType, *modes: bool) -> Recorded:
    def backward(g: NDArray) -> list[NDArray]:
        g = g.astype(a.dtype, copy=False)
        return [_product(g, b.conj().mT, wide, *modes), _product(a.conj().mT, g, wide, *modes)]

    return Recorded(_product(a, b, wide, *modes), backward, [a, b])


def in_steps(call: Call, autotune: bool) -> NDArray:
    """The result, by operations that every device has."""
    wide = dtypes.promote(dtypes.widened(call.a.dtype), dtypes.widened(call.dtype))
    name, aux = call.epilogue, call.aux

    def widen(x: Any) -> Any:
        return x.astype(wide, copy=False) if type(x) is NDArray else x

    a, b = (x.astype("bfloat16") if x.itemsize == 1 else x for x in (call.a, call.b))
    d = _product(a, b, wide, call.tf32, autotune)
    for factor in (*call.scales.values(), call.alpha):
        d = d * widen(factor) if type(factor) is NDArray or factor != 1 else d
    d = d if call.c is None else d + widen(call.beta) * widen(call.c)
    d = d if call.bias is None else d + widen(call.bias)
    side = None
    if name.startswith("relu"):
        d, side = apply(RELU.forward, (d,)), d >= 0
    elif name.startswith("gelu"):
        d, side = apply(GELU_TANH.forward, (d,)), d
    elif aux is not None and name.startswith("dgelu"):
        d = apply(GELU_TANH.backward, (widen(aux), d))
    elif aux is not None:
        mask = aux if aux.dtype == bool else unpackbits(aux, -1, d.shape[-1], "little")
        d = apply(RELU.backward, (widen(mask), d))
    if call.bias_grad is not None:
        summed = {"bgrada": (call.a, -1), "bgradb": (call.b, -2)}
        terms, axes = summed.get(name, (d, tuple(range(d.ndim - 1))))
        call.bias_grad[...] = widen(terms).sum(axes)
    if aux is not None and side is not None:
        side = packbits(side, -1, "little") if aux.dtype == dtypes.UINT8 else side
        aux[..., : side.shape[-1]] = side
    if call.out is None:
        return d.astype(call.dtype, "C", copy=False)
    call.out[...] = d
    return call.out
