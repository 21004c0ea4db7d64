"""Distinct elements, membership, and operations on arrays as sets."""

from __future__ import annotations

import math
from typing import Any, Literal, NamedTuple, overload

from ndarray._base import dtypes
from ndarray._base.layout import as_axis
from ndarray._core.array import NDArray
from ndarray._core.dispatch import routine
from ndarray._core.recording.indirect import gather, numbered
from ndarray._core.transfers import as_operand, as_operands
from ndarray._numpy import ufuncs
from ndarray._numpy.conversion import asarray
from ndarray._numpy.creation.arrays import arange, empty_like, full_like
from ndarray._numpy.elementwise import diff
from ndarray._numpy.indexing.functions import flatnonzero
from ndarray._numpy.joining import concatenate
from ndarray._numpy.shapes import moveaxis
from ndarray._numpy.sorting.sort import lexsort, sort
from ndarray._numpy.versions import INTERSECTS_MIXED_SIGNS
from ndarray.errors import ArgumentError

_FEW = 16  # candidates that it is quicker to compare one by one than to sort and search


class UniqueAllResult(NamedTuple):
    values: NDArray
    indices: NDArray
    inverse_indices: NDArray
    counts: NDArray


class UniqueCountsResult(NamedTuple):
    values: NDArray
    counts: NDArray


class UniqueInverseResult(NamedTuple):
    values: NDArray
    inverse_indices: NDArray


def _run_starts(ordered: NDArray, equal_nan: bool) -> NDArray:
    """Whether each element of a sorted vector, or each row of a matrix, differs from the last."""
    starts = empty_like(ordered, dtypes.BOOL, shape=len(ordered))
    this, previous = ordered[1:], ordered[:-1]
    differs = this != previous
    if ordered.ndim > 1:
        differs = differs.any(1)
    elif equal_nan and dtypes.kind(ordered.dtype) in "fc":
        differs &= previous == previous  # only NaN follows NaN
    starts[:1], starts[1:] = True, differs
    return starts


def _order(items: NDArray) -> NDArray:
    """The stable order of a vector's elements, or of a matrix's rows."""
    if items.ndim == 1:
        return items.argsort(stable=True)
    return lexsort(items.T[::-1]) if items.size else arange(len(items), device=items.device)


