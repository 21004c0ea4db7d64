"""How much work each of NumPy's functions is on the host: a weight, and a count of elements.

A weight of 1 is an addition. A count gets a call's arguments, which need not be valid.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ndarray._base import intrinsics
from ndarray._ir.operations import UFUNCS
from ndarray._runner.draws.methods import MIN_ON_DEVICE
from ndarray._runner.placement.memory import (
    View,
    is_basic,
    is_host_vector,
    shape_of,
    size_of,
    strides_of,
)

FREE, READS = 0.0, -1.0  # the weights of views, and of calls that only show elements
Arguments = tuple[Any, ...]
Options = dict[str, Any]
Count = Callable[[Arguments, Options], float]
Work = tuple[float, Count | None]

_NDARRAY, _BOOL = np.ndarray, np.dtype(bool)
_PRODUCT = 0.03  # a multiplication and an addition in BLAS
_ALONE, _CORES = 1e7, 4.0  # it shares any more of those among cores
CACHED = _CACHED = 8192  # elements, which are as quick to reach however far apart they lie
_FACTORISED = 512  # the order below which LAPACK is ahead on one matrix


def elements(shape: tuple[int, ...]) -> float:
    count = 1.0
    for length in shape:
        count *= length
    return count


def _shape(value: Any) -> tuple[int, ...]:
    if isinstance(value, View):
        return shape_of(value)
    return value.shape if type(value) is _NDARRAY else ()


def _size(value: Any) -> float:
    return size_of(value) if isinstance(value, View) else elements(_shape(value))


def spread(args: Arguments) -> float:
    """How many times slower they are for wide elements, or for gaps, as in a matrix's column."""
    widest = 8.0
    for value in args:
        if isinstance(value, View) and size_of(value) > _CACHED:
            nearest = 512.0
            for stride in strides_of(value):
                nearest = min(nearest, abs(float(stride)) or nearest)
            widest = max(widest, nearest)
    return math.sqrt(widest / 8)


def _common(shapes: list[tuple[int, ...]]) -> float:
    """The elements of their broadcast."""
    count, rank = 1.0, 0
    for shape in shapes:
        rank = max(rank, len(shape))
    for axis in range(1, rank + 1):
        longest = 0.0
        for shape in shapes:
            if axis <= len(shape):
                longest = max(longest, float(shape[-axis]))
        count *= longest
    return count


def broadcast(args: Arguments, options: Options) -> float:
    return _common([_shape(value) for value in args])


def _in_blas(steps: float) -> float:
    return (min(steps, _ALONE) + max(steps - _ALONE, 0.0) / _CORES) * _PRODUCT


def product(args: Arguments, options: Options) -> float:
    """Of `@` and its kind: the operands, the result and the multiplications."""
    a, b = _shape(args[0]), _shape(args[1])
    left, right = elements(a), elements(b)
    if len(a) < 2 or len(b) < 2:
        return max(left, right) / 2
    rows, inner, columns = a[-2], a[-1] or 1, b[-1]
    multiplications = max(left * columns, right * rows)
    return left + right + multiplications / inner + _in_blas(multiplications)


def _pairs(args: Arguments, options: Options) -> float:
    return _size(args[0]) * _size(args[1])


def _distances(args: Arguments, options: Options) -> float:
    others = _shape(args[1]) if len(args) > 1 else ()
    return _size(args[0]) * (others or _shape(args[0]))[0]


def _grid(args: Arguments, options: Options) -> float:
    return math.prod(map(_size, args))


def _contraction(args: Arguments, options: Options) -> float:
    """Of `einsum`, which loops over every subscript."""
    terms = str(args[0]).partition("->")[0].replace(" ", "").split(",")
    lengths: dict[str, int] = {}
    largest = 0.0
    for term, operand in zip(terms, args[1:], strict=False):
        letters, shape = term.rpartition(".")[2], _shape(operand)
        lengths.update(zip(letters[::-1], shape[::-1], strict=False))
        largest = max(largest, elements(shape))
    return max(largest, math.prod(lengths.values()))


def _factorisation(args: Arguments, options: Options) -> float:
    *batch, rows, columns = _shape(args[0])
    count, steps = math.prod(batch), _in_blas(2.0 * rows * columns * min(rows, columns))
    return count * (steps + 1000) - _in_blas(2.0 * _FACTORISED**3)


def selection(args: Arguments, options: Options) -> float:
    """Of indexing: about the elements that the key chooses, or those of the value."""
    key, count = args[1], _size(args[2]) if len(args) > 2 else 1.0
    if is_basic(key):
        return count
    if is_host_vector(args[0]) and is_host_vector(key):  # the rest would take longer than NumPy
        view = key
        return max(count, size_of(view) * (1 if intrinsics.dtype_of(view._host) is _BOOL else 3))
    shape, items = _shape(args[0]), key if type(key) is tuple else (key,)
    indices, others, weight, axis = [], elements(shape), 3.0, 0
    for position, item in enumerate(items):
        if item is Ellipsis:
            axis = position + 1 - len(items)
        elif type(item) is slice:
            axis += 1
        elif item is not None:
            own, axes = _shape(item), 1
            if own and item.dtype is _BOOL:
                weight, axes = 1.0, len(own)  # a mask reads in order
            for _ in range(axes):
                others, axis = others / max(float(shape[axis]), 1.0), axis + 1
            indices.append((len(item),) if type(item) is list else own)
    return max(count, weight * _common(indices) * others)


