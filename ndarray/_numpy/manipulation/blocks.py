"""Assembling an array from blocks, and cutting one along its first three axes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ndarray._base import dtypes
from ndarray._base.layout import Ints, dense, joined_order
from ndarray._core.array import NDArray, new_array
from ndarray._core.dispatch import routine
from ndarray._core.transfers import as_operand, as_operands
from ndarray._numpy.joining import split
from ndarray.errors import ArgumentError, DTypeError, ShapeError


def _leaves(nest: Any, path: Ints = ()) -> Iterator[tuple[Ints, Any]]:
    """Each block, with its index in the nested lists."""
    if isinstance(nest, tuple):
        raise DTypeError(f"blocks are arranged in lists, and the entry at {list(path)} is a tuple")
    if not isinstance(nest, list):
        yield path, nest
    elif not nest:
        raise ArgumentError(f"the list of blocks at {list(path)} is empty")
    else:
        for number, entry in enumerate(nest):
            yield from _leaves(entry, (*path, number))


def _arranged(
    nest: Any, blocks: Iterator[NDArray], axis: int
) -> tuple[Ints, list[tuple[slice, ...]]]:
    """The shape that a nest fills, and the place in it of each block, from `axis` on."""
    if not isinstance(nest, list):
        return next(blocks).shape, [()]
    entries = [_arranged(entry, blocks, axis + 1) for entry in nest]
    first, end, places = entries[0][0], 0, []
    for shape, inner in entries:
        if shape != (*first[:axis], shape[axis], *first[axis + 1 :]):
            raise ShapeError(f"blocks of shapes {first} and {shape} do not join on axis {axis}")
        start, end = end, end + shape[axis]
        places += [(slice(start, end), *place) for place in inner]
    return (*first[:axis], end, *first[axis + 1 :]), places


@routine
def block(arrays: Any) -> NDArray:
    """One array from nested lists of blocks. The innermost lists run along the last axis."""
    paths, leaves = zip(*_leaves(arrays), strict=True)
    depth = len(paths[0])
    if uneven := [path for path in paths if len(path) != depth]:
        raise ArgumentError(
            f"the blocks at {list(paths[0])} and {list(uneven[0])} are nested to different depths"
        )
    blocks = as_operands(leaves)
    rank = max(depth, *(x.ndim for x in blocks))
    blocks = [x[(*[None] * (rank - x.ndim), ...)] for x in blocks]
    shape, places = _arranged(arrays, iter(blocks), rank - depth)
    dtype = dtypes.promote(*{x.dtype: None for x in blocks})
    layout = dense(shape, dtype, joined_order([x._layout for x in blocks]) if depth else None)
    result = new_array(blocks[0]._storage.backend, layout)
    for place, x in zip(places, blocks, strict=True):
        result[..., *place] = x
    return result


def _split(ary: Any, indices_or_sections: Any, axis: int, rank: int) -> list[NDArray]:
    ary = as_operand(ary)
    if ary.ndim < rank:
        raise ShapeError(f"this split needs {rank} or more axes, and the shape is {ary.shape}")
    return split(ary, indices_or_sections, min(axis, ary.ndim - 1))


@routine
def vsplit(ary: Any, indices_or_sections: Any) -> list[NDArray]:
    """`split` along the first axis."""
    return _split(ary, indices_or_sections, axis=0, rank=2)


@routine
def hsplit(ary: Any, indices_or_sections: Any) -> list[NDArray]:
    """`split` along the second axis, or the first of a vector."""
    return _split(ary, indices_or_sections, axis=1, rank=1)


@routine
def dsplit(ary: Any, indices_or_sections: Any) -> list[NDArray]:
    """`split` along the third axis."""
    return _split(ary, indices_or_sections, axis=2, rank=3)