@overload
def unique(
    ar: Any,
    return_index: Literal[False] = False,
    return_inverse: Literal[False] = False,
    return_counts: Literal[False] = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> NDArray: ...
@overload
def unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any: ...
@routine
def unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    """The distinct elements or slices, sorted; if asked, first places, inverse and counts too.

    It waits for the device, since the result's shape depends on the data.
    """
    ar = as_operand(ar)
    axis = None if axis is None else as_axis(axis, ar.ndim)
    if axis is None or ar.ndim == 1:
        items, slices = ar.ravel(), None
    else:
        slices = moveaxis(ar, axis, 0)
        items = slices.reshape(len(slices), math.prod(slices.shape[1:]))
    if slices is None and not (return_index or return_inverse):
        ordered = sort(items)
    else:
        order = _order(items)
        ordered = items[order]
    starts = _run_starts(ordered, equal_nan)
    if slices is None and not (return_index or return_inverse or return_counts):
        return ordered[starts]
    firsts = flatnonzero(starts)
    results = [ordered[firsts]]
    if slices is not None:
        results = [moveaxis(results[0].reshape(len(firsts), *slices.shape[1:]), 0, axis)]
    if return_index:
        results.append(order[firsts])
    if return_inverse:
        inverse = empty_like(order)
        inverse[order] = starts.cumsum() - 1
        results.append(inverse.reshape(ar.shape) if slices is None else inverse)
    if return_counts:
        results.append(diff(firsts, append=len(items)))
    return results[0] if len(results) == 1 else tuple(results)


@routine
def unique_all(x: Any, /) -> UniqueAllResult:
    """The distinct elements with their first places, inverse and counts. Each NaN is distinct."""
    return UniqueAllResult(*unique(x, True, True, True, equal_nan=False))


@routine
def unique_counts(x: Any, /) -> UniqueCountsResult:
    """The distinct elements, and how often each occurs. Each NaN is distinct."""
    return UniqueCountsResult(*unique(x, return_counts=True, equal_nan=False))


@routine
def unique_inverse(x: Any, /) -> UniqueInverseResult:
    """The distinct elements, and the indices among them that rebuild `x`. Each NaN is distinct."""
    return UniqueInverseResult(*unique(x, return_inverse=True, equal_nan=False))


@routine
def unique_values(x: Any, /) -> NDArray:
    """The distinct elements. Each NaN is distinct."""
    return unique(x, equal_nan=False)


@routine
def isin(
    element: Any,
    test_elements: Any,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    kind: str | None = None,
) -> NDArray:
    """Whether each element equals one of `test_elements`. `kind` chooses nothing here."""
    element, candidates = as_operands((element, test_elements))
    are_whole = element.dtype.kind in "biu" and candidates.dtype.kind in "biu"
    if kind not in (None, "sort", "table"):
        raise ArgumentError(f"kind must be None, 'sort' or 'table', not {kind!r}")
    if kind == "table" and not are_whole:
        raise ArgumentError(
            f"the kind 'table' needs integers, not {element.dtype} and {candidates.dtype}"
        )
    candidates = candidates.ravel()
    if len(candidates) <= _FEW:
        found = full_like(element, False, dtypes.BOOL, "C")
        for index in range(len(candidates)):
            found |= element == candidates[index, ...]
    else:
        # int64 and uint64 promote to a float, but compare exactly. An element that wraps in the
        # cast equals no candidate, wherever the search ends.
        dtype = candidates.dtype if are_whole else dtypes.promote(element.dtype, candidates.dtype)
        ordered = sort(candidates.astype(dtype, copy=False))
        places = ordered.searchsorted(element.astype(dtype, copy=False))
        found = gather(numbered(ordered, ufuncs.minimum(places, len(ordered) - 1))) == element
    return asarray(~found if invert else found, order="C")


def _as_set(a: NDArray, assume_unique: bool) -> NDArray:
    return a.ravel() if assume_unique else unique(a)


@overload
def intersect1d(
    ar1: Any, ar2: Any, assume_unique: bool = False, return_indices: Literal[False] = False
) -> NDArray: ...
@overload
def intersect1d(
    ar1: Any, ar2: Any, assume_unique: bool = False, return_indices: bool = False
) -> Any: ...
@routine
def intersect1d(
    ar1: Any, ar2: Any, assume_unique: bool = False, return_indices: bool = False
) -> Any:
    """The values in both arrays, in order; with `return_indices`, also their first places."""
    pair = as_operands((ar1, ar2))
    kinds = {each.dtype.kind for each in pair}
    if INTERSECTS_MIXED_SIGNS and kinds == {"i", "u"} and any(x.dtype == "uint64" for x in pair):
        signed = [each.astype("int64") for each in pair]
        found = intersect1d(signed[0], signed[1], assume_unique, return_indices=True)
        is_in_both = found[0] >= 0  # a negative one is a huge value on the unsigned side
        kept = tuple([each[is_in_both] for each in found])
        return kept if return_indices else kept[0]
    if not return_indices:
        merged = sort(concatenate([_as_set(each, assume_unique) for each in pair]))
        return merged[:-1][merged[:-1] == merged[1:]]
    (first, in_first), (second, in_second) = (
        (each.ravel(), arange(each.size, device=each.device))
        if assume_unique
        else unique(each, return_index=True)
        for each in pair
    )
    both = concatenate((first, second))
    order = both.argsort(stable=True)
    merged, origins = both[order], concatenate((in_first, in_second))[order]
    twins = flatnonzero(merged[:-1] == merged[1:])
    return merged[twins], origins[twins], origins[twins + 1]


@routine
def union1d(ar1: Any, ar2: Any) -> NDArray:
    """The values in either array, in order."""
    return unique(concatenate((ar1, ar2), None))


@routine
def setdiff1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> NDArray:
    """The values of `ar1` that are not in `ar2`: in order, or with `assume_unique` as they come."""
    ar1, ar2 = as_operands((ar1, ar2))
    values = _as_set(ar1, assume_unique)
    return values[isin(values, ar2, invert=True)]


@routine
def setxor1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> NDArray:
    """The values in just one of the arrays, in order."""
    merged = sort(concatenate([_as_set(each, assume_unique) for each in as_operands((ar1, ar2))]))
    is_alone = _run_starts(merged, equal_nan=False)
    is_alone[:-1] &= merged[:-1] != merged[1:]
    return merged[is_alone]


@routine
def sort_complex(a: Any) -> NDArray:
    """A complex copy, sorted along the last axis by real part and then by imaginary part."""
    ordered = sort(a)
    if ordered.dtype.kind == "c":
        return ordered
    is_short = ordered.dtype.kind in "iu" and ordered.itemsize <= 2
    return ordered.astype(dtypes.COMPLEX64 if is_short else dtypes.COMPLEX128)