def _count_of(shape: Any) -> float:
    if type(shape) is tuple or type(shape) is list:
        return elements(tuple(shape))
    return 1.0 if shape is None else float(shape)


def _sized(position: int, name: str) -> Count:
    """For a function that is told the shape of its result."""

    def count(args: Arguments, options: Options) -> float:
        return _count_of(args[position] if len(args) > position else options.get(name))

    return count


def drawn(position: int | None, skipped: int) -> Count:
    """For a random draw whose size is one argument or, with no position, all of them."""
    sized = None if position is None else _sized(position + skipped, "size")

    def count(args: Arguments, options: Options) -> float:
        found = sized(args, options) if sized else elements(args[skipped:])
        return found if found >= MIN_ON_DEVICE else 0.0

    return count


def _square(args: Arguments, options: Options) -> float:
    return float(args[0]) * float(args[1] if len(args) > 1 and args[1] else args[0])


def _range(args: Arguments, options: Options) -> float:
    span = args[0] if len(args) == 1 else args[1] - args[0]
    return float(span) / float(args[2] if len(args) > 2 else options.get("step", 1))


def _ranges(args: Arguments, options: Options) -> float:
    """Of `mgrid`."""
    count = 1.0
    for each in args[0] if type(args[0]) is tuple else args[:1]:
        span, step = each.stop - (each.start or 0), each.step or 1
        count *= abs(step) if isinstance(step, complex) else span / step
    return count


def _repeated(args: Arguments, options: Options) -> float:
    return _size(args[0]) * (1.0 if _shape(args[1]) else _count_of(args[1]))


def _joined(args: Arguments, options: Options) -> float:
    parts = args[0]
    return sum(map(_size, parts)) if type(parts) is list or type(parts) is tuple else _size(parts)


_NAMES: dict[Work, str] = {
    (FREE, None): """T array_split as_strided asanyarray asarray ascontiguousarray asfortranarray
        atleast_1d atleast_2d atleast_3d broadcast_arrays broadcast_to can_cast common_type diagonal
        dsplit expand_dims flip fliplr flipud hsplit imag iscomplexobj isfortran isrealobj isscalar
        ix_ mT matrix_transpose may_share_memory moveaxis ndim permute_dims ravel real require
        reshape result_type rollaxis rot90 shape shares_memory size sliding_window_view split
        squeeze swapaxes transpose unstack view vsplit""",
    (READS, None): """__bool__ __complex__ __float__ __format__ __index__ __int__ __reduce_ex__
        __repr__ __str__ item tobytes tolist""",
    (1, broadcast): "clip isclose where",
    (1, product): "dot inner matmul matvec tensordot vecmat",
    (1, _pairs): "kron outer",
    (0.3, _pairs): "convolve correlate",
    (3, _pairs): "convolve2d correlate2d ndimage.convolve ndimage.correlate",
    (1, _distances): "cdist pdist",
    (2, _grid): "meshgrid",
    (2, _ranges): "mgrid",
    (2, _contraction): "einsum",
    (0.5, _factorisation): "cho_factor cholesky",
    (1, _factorisation): "det inv lstsq lu_factor qr slogdet solve",
    (4, _factorisation): "cond eigvalsh expm matrix_power matrix_rank pinv svdvals",
    (1, _sized(0, "shape")): "empty full indices ones zeros",
    (2, _sized(2, "num")): "geomspace linspace logspace",
    (1, _square): "eye identity tri",
    (1, _range): "arange",
    (2, _repeated): "repeat tile",
    (1, _joined): "column_stack concat concatenate dstack hstack stack vstack",
    (4, None): "bincount cross cumprod cumsum gradient nanmean nanstd nansum pad std take var",
    (20, None): """argsort at digitize fft fft2 fftn histogram histogram2d histogramdd ifft ifft2
        ifftn interp irfft irfft2 irfftn isin lexsort median percentile quantile rfft rfft2 rfftn
        searchsorted signal.convolve signal.correlate sort unique""",
}
_WORK = {name: work for work, names in _NAMES.items() for name in names.split()}
_WORK |= {
    name: (1 if each.cost <= 2 else 3 if each.cost <= 8 else 12, broadcast)
    for name, each in UFUNCS.items()
}

# These read or write files, call Python, or keep their operands. The rest have several right
# answers, such as the signs of eigenvectors, of which the device would give another.
ON_HOST = frozenset(
    """apply_along_axis apply_over_axes array2string array_repr array_str from_dlpack frombuffer
    fromfile fromfunction fromiter fromstring genfromtxt iterable load loadtxt mask_indices
    piecewise save savetxt savez savez_compressed tofile dump dumps
    __array_namespace__ __dlpack__ __dlpack_device__
    argpartition eig eigh eigvals partition roots svd top_k unique_values""".split()
)


def work_of(name: str, default: Work = (1, None)) -> Work:
    """For a function, a method or an operator's ufunc."""
    return _WORK.get(name, default)
