"""A script's array. It is the script's `numpy.ndarray`, and does all that NumPy's does."""

from __future__ import annotations

import copyreg
import operator
from collections.abc import Callable, Iterator
from types import GenericAlias
from typing import Any

import numpy as np

from ndarray._core.array import SCALAR, NDArray
from ndarray._core.dispatch import methods
from ndarray._runner.placement import libraries, memory, work
from ndarray._runner.placement.calls import as_method, binary_operator
from ndarray._runner.placement.functions import Function, real_classes
from ndarray._runner.placement.memory import View, either_view, host_view, lend
from ndarray._runner.placement.work import FREE, READS
from ndarray.errors import Error

_OPERATORS = {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "truediv": "divide",
    "pow": "power",
    "floordiv": "floor_divide",
    "mod": "remainder",
    "matmul": "matmul",
    "and": "bitwise_and",
    "or": "bitwise_or",
    "xor": "bitwise_xor",
    "lshift": "left_shift",
    "rshift": "right_shift",
}
_COMPARISONS = {
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
    "eq": "equal",
    "ne": "not_equal",
}
_OTHERS = "abs bool complex contains copy float format index int invert neg pos reduce_ex repr str"
ufuncs: dict[Any, Function] = {}  # by NumPy's own
_unheard: list[Error] = []


class _Kind(type):
    """NumPy's own arrays are instances too, and subclasses are those of NumPy's class."""

    def __new__(cls, name: str, bases: tuple[type, ...], names: dict[str, Any]) -> Any:
        if View in bases:
            return super().__new__(cls, name, bases, names)
        return type(name, tuple(np.ndarray if each is Array else each for each in bases), names)

    def __instancecheck__(cls, instance: Any) -> bool:
        if type(instance) is NDArray:
            return not instance._flags & SCALAR
        return isinstance(instance, np.ndarray | View)

    def __subclasscheck__(cls, other: type) -> bool:
        return issubclass(other, np.ndarray | View | NDArray)

    def __repr__(cls) -> str:
        return repr(np.ndarray)

    __getattribute__ = libraries.class_attribute


def _attribute(name: str) -> property:
    """One that is a view."""
    read = operator.attrgetter(name)

    def write(self: View, value: Any) -> None:
        _HOST(setattr, self, name, value)

    return property(as_method(Function(f"ndarray.{name}", read, read, FREE)), write)


def _described(name: str) -> property:
    return property(lambda self: getattr(either_view(self), name))


def _addressed(name: str) -> property:
    """One that gives the memory's address, which anyone may use at any later time."""

    def read(self: View) -> Any:
        values = self.__array__()  # type: ignore[attr-defined]
        self._memory.is_fixed = True
        return getattr(values, name)

    return property(read)


class _Flat:
    """NumPy's `flatiter`, which takes no other arrays than its own for keys."""

    def __init__(self, flat: Any) -> None:
        self._flat = flat

    def __getitem__(self, key: Any) -> Any:
        return _HOST(operator.getitem, self._flat, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        _HOST(operator.setitem, self._flat, key, value)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._flat, name)

    def __iter__(self) -> Iterator[Any]:
        return self._flat

    def __eq__(self, other: object) -> Any:
        return self._flat == other

    def __next__(self) -> Any:
        return next(self._flat)

    def __len__(self) -> int:
        return len(self._flat)


