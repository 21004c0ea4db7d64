"""The boundary between a script and other code. Libraries get NumPy's own arrays, as true views."""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType, MethodType, WrapperDescriptorType
from typing import Any

import numpy as np

from ndarray._base import intrinsics
from ndarray._base.callers import callers_frame
from ndarray._core.host import Iterator
from ndarray._runner.ownership import script
from ndarray._runner.placement.calls import run
from ndarray._runner.placement.functions import Function, real_classes
from ndarray._runner.placement.memory import View, lend
from ndarray._runner.placement.policy import account
from ndarray._runner.placement.scipy_calls import version_of as scipy_version

# Calls of ndarray's own functions that leave placement on.
_PASSIVE = frozenset(
    """config configure cuda_available cuda_version current_device devices history install
    jit_cache_stats stats subscribe synchronize""".split()
)
_OURS = Function("ndarray", None, operator.call)
_PARTIAL, _FUNCTION, _METHOD, _BUILT_IN = (
    functools.partial,
    FunctionType,
    MethodType,
    BuiltinFunctionType,
)
_SLOTS = {name for name, x in vars(np.ndarray).items() if type(x) is WrapperDescriptorType}
_SLOTS |= {"__array_finalize__", "__array_wrap__", "__reduce__", "__setstate__"}
_attribute_of_class = type.__getattribute__
_SCIPY = Function("scipy.", operator.call)
_UFUNC, _GENERIC, _NDARRAY, _NDITER = np.ufunc, np.generic, np.ndarray, np.nditer
# By a module's name: its globals, and what calls its functions, or None if they take our arrays.
_callers: dict[Any, tuple[Any, Any]] = {}
adapters: dict[str, Callable[..., Any]] = {}  # by package: what to call in place of `operator.call`
plain_methods: dict[str, Function] = {}  # those of NumPy's own arrays that are placed too
_is_installed = False


def install() -> None:
    """Until then, as in a worker that was sent a function of the script, nothing is wrapped."""
    global _is_installed
    _is_installed = True
    _callers.clear()
    script.when_extended = _callers.clear


def callee(function: Any) -> Any:
    """What a script calls in place of `function`; rewriting.py puts this around each."""
    if isinstance(function, Function):
        return function
    if type(function) is _METHOD and isinstance(function.__self__, View):
        return function
    is_plain = type(function) is _BUILT_IN and type(function.__self__) is _NDARRAY
    if is_plain and _is_installed and function.__name__ in plain_methods:
        return _METHOD(plain_methods[function.__name__], function.__self__)
    if type(function) is type:
        if function is type:
            return _type_of
        if issubclass(function, _GENERIC):
            return function
        if function is _NDITER and account.is_off:  # only ours brings back the writes
            function = Iterator
    caller = _caller_for(_globals_of(function))
    if caller is None or (caller is _OURS and getattr(function, "__name__", "") in _PASSIVE):
        return function
    if caller is _SCIPY:
        return scipy_version(function) or _METHOD(caller, function)
    return _METHOD(caller, function)


def _type_of(*args: Any) -> Any:
    """NumPy's own arrays are of the script's `numpy.ndarray` too."""
    kind: Any = type(*args)
    return next(iter(real_classes)) if kind is np.ndarray else kind


def _globals_of(function: Any) -> Any:
    """Those of its code, whatever it says of itself."""
    kind = type(function)
    if kind is _FUNCTION:
        return function.__globals__
    if kind is _METHOD:
        return _globals_of(function.__func__)
    if kind is _PARTIAL:
        return _globals_of(function.func)
    if kind is _BUILT_IN:
        owner = function.__self__
        name = function.__module__ or (owner if isinstance(owner, type) else type(owner)).__module__
    elif isinstance(function, type) or kind.__name__ == "cython_function_or_method":
        name = function.__module__
    elif kind is _UFUNC and hasattr(sys.modules.get("scipy.special"), function.__name__):
        name = "scipy.special"
    else:
        name = kind.__module__
    return getattr(sys.modules.get(name), "__dict__", None) or {"__name__": name}


def _caller_for(names: Any) -> Any:
    """For code with these globals. Others may go by the same name, as under `exec`."""
    module = names.get("__name__")
    known = _callers.get(module)
    if known is None or known[0] is not names:
        known = _callers[module] = names, None if script.owns(names) else _new_caller(str(module))
    return known[1]


def _new_caller(module: str) -> Any:
    package = module.partition(".")[0]
    if not _is_installed or module.startswith("ndarray._runner"):
        return None
    if package == "ndarray":
        return _OURS
    if package in sys.stdlib_module_names and package not in ("ctypes", "_ctypes"):
        return None
    if package == "scipy":
        return _SCIPY
    return Function(f"{package}.", adapters.get(package, operator.call))


def class_attribute(cls: Any, name: str) -> Any:
    """Of the script's `numpy.ndarray`. NumPy asks for several in each `scalar * x`.

    A subclass may call `numpy.ndarray.__add__(self, other)`, which must not dispatch.
    """
    if name in _SLOTS:
        return Function(f"numpy.ndarray.{name}", getattr(np.ndarray, name))
    return _attribute_of_class(cls, name)


def for_caller(result: Any) -> Any:
    """NumPy's own arrays, if it is a library that has called us."""
    if not isinstance(result, View) and type(result) is not tuple:
        return result
    frame = callers_frame()
    if frame is None or _caller_for(frame.f_globals) is None:
        return result
    return tuple(map(_lent, result)) if type(result) is tuple else _lent(result)


def _lent(value: Any) -> Any:
    return lend(value) if isinstance(value, View) else value


def ufunc_protocol(ufuncs: dict[Any, Function]) -> Callable[..., Any]:
    """`__array_ufunc__`, which the operators of NumPy's arrays and scalars reach."""

    def call(self: Any, ufunc: Any, method: str, *args: Any, **options: Any) -> Any:
        function = ufuncs.get(ufunc) if method == "__call__" else None
        function = function or Function(ufunc.__name__, getattr(ufunc, method))
        return for_caller(run(function, args, options))

    return call


def speed_up_scalars(kind: type, ufuncs: dict[Any, Function]) -> None:
    """NumPy takes longer to reach `__array_ufunc__` from `dt * x` than to multiply a short `x`."""
    add, subtract, multiply, divide = (
        _operator(ufuncs[each]) for each in (np.add, np.subtract, np.multiply, np.divide)
    )
    intrinsics.short_cut(np.float64, kind, add, subtract, multiply, divide)


def _operator(function: Function) -> Callable[[Any, Any], Any]:
    options: dict[str, Any] = {}
    return lambda scalar, array: for_caller(run(function, (scalar, array), options))


def delegated(function: Function) -> Callable[..., Any]:
    """A method that calls `function` on its object's `__wrapped__`."""

    def call(self: Any, *args: Any, **options: Any) -> Any:
        return for_caller(run(function, (self.__wrapped__, *args), options))

    return call
