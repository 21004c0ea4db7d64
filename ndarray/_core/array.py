"""NDArray: a view of a storage. Whatever computes is a routine, reached through `dispatch`."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, overload

import numpy as np

from ndarray._base import intrinsics
from ndarray._base.dtypes import DType, kind
from ndarray._base.layout import (
    Ints,
    Layout,
    as_shape,
    axis_order,
    dense,
    layout_of,
)
from ndarray._core.devices import Device, backend_for
from ndarray._core.dispatch import functions, methods
from ndarray._core.indexing import select
from ndarray._core.signatures import Flags, Flat, Hooks, Integers, Routines
from ndarray._ir.instructions import Backend, Storage, new_storage
from ndarray._ir.records import as_dtype_or_record
from ndarray.errors import ArgumentError, DTypeError, ShapeError

READ_ONLY, SCALAR = 1, 2  # SCALAR marks a stand-in for a NumPy scalar

NUMPY_SCALARS = np.float32, np.float64, np.complex128, np.int32, np.int64  # the usual ones

_UNARY = {
    "__neg__": "negative",
    "__pos__": "positive",
    "__abs__": "absolute",
    "__invert__": "invert",
}

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

    # Any other type gets its own reflected operator.
    Listed = list[Any] | tuple[Any, ...] | range
    Operand: TypeAlias = "NDArray | np.ndarray | np.generic | complex | Listed"
    Operator = Callable[["NDArray", Operand], "NDArray"]
    InPlace = Callable[["NDArray", Any], "NDArray"]

    class Forwarded(Routines["NDArray"], Hooks["NDArray"]): ...
else:
    Forwarded = object


def _routine(name: str) -> Callable[..., NDArray]:
    """A method that is the function `name` with the array as its first argument."""
    name = _UNARY.get(name, name)

    def call(self: NDArray, *args: Any, **kwargs: Any) -> Any:
        return functions[name](self, *args, **kwargs)

    return call


def _hook(name: str) -> Callable[..., Any]:
    """A method that a layer above this one provides."""

    def call(*args: Any, **kwargs: Any) -> Any:
        return methods[name](*args, **kwargs)

    return call


def _operators(name: str) -> tuple[Operator, Operator, InPlace]:
    """The plain, reflected and in-place operators of the ufunc `name`."""

    def takes(self: NDArray, other: object) -> bool:
        """Whether to compute with `other`, rather than leave the operation to its own type."""
        if isinstance(other, list | tuple):  # an integer scalar repeats a sequence
            return not (name == "multiply" and self._flags & SCALAR and self.dtype.kind in "iu")
        return isinstance(other, np.ndarray | np.generic | int | float | complex | range)

    def plain(self: NDArray, other: Operand) -> NDArray:
        if type(other) in _OPERANDS:
            return methods[name](self, other)
        if isinstance(other, np.matrix):
            return methods["with_matrix"](name, self, other)
        return methods[name](self, other) if takes(self, other) else NotImplemented

    def reflected(self: NDArray, other: Operand) -> NDArray:
        if type(other) in _OPERANDS:
            return methods[name](other, self)
        if isinstance(other, np.matrix):
            return methods["with_matrix"](name, other, self)
        return methods[name](other, self) if takes(self, other) else NotImplemented

    def in_place(self: NDArray, other: Any) -> NDArray:
        if not self._flags & SCALAR:
            if type(other) in _OPERANDS or takes(self, other):
                return methods[name](self, other, self)
            if getattr(other, "__array_ufunc__", None):  # a Series, a DataArray or the like
                return getattr(np, name)(self, other, out=self)
        return NotImplemented  # Python falls back on the plain operator, and rebinds

    return plain, reflected, in_place


class Fields:
    """What an array holds. Compiled, this is a struct, and NDArray stays an ordinary class.

    `x[mask]` has no length until the mask is counted, and `_masked` stands for it meanwhile; see
    _numpy/indexing/uncounted.py. Asking for its layout or its storage counts it. Only code that has
    looked at `_masked` may use the `_known` ones, apart from finding the back end.
    """

    __slots__ = (
        "__weakref__",
        "_base",
        "_flags",
        "_known_layout",
        "_known_storage",
        "_masked",
        "_offset",
        "_token",
    )
    _known_layout: Layout
    _known_storage: Storage
    _masked: Any

    @property
    def _layout(self) -> Layout:
        _count(self)
        return self._known_layout

    @property
    def _storage(self) -> Storage:
        _count(self)
        return self._known_storage


def _count(array: Fields) -> None:
    if array._masked is not None:
        methods["count_masked"](array)


class NDArray(Fields, Forwarded):
    """An n-dimensional array on a device. It behaves as `numpy.ndarray` does.

    `NDArray(shape, dtype)` is uninitialised; `asarray`, `zeros` and the like are the usual way.
    Where NumPy gives a scalar, as for `x[0]` or `x.sum()`, the result is a 0-d array on the device,
    which `float` or `item` reads. It cannot be subclassed, and has no `data`, `ctypes` or buffer.

    Examples
    --------
    >>> x = nd.asarray([[1.0, 2.0], [3.0, 4.0]])
    >>> x[0] *= 10
    >>> x.sum(axis=0).tolist(), float(x.max())
    ([13.0, 24.0], 20.0)
    """

    __slots__ = ()
    __array_priority__ = 100.0

    _offset: int
    _base: NDArray | None
    _flags: int
    _token: object  # see Storage

    def __new__(
        cls,
        shape: Integers,
        dtype: DTypeLike = float,
        *,
        order: str | None = None,
        device: str | Device | None = None,
    ) -> NDArray:
        lengths = as_shape(shape)
        layout = dense(lengths, as_dtype_or_record(dtype), axis_order(order, len(lengths)))
        return new_array(backend_for(device), layout)

    def __init_subclass__(cls) -> None:
        raise DTypeError("NDArray cannot be subclassed; hold one in your class instead")

    @property
    def shape(self) -> Ints:
        """The length of each axis. Assigning to it reshapes the array, if that needs no copy."""
        return self._layout.shape

    @shape.setter
    def shape(self, shape: Integers) -> None:
        view = self.reshape(shape)
        if view._storage is not self._storage:
            raise AttributeError(f"the shape {view.shape} needs a copy; use reshape")
        self._known_layout = view._layout

    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        return self._known_layout.dtype

    @property
    def strides(self) -> Ints:
        """The bytes from one element to the next along each axis."""
        return self._layout.strides

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._known_layout.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return self._layout.size

    @property
    def itemsize(self) -> int:
        """The bytes of one element."""
        return self._known_layout.dtype.itemsize

    @property
    def nbytes(self) -> int:
        """The bytes of all the elements."""
        return self._layout.nbytes

    @property
    def base(self) -> NDArray | None:
        """The array whose memory this one views, or None."""
        return self._base

    @property
    def flags(self) -> Flags:
        """Contiguity, ownership and writeability."""
        return methods["flags"](self)

    @property
    def device(self) -> Device:
        """Where the elements are."""
        return Device(self._known_storage.backend.name)

    @property
    def T(self) -> NDArray:
        """The view with the axes reversed."""
        layout = self._layout
        return view_of(self, layout_of(layout.shape[::-1], layout.strides[::-1], layout.dtype))

    @property
    def mT(self) -> NDArray:
        """The view with the last two axes swapped."""
        return functions["matrix_transpose"](self)

    @property
    def real(self) -> NDArray:
        """A view of the real parts."""
        return functions["real"](self)

    @real.setter
    def real(self, value: Any) -> None:
        self.real[...] = value

    @property
    def imag(self) -> NDArray:
        """A view of the imaginary parts; read-only zeros for a real array."""
        return functions["imag"](self)

    @imag.setter
    def imag(self, value: Any) -> None:
        if self.dtype.kind != "c":
            raise DTypeError(f"an array of {self.dtype} has no imaginary part to set")
        self.imag[...] = value

    @property
    def flat(self) -> Flat[NDArray]:
        """The elements in C order, to iterate over, read or write by their flat indices."""
        return methods["flat"](self)

    @flat.setter
    def flat(self, value: Any) -> None:
        self.flat[:] = value

    def __getitem__(self, key: Any) -> NDArray:
        return _get_item(self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        _set_item(self, key, value)

    def __len__(self) -> int:
        if not self._layout.shape:
            raise DTypeError("len() of a 0-d array")
        return self._layout.shape[0]

    def __iter__(self) -> Iterator[NDArray]:
        if not self._layout.shape:
            raise DTypeError("iteration over a 0-d array")
        return (self[index] for index in range(len(self)))

    def __contains__(self, value: Any) -> bool:
        return bool(functions["any"](self == value))

    def to_numpy(self) -> np.ndarray:
        """A copy on the host, as a NumPy array. It waits for the work that the array needs.

        Examples
        --------
        >>> nd.arange(3).to_numpy()
        array([0, 1, 2])
        """
        return methods["download"](self)

    def to_device(self, device: str | Device, /, *, stream: None = None) -> NDArray:
        """This array if it is on `device` already, and otherwise a copy there."""
        if stream is not None:
            raise ArgumentError("to_device takes no stream")
        return functions["asarray"](self, device=device)

    def tolist(self) -> Any:
        """The elements as nested lists of Python scalars."""
        return self.to_numpy().tolist()

    def tobytes(self, order: Literal["C", "F", "A", "K"] | None = "C") -> bytes:
        """The elements' bytes."""
        return self.to_numpy().tobytes(order)

    def __bytes__(self) -> bytes:
        if not self.shape and self.dtype.kind in "iu":  # to `bytes`, an index is a length
            return bytes(operator.index(self))
        return self.tobytes()

    def item(self, *index: Integers) -> Any:
        """One element as a Python scalar: the only one, or that at a flat or a full index."""
        if not index:
            if self._layout.size != 1:
                raise ShapeError(f"only an array of size 1 converts to a scalar, not {self.shape}")
            return methods["item"](self)
        key = index[0] if isinstance(index[0], tuple) else index
        return (self.reshape(-1) if len(key) == 1 else self)[*key, ...].item()

    def fill(self, value: Any) -> None:
        """Set every element to `value`."""
        self[...] = value

    def setflags(
        self, write: bool | None = None, align: bool | None = None, uic: bool | None = None
    ) -> None:
        """Allow or forbid writing."""
        if write is not None:
            self.flags.writeable = bool(write)

    def __bool__(self) -> bool:
        if self._layout.size != 1:
            raise ShapeError(
                f"the truth value of an array with {self.size} elements is ambiguous; "
                "use a.any() or a.all()"
            )
        return bool(methods["item"](self))

    def __int__(self) -> int:
        return int(_scalar(self, "int"))

    def __float__(self) -> float:
        return float(_scalar(self, "float"))

    def __complex__(self) -> complex:
        return complex(_scalar(self, "complex"))

    def __index__(self) -> int:
        if kind(self.dtype) not in "iu":
            raise DTypeError(f"only an integer array converts to an index, not one of {self.dtype}")
        return operator.index(_scalar(self, "an index"))

    @overload
    def __round__(self, ndigits: None = None) -> int: ...
    @overload
    def __round__(self, ndigits: int) -> NDArray: ...
    def __round__(self, ndigits: int | None = None) -> Any:
        return round(_scalar(self, "int")) if ndigits is None else self.round(ndigits)

    def __trunc__(self) -> int:
        return math.trunc(_scalar(self, "int"))

    def __hash__(self) -> int:
        if not self._flags & SCALAR:
            raise DTypeError("unhashable type: 'NDArray'")
        return hash(self.item())

    def __copy__(self) -> NDArray:
        return self.copy("K")

    def __deepcopy__(self, memo: object) -> NDArray:
        return self.copy("K")

    def __reduce__(self) -> Any:
        return methods["__reduce__"](self)

    def copy(self, order: str = "C") -> NDArray:
        """A new array with the same elements."""
        result: NDArray = functions["copy"](self, order)
        result._flags = self._flags & SCALAR
        return result

    def conjugate(self, out: NDArray | None = None, /) -> NDArray:
        """The complex conjugate. A real array is its own, and is not copied."""
        return self if out is None and self.dtype.kind != "c" else functions["conjugate"](self, out)

    conj = conjugate

    def reshape(self, *shape: Integers, order: str = "C", copy: bool | None = None) -> NDArray:
        """The same elements under a new shape, given as a tuple or as several integers."""
        lengths = shape[0] if len(shape) == 1 else shape
        return functions["reshape"](self, lengths, order=order, copy=copy)

    def transpose(self, *axes: Integers | None) -> NDArray:
        """The view with the axes in a new order, by default reversed."""
        order = axes[0] if len(axes) == 1 else axes or None
        return functions["transpose"](self, order)

    __add__, __radd__, __iadd__ = _operators("add")
    __sub__, __rsub__, __isub__ = _operators("subtract")
    __mul__, __rmul__, __imul__ = _operators("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _operators("divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators("floor_divide")
    __mod__, __rmod__, __imod__ = _operators("remainder")
    __pow__, __rpow__, __ipow__ = _operators("power")
    __matmul__, __rmatmul__, __imatmul__ = _operators("matmul")
    __and__, __rand__, __iand__ = _operators("bitwise_and")
    __or__, __ror__, __ior__ = _operators("bitwise_or")
    __xor__, __rxor__, __ixor__ = _operators("bitwise_xor")
    __lshift__, __rlshift__, __ilshift__ = _operators("left_shift")
    __rshift__, __rrshift__, __irshift__ = _operators("right_shift")
    __lt__ = _operators("less")[0]
    __le__ = _operators("less_equal")[0]
    __gt__ = _operators("greater")[0]
    __ge__ = _operators("greater_equal")[0]
    if TYPE_CHECKING:

        def __eq__(self, other: object) -> NDArray: ...  # type: ignore[override]
        def __ne__(self, other: object) -> NDArray: ...  # type: ignore[override]
        def __divmod__(self, other: Operand) -> tuple[NDArray, NDArray]: ...
        def __rdivmod__(self, other: Operand) -> tuple[NDArray, NDArray]: ...
    else:
        __eq__, __ne__ = _operators("equal")[0], _operators("not_equal")[0]
        __divmod__, __rdivmod__ = _operators("divmod")[:2]

    def __array_namespace__(self, /, *, api_version: str | None = None) -> Any:
        return methods["__array_namespace__"](self, api_version=api_version)

    def __dlpack__(
        self,
        /,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        return methods["__dlpack__"](self, stream, max_version, dl_device, copy)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return methods["__cuda_array_interface__"](self)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._storage.backend.dlpack_device


def _forward(declared: type, forwarder: Callable[[str], Callable[..., Any]]) -> None:
    """Give NDArray a method for each declared one, with its signature and its docstring."""
    for name, signature in vars(declared).items():
        if type(signature) is FunctionType:
            method = functools.wraps(signature)(forwarder(name))
            method.__qualname__ = f"NDArray.{name}"
            setattr(NDArray, name, method)


_forward(Routines, _routine)
_forward(Hooks, _hook)
_ARRAY_TYPE = NDArray  # compiled, this name costs no look-up
# The types that operators take without a closer look.
OPERANDS = _OPERANDS = frozenset((NDArray, int, float, bool, complex, *NUMPY_SCALARS))


def new_array(backend: Backend, layout: Layout, flags: int = 0) -> NDArray:
    """An array with a storage of its own, which has no memory yet."""
    array = intrinsics.instance(Fields, _ARRAY_TYPE)
    array._known_storage = new_storage(backend, layout)
    array._token = array._known_storage.token
    array._offset = 0
    array._known_layout = layout
    array._base = array._masked = None
    array._flags = flags
    return array


def view_of(array: NDArray, layout: Layout, offset: int = 0, flags: int = 0) -> NDArray:
    """Another view of the same storage, starting `offset` bytes further on."""
    if array._flags & SCALAR:
        array = functions["copy"](array)  # nothing may alias a scalar
    _count(array)
    view = intrinsics.instance(Fields, _ARRAY_TYPE)
    view._known_storage, view._masked = array._known_storage, None
    view._token = array._known_storage.token  # its own, since `resize` gives the base another
    view._offset = array._offset + offset
    view._known_layout = layout
    base = array._base
    view._base = array if base is None else base
    view._flags = array._flags | flags
    return view


def _scalar(array: NDArray, what: str) -> Any:
    _count(array)
    if shape := array._known_layout.shape:
        raise DTypeError(f"only a 0-d array converts to {what}, and the shape is {shape}")
    return methods["item"](array)


def _get_item(array: NDArray, key: Any) -> NDArray:
    _count(array)
    found = select(array._known_layout, key)
    if found is None:
        return methods["read_selection"](array, key)
    if found.is_element:
        return methods["snapshot"](array, found.layout, found.offset)
    return view_of(array, found.layout, found.offset)


def _set_item(array: NDArray, key: Any, value: Any) -> None:
    _count(array)
    found = select(array._known_layout, key)
    if found is None:
        return methods["write_selection"](array, key, value)
    return methods["assign"](array, found.layout, found.offset, found.is_element, value)
