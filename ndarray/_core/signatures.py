"""The signatures and docstrings of the methods that NDArray forwards to the layers above it.

Type checkers see these classes as its bases. At run time array.py gives each method a body that
passes its arguments on untouched, since a routine is quickest with only those that the user gave.
"""

# mypy: disable-error-code="empty-body"
from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Generic, Protocol, SupportsIndex, TypeVar

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

NDArray = TypeVar("NDArray")  # stands for the class, whose module imports this one
Array = TypeVar("Array", covariant=True)
Integers = SupportsIndex | Sequence[SupportsIndex]  # a shape, or some axes


class Routines(Generic[NDArray]):
    """Each is the function of its name, or an operator's ufunc, called with the array first."""

    def all(
        self,
        axis: Integers | None = None,
        out: NDArray | None = None,
        keepdims: bool = False,
        *,
        where: ArrayLike = True,
    ) -> NDArray:
        """Whether every element is true."""

    def any(
        self,
        axis: Integers | None = None,
        out: NDArray | None = None,
        keepdims: bool = False,
        *,
        where: ArrayLike = True,
    ) -> NDArray:
        """Whether some element is true."""

    def argmax(
        self,
        axis: SupportsIndex | None = None,
        out: NDArray | None = None,
        *,
        keepdims: bool = False,
    ) -> NDArray:
        """The index of the first largest element along `axis`, or in the flattened array."""

    def argmin(
        self,
        axis: SupportsIndex | None = None,
        out: NDArray | None = None,
        *,
        keepdims: bool = False,
    ) -> NDArray:
        """The index of the first smallest element along `axis`, or in the flattened array."""

    def argpartition(
        self,
        kth: ArrayLike,
        axis: SupportsIndex | None = -1,
        kind: str | None = "introselect",
        order: None = None,
        descending: bool | None = None,
    ) -> NDArray:
        """The indices that would put the `kth` element in place. They sort all the others too."""

    def argsort(
        self,
        axis: SupportsIndex | None = -1,
        kind: str | None = None,
        order: None = None,
        *,
        stable: bool | None = None,
        descending: bool | None = None,
    ) -> NDArray:
        """The indices that would sort along an axis. Equal elements always keep their order."""

    def choose(
        self, choices: ArrayLike, out: NDArray | None = None, mode: str = "raise"
    ) -> NDArray:
        """For each element, the one at its place in the choice that it numbers."""

    def clip(
        self,
        min: ArrayLike | None = None,
        max: ArrayLike | None = None,
        out: NDArray | None = None,
        *,
        a_min: ArrayLike | None = None,
        a_max: ArrayLike | None = None,
        **options: Any,
    ) -> NDArray:
        """The elements, limited to a range. Either bound may be None."""

    def cumprod(
        self,
        axis: SupportsIndex | None = None,
        dtype: DTypeLike | None = None,
        out: NDArray | None = None,
    ) -> NDArray:
        """The running product along an axis, or over the flattened array."""

    def cumsum(
        self,
        axis: SupportsIndex | None = None,
        dtype: DTypeLike | None = None,
        out: NDArray | None = None,
    ) -> NDArray:
        """The running sum along an axis, or over the flattened array."""

    def diagonal(self, offset: int = 0, axis1: int = 0, axis2: int = 1) -> NDArray:
        """A read-only view of a diagonal of two axes, which becomes the last axis."""

    def dot(self, b: ArrayLike, out: NDArray | None = None) -> NDArray:
        """Sums products over this array's last axis and the last but one of `b`."""

    def max(
        self,
        axis: Integers | None = None,
        out: NDArray | None = None,
        keepdims: bool = False,
        initial: ArrayLike | None = None,
        where: ArrayLike = True,
    ) -> NDArray:
        """The largest element over the given axes, or over all; NaN if there is one."""

    def mean(
        self,
        axis: Integers | None = None,
        dtype: DTypeLike | None = None,
        out: NDArray | None = None,
        keepdims: bool = False,
        *,
        where: ArrayLike = True,
    ) -> NDArray:
        """The arithmetic mean over the given axes, or over all."""

    def min(
        self,
        axis: Integers | None = None,
        out: NDArray | None = None,
        keepdims: bool = False,
        initial: ArrayLike | None = None,
        where: ArrayLike = True,
    ) -> NDArray:
        """The smallest element over the given axes, or over all; NaN if there is one."""

    def nonzero(self) -> tuple[NDArray, ...]:
        """For each axis, the indices of the true elements. It waits for the device."""

    def prod(
        self,
        axis: Integers | None = None,
        dtype: DTypeLike | None = None,
        out: NDArray | None = None,
        keepdims: bool = False,
        initial: ArrayLike | None = None,
        where: ArrayLike = True,
    ) -> NDArray:
        """The product over the given axes, or over all."""

    def put(self, ind: ArrayLike, v: ArrayLike, mode: str = "raise") -> None:
        """Write `v`, repeated if it is short, at flat indices."""

    def ravel(self, order: str | None = "C") -> NDArray:
        """The elements as a contiguous vector; a view if possible."""

    def repeat(self, repeats: ArrayLike, axis: SupportsIndex | None = None) -> NDArray:
        """Each element `repeats` times in a row; flattened unless `axis` is given."""

    def round(self, decimals: int = 0, out: NDArray | None = None) -> NDArray:
        """The elements rounded to `decimals` places, with halves going to the even neighbour."""

    def searchsorted(
        self, v: ArrayLike, side: str = "left", sorter: ArrayLike | None = None
    ) -> NDArray:
        """Where each of `v` would go in this sorted vector."""

    def squeeze(self, axis: Integers | None = None) -> NDArray:
        """The view without the given axes of length 1, or without all such axes."""

    def std(
        self,
        axis: Integers | None = None,
        dtype: DTypeLike | None = None,
        out: NDArray | None = None,
        ddof: float = 0,
        keepdims: bool = False,
        *,
        where: ArrayLike = True,
        mean: ArrayLike | None = None,
        correction: float | None = None,
    ) -> NDArray:
        """The square root of `var`."""

    def sum(
        self,
        axis: Integers | None = None,
        dtype: DTypeLike | None = None,
        out: NDArray | None = None,
        keepdims: bool = False,
        initial: ArrayLike | None = None,
        where: ArrayLike = True,
    ) -> NDArray:
        """The sum over the given axes, or over all. That of all is a 0-d array, not a float."""

    def swapaxes(self, axis1: int, axis2: int) -> NDArray:
        """The view with two axes swapped."""

    def take(
        self,
        indices: ArrayLike,
        axis: SupportsIndex | None = None,
        out: NDArray | None = None,
        mode: str = "raise",
    ) -> NDArray:
        """The elements at `indices` along an axis, or in the flattened array."""

    def trace(
        self,
        offset: int = 0,
        axis1: int = 0,
        axis2: int = 1,
        dtype: DTypeLike | None = None,
        out: NDArray | None = None,
    ) -> NDArray:
        """The sum along a diagonal of two axes."""

    def var(
        self,
        axis: Integers | None = None,
        dtype: DTypeLike | None = None,
        out: NDArray | None = None,
        ddof: float = 0,
        keepdims: bool = False,
        *,
        where: ArrayLike = True,
        mean: ArrayLike | None = None,
        correction: float | None = None,
    ) -> NDArray:
        """The mean squared distance from the mean, with `ddof` subtracted from the count."""

    def __neg__(self) -> NDArray: ...
    def __pos__(self) -> NDArray: ...
    def __abs__(self) -> NDArray: ...
    def __invert__(self) -> NDArray: ...