class Array(View, metaclass=_Kind):
    __slots__ = ()
    __hash__ = None  # type: ignore[assignment]
    __array_priority__ = 0.0
    device = "cpu"
    base = property(operator.attrgetter("_base"))
    T, mT, real, imag = map(_attribute, ("T", "mT", "real", "imag"))
    itemsize, nbytes, strides = map(_described, ("itemsize", "nbytes", "strides"))
    ctypes, __array_interface__ = map(_addressed, ("ctypes", "__array_interface__"))
    __array_ufunc__ = libraries.ufunc_protocol(ufuncs)

    def __new__(cls, *args: Any, **options: Any) -> Any:
        return _HOST(np.ndarray.__new__, cls, *args, **options)

    def __class_getitem__(cls, key: Any) -> GenericAlias:
        return GenericAlias(np.ndarray, key)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if _unheard:
            raise _unheard.pop()
        values = lend(self)
        if not self._memory.is_held:
            self._memory.leave_device()
        return np.asarray(values, dtype, copy=copy)

    def __buffer__(self, flags: int) -> memoryview:
        try:
            return self.__array__().data
        except Error as error:  # a deferred one: NumPy ignores it here, and tries `__array__` next
            _unheard.append(error)
            raise

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        plain = getattr(function, "__wrapped__", function)
        return libraries.for_caller(Function(function.__name__, plain)(*args, **options))

    def __iter__(self) -> Iterator[Any]:
        is_mirrored = self._memory.on_host and self._memory.on_device  # a view would end that
        if not self.ndim or (self.ndim == 1 and not is_mirrored):
            return iter(self.__array__())
        return map(self.__getitem__, range(len(self)))

    def __deepcopy__(self, memo: object) -> Any:
        return self.copy("K")  # type: ignore[attr-defined]

    @property
    def __array_struct__(self) -> Any:
        """NumPy prefers it to `__array_interface__`, and it pins the memory only while in use."""
        return self.__array__().__array_struct__

    @property
    def flat(self) -> Any:
        return _Flat(self.__array__().flat)

    @flat.setter
    def flat(self, value: Any) -> None:
        _HOST(setattr, self, "flat", value)

    @property
    def data(self) -> memoryview:
        return self.__array__().data

    @property
    def flags(self) -> Any:
        values = host_view(self)
        self._device = None  # the next one is read-only if this one has been made so
        return values.flags

    def _as_ours(self) -> Any:
        """For ndarray's own functions: an NDArray of the same memory, unless that is pinned."""
        if memory.lock._is_owned():  # type: ignore[attr-defined]
            raise NotImplementedError  # a call that is being placed has hidden it in a container
        return _OURS(self)

    def to_numpy(self) -> np.ndarray:
        return self.__array__().copy("K")

    def setflags(self, write: Any = None, align: Any = None, uic: Any = None) -> None:
        if write is not None:
            self.flags.writeable = write

    def resize(self, *shape: Any, refcheck: bool = True) -> None:
        values = self.__array__().copy("K")
        values.resize(*shape, refcheck=False)
        if values.size == self.size or self._base is not None:  # only the layout may change
            host_view(self).resize(*shape)
        else:
            new: Any = memory.from_host(values, [])
            self._memory, self._host, self._token = new._memory, values, new._token
        self._device = None


_OURS = Function("ndarray", None, lambda x: x)
_HOST = Function("numpy.ndarray.", operator.call)


def _method(name: str, host: Any) -> Callable[..., Any]:
    weight, count = work.work_of(name)
    device = None if name in work.ON_HOST else getattr(NDArray, name, None)
    if weight == READS and name not in ("item", "__bool__"):

        def device(array: NDArray, *args: Any, **options: Any) -> Any:
            return host(array.to_numpy(), *args, **options)

    label = f"numpy.ndarray.{name}"
    function = Function(label, host, device, weight, count)
    if weight > FREE and device is not None:
        libraries.plain_methods[name] = function
    return as_method(function)


def _operator(name: str, ufunc: str, is_in_place: bool = False) -> Function:
    weight, count = (3, work.broadcast) if ufunc == "power" else work.work_of(ufunc)
    host, ours = getattr(operator, f"__{'i' * is_in_place}{name}__"), methods[ufunc]
    device = (lambda a, b: ours(a, b, a)) if is_in_place else ours
    return Function(f"numpy.{ufunc}", host, device, weight, count, is_in_place)


def _members() -> Iterator[tuple[str, Any]]:
    public = [name for name in dir(np.ndarray) if name[0] != "_" and not hasattr(Array, name)]
    special = [
        f"__{name}__" for name in (*_OTHERS.split(), "array_namespace", "dlpack", "dlpack_device")
    ]
    for name in public + special:
        yield name, _method(name, getattr(np.ndarray, name))
    for name, ufunc in (_OPERATORS | _COMPARISONS).items():
        yield f"__{name}__", binary_operator(_operator(name, ufunc))
    for name, ufunc in _OPERATORS.items():
        yield f"__r{name}__", binary_operator(_operator(name, ufunc), is_reflected=True)
        yield f"__i{name}__", binary_operator(_operator(name, ufunc, is_in_place=True))
    pair = Function("numpy.divmod", divmod, methods["divmod"], 12, work.broadcast)
    yield "__divmod__", lambda self, other: pair(self, other)
    yield "__rdivmod__", lambda self, other: pair(other, self)


for _name, _member in list(_members()):
    setattr(Array, _name, _member)
Array.__module__, Array.__name__, Array.__qualname__ = "numpy", "ndarray", "ndarray"
copyreg.pickle(_Kind, lambda _: (operator.getitem, ((np.ndarray,), 0)))
real_classes[Array] = np.ndarray
_GET = Function("indexing", operator.getitem, operator.getitem, 1, work.selection)
_SET = Function("assignment", operator.setitem, operator.setitem, 1, work.selection, True)
_GET.inputs = _SET.inputs = 3
memory.register(Array, _GET, _SET)
