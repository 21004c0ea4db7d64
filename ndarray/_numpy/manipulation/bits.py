"""Rearranging bits and bytes."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from ndarray._base import dtypes
from ndarray._base.layout import as_axis
from ndarray._core.array import READ_ONLY, SCALAR, NDArray
from ndarray._core.dispatch import method, routine
from ndarray._core.transfers import as_operand
from ndarray._numpy.creation.arrays import empty, empty_like, ramp
from ndarray._numpy.shapes import atleast_1d, isfortran, moveaxis
from ndarray.errors import ArgumentError, DTypeError


def _is_big(bitorder: str) -> bool:
    if bitorder not in ("big", "little"):
        raise ArgumentError(f"bitorder must be 'big' or 'little', not {bitorder!r}")
    return bitorder == "big"


def _with_axis(a: NDArray, axis: int | None) -> tuple[NDArray, int]:
    a = a.ravel() if axis is None else atleast_1d(a)
    return a, as_axis(axis or 0, a.ndim)


def _new_bytes(a: NDArray, axis: int, length: int) -> NDArray:
    shape = (*a.shape[:axis], length, *a.shape[axis + 1 :])
    return empty(shape, dtypes.UINT8, "F" if isfortran(a) else "C", device=a.device)


def _shifts(a: NDArray, count: int, is_big: bool) -> NDArray:
    """The places in a byte of its first `count` bits."""
    order = ramp(a._storage.backend, (count,), (1,), dtypes.UINT8)
    return 7 - order if is_big else order


def _bytewise(bits: NDArray, packed: NDArray) -> list[tuple[NDArray, NDArray]]:
    """Matching views of the bits and of the bytes along the last axis, with an axis for the bits.

    The first pair has the whole bytes, and the second what is left over.
    """
    whole, rest = divmod(bits.shape[-1], 8)
    pairs = [
        (bits[..., : 8 * whole].reshape(*bits.shape[:-1], whole, 8), packed[..., :whole]),
        (bits[..., None, 8 * whole :], packed[..., whole : whole + bool(rest)]),
    ]
    return [pair for pair in pairs if pair[0].size]


@routine
def packbits(a: Any, /, axis: int | None = None, bitorder: str = "big") -> NDArray:
    """Each eight elements along `axis`, or of the flattened array, as the bits of a uint8."""
    a, is_big = as_operand(a), _is_big(bitorder)
    if a.dtype.kind not in "biu":
        raise DTypeError(f"packbits takes integers or booleans, not {a.dtype}")
    a, axis = _with_axis(a, axis)
    result = _new_bytes(a, axis, -(-a.shape[axis] // 8))
    for bits, packed in _bytewise(moveaxis(a, axis, -1), moveaxis(result, axis, -1)):
        packed[...] = ((bits != 0) << _shifts(a, bits.shape[-1], is_big)).sum(-1, dtypes.UINT8)
    return result


@routine
def unpackbits(
    a: Any, /, axis: int | None = None, count: int | None = None, bitorder: str = "big"
) -> NDArray:
    """The bits of each uint8 along `axis`. `count` says how many, or how many fewer if negative."""
    a, is_big = as_operand(a), _is_big(bitorder)
    if a.dtype != dtypes.UINT8:
        raise DTypeError(f"unpackbits takes uint8, not {a.dtype}")
    a, axis = _with_axis(a, axis)
    total = 8 * a.shape[axis]
    count = total if count is None else operator.index(count)
    if count < -total:
        raise ArgumentError(f"a count of {count} drops more than the {total} bits that there are")
    result = _new_bytes(a, axis, total + count if count < 0 else count)
    rows = moveaxis(result, axis, -1)
    rows[..., total:] = 0
    for bits, packed in _bytewise(rows[..., :total], moveaxis(a, axis, -1)):
        bits[...] = packed[..., None] >> _shifts(a, bits.shape[-1], is_big) & 1
    return result


def _reversed_bytes(words: NDArray) -> NDArray:
    """Swap neighbouring bytes, then neighbouring pairs of them, and so on."""
    ones, width = np.iinfo(words.dtype).max, 8
    while width < 8 * words.itemsize:
        low_halves = ones // ((1 << width) + 1)
        words = (words & low_halves) << width | (words >> width) & low_halves
        width *= 2
    return words


def _words(a: NDArray) -> list[NDArray]:
    parts = (a.real, a.imag) if a.dtype.kind == "c" else (a,)
    return [part.view(f"u{part.itemsize}") for part in parts]


@method("byteswap")
def _byteswap(self: NDArray, inplace: bool = False) -> NDArray:
    if inplace and self._flags & (READ_ONLY | SCALAR):
        raise ArgumentError("the bytes of a scalar or a read-only array cannot be swapped in place")
    result = self if inplace else empty_like(self, order="A")
    for source, target in zip(_words(self), _words(result), strict=True):
        target[...] = _reversed_bytes(source)
    result._flags |= self._flags & SCALAR
    return result