class Hooks(Generic[NDArray]):
    """Each is what a layer above registers with `method`."""

    def astype(
        self,
        dtype: DTypeLike | None,
        order: str = "K",
        casting: str = "unsafe",
        subok: bool = True,
        copy: bool = True,
    ) -> NDArray:
        """The elements cast to `dtype`. With `copy=False`, this array if nothing would change."""

    def byteswap(self, inplace: bool = False) -> NDArray:
        """The elements, each with its bytes reversed."""

    def compress(
        self, condition: ArrayLike, axis: SupportsIndex | None = None, out: NDArray | None = None
    ) -> NDArray:
        """The slices along `axis`, or the elements, at which a vector is true."""

    def dump(self, file: Any) -> None:
        """Write a pickle of the array to a path or a binary file."""

    def dumps(self) -> bytes:
        """A pickle of the array."""

    def flatten(self, order: str | None = "C") -> NDArray:
        """The elements as a new vector."""

    def getfield(self, dtype: DTypeLike, offset: int = 0) -> NDArray:
        """A view of each element's bytes from `offset` on, as `dtype`."""

    def partition(
        self,
        kth: ArrayLike,
        axis: SupportsIndex = -1,
        kind: str | None = "introselect",
        order: None = None,
        descending: bool | None = None,
    ) -> None:
        """Put the `kth` element in its sorted position, in place. It sorts all the others too."""

    def resize(self, *shape: Integers, refcheck: bool = True) -> None:
        """Change the shape and the size in place, and fill any new elements with zeros.

        It does not look for other references, and earlier views keep the old elements.
        """

    def setfield(self, value: ArrayLike, /, dtype: DTypeLike, offset: int = 0) -> None:
        """Write `value` to the view that `getfield` gives."""

    def sort(
        self,
        axis: SupportsIndex = -1,
        kind: str | None = None,
        order: None = None,
        *,
        stable: bool | None = None,
        descending: bool | None = None,
    ) -> None:
        """Sort along an axis, in place. Equal elements always keep their order."""

    def tofile(self, fid: Any, /, sep: str = "", format: str = "%s") -> None:
        """Write the elements to a path or a file: as raw bytes, or as text if `sep` is given."""

    def view(self, dtype: DTypeLike | None = None) -> NDArray:
        """The same memory as another dtype. A view whose elements are misaligned is refused."""

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        """A copy on the host, for `numpy.asarray`. The setting `transfers` can forbid it."""

    def __array_ufunc__(self, ufunc: np.ufunc, name: str, *inputs: Any, **options: Any) -> Any:
        """Runs one of NumPy's ufuncs on the device."""

    def __array_function__(
        self, function: Any, types: Collection[type], args: tuple[Any, ...], options: dict[str, Any]
    ) -> Any:
        """Runs one of NumPy's functions on the device, or else on the host with a warning."""

    def __format__(self, spec: str) -> str: ...
    def __repr__(self) -> str: ...
    def __str__(self) -> str: ...


class Flags(Protocol):
    """The type of `x.flags`, whose class is in flags.py."""

    c_contiguous: bool
    f_contiguous: bool
    owndata: bool
    writeable: bool

    def __getattr__(self, name: str) -> bool: ...
    def __getitem__(self, key: str) -> bool: ...
    def __setitem__(self, key: str, value: bool) -> None: ...


class Flat(Protocol[Array]):
    """The type of `x.flat`, whose class is `flatiter`."""

    def __getattr__(self, name: str) -> Any: ...
    def __getitem__(self, key: Any) -> Array: ...
    def __setitem__(self, key: Any, values: Any) -> None: ...
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[Array]: ...
    def __next__(self) -> Array: ...
    def __array__(self) -> np.ndarray: ...
