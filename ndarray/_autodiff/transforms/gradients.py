"""`grad`, `value_and_grad` and `vjp`."""

from __future__ import annotations

import contextlib
import functools
import gc
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, overload

import numpy as np

from ndarray._autodiff.arguments import Copies
from ndarray._autodiff.calls import Place
from ndarray._autodiff.cotangents import Cotangents, Variable
from ndarray._autodiff.history import History
from ndarray._autodiff.listening import listening
from ndarray._autodiff.traces import backward_pass
from ndarray._autodiff.windows import (
    real_dtype,
)
from ndarray._base import dtypes
from ndarray._base.layout import Layout
from ndarray._core import trees
from ndarray._core.array import NDArray
from ndarray._core.recording.elementwise import filled
from ndarray._core.transfers import as_operand, common_backend
from ndarray._ir.instructions import Backend
from ndarray.errors import ArgumentError, DTypeError

Rest = ParamSpec("Rest")
Result = TypeVar("Result")
Leaf = NDArray | np.ndarray | complex

YOUNG_OBJECTS = 1 << 14
_is_pacing = threading.Lock()


class Gradient(Protocol[Rest]):
    """What `grad` gives by default. The gradient by nested arrays is nested alike."""

    @overload
    def __call__(self, x: Leaf, /, *args: Rest.args, **options: Rest.kwargs) -> NDArray: ...
    @overload
    def __call__(self, x: Any, /, *args: Rest.args, **options: Rest.kwargs) -> Any: ...


def _argument(leaf: Any, backend: Backend) -> NDArray | None:
    if leaf is None:
        return None
    if not isinstance(leaf, NDArray | np.ndarray | np.generic | int | float | complex):
        raise DTypeError(
            "a gradient is taken by arrays and floats, which may nest in lists, tuples and dicts, "
            f"not by {type(leaf).__name__}"
        )
    array = as_operand(leaf, backend)
    if real_dtype(array.dtype) is None:
        raise DTypeError(f"a gradient is taken by floats or complex numbers, not {array.dtype}")
    return array if isinstance(leaf, NDArray | np.ndarray) else array[()]


class _Pullback:
    """A call of a function on copies of its arguments, and the way back through it."""

    def __init__(
        self, function: Callable[..., Any], arguments: Sequence[Any], has_aux: bool
    ) -> None:
        given = trees.leaves(arguments)
        backend = common_backend([x for x in given if type(x) is NDArray][:1])
        originals = [_argument(leaf, backend) for leaf in given]
        self._arguments = trees.mapped(tuple(arguments), lambda _: None)
        history = History()
        copies = Copies(history.saver)
        with listening(history):
            try:
                own = [None if x is None else copies.of(x) for x in originals]
                self._inputs = [None if x is None else _started(x, history) for x in own]
                self.result = function(*trees.rebuilt(self._arguments, own))
                del own
                out = _without_aux(self.result) if has_aux else self.result
                self._outputs = [_output(x, history) for x in trees.leaves(out)]
            finally:
                copies.end()
        self._out, self._steps = trees.mapped(out, lambda _: None), history.steps
        self._latest = history.latest

    def __call__(self, cotangent: Any, is_last: bool = False) -> tuple[Any, ...]:
        """The last time, each step goes once it is taken, and with it the values that it saved."""
        given = trees.leaves_like(self._out, cotangent, "the cotangent")
        places, seeds = [], []
        for place, g in zip(self._outputs, given, strict=True):
            if place and g is not None and real_dtype(place.window.layout.dtype) is not None:
                places.append(place)
                seeds.append(place.checked(g, "a cotangent"))
        steps = self._steps if is_last else self._steps[:]

        def take_steps() -> list[NDArray]:
            cotangents = Cotangents()
            for place in places:
                place.add(cotangents, seeds.pop(0))
            while steps:
                steps.pop()(cotangents)
            return [_gradient(cotangents, *each) for each in self._inputs if each]

        found = iter(
            backward_pass((self._latest, *places, *self._inputs), steps, seeds, take_steps)
        )
        return trees.rebuilt(self._arguments, [each and next(found) for each in self._inputs])


def _started(copy: NDArray, history: History) -> tuple[Variable, Layout, int]:
    return history.start(copy).variable, copy._layout, copy._flags


def _gradient(cotangents: Cotangents, variable: Variable, layout: Layout, flags: int) -> NDArray:
    if variable in cotangents:
        gradient = cotangents.pop(variable).result(layout).conj()
    else:
        gradient = filled(variable.backend, layout, 0)
    gradient._flags = flags
    return gradient


def _without_aux(result: Any) -> Any:
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise DTypeError(f"with has_aux the function must return a pair, not {_described(result)}")
    return result[0]


def _output(leaf: Any, history: History) -> Place | None:
    if leaf is not None and type(leaf) is not NDArray:
        raise DTypeError(
            f"the function must return arrays, not {_described(leaf)}, which no gradient can pass "
            "through; return other values with has_aux"
        )
    return None if leaf is None else Place.of(leaf, history)


def _described(value: Any) -> str:
    if type(value) is NDArray:
        return f"an array of shape {value.shape} and {value.dtype}"
    return f"a {type(value).__name__}"


@overload
def vjp(
    f: Callable[..., Result], *arguments: Any
) -> tuple[Result, Callable[[Any], tuple[Any, ...]]]: ...
@overload
def vjp(f: Callable[..., Any], *arguments: Any, has_aux: bool) -> tuple[Any, ...]: ...
def vjp(f: Callable[..., Any], *arguments: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`f(*arguments)`, and the function from that result's cotangent to a tuple of the arguments'.

    Parameters
    ----------
    f : function
        It may return nested lists, tuples and dicts of arrays, of any shape.
    *arguments
        What it is differentiated by, as for `grad`.
    has_aux : bool
        Whether `f` returns a pair, whose second part is not differentiated and comes third here.

    Returns
    -------
    out : arrays
        The result of `f`.
    backward : function
        It can be called many times, and holds what it needs until it is dropped.

    Raises
    ------
    DTypeError
        If an argument is of integers, or `f` returns anything but arrays.
    ShapeError
        From `backward`, if a cotangent has another shape than its result.

    Examples
    --------
    >>> out, backward = nd.vjp(nd.square, nd.asarray([1.0, 3.0]))
    >>> backward(nd.asarray([1.0, 10.0]))[0].tolist()
    [2.0, 60.0]
    """
    pullback = _Pullback(f, arguments, has_aux)
    result, pullback.result = pullback.result, None

    def backward(cotangent: Any) -> tuple[Any, ...]:
        return pullback(cotangent)

    return (result[0], backward, result[1]) if has_aux else (result, backward)


@contextlib.contextmanager
def _pacing_collector() -> Iterator[None]:
    """What a backward pass needs would outlive the young generations, and set off full collections.

    So the garbage collector waits for more new objects. One gradient at a time sees to that.
    """
    if not _is_pacing.acquire(blocking=False):
        yield
        return
    young, *older = gc.get_threshold()
    try:
        gc.set_threshold(young and max(young, YOUNG_OBJECTS), *older)
        yield
    finally:
        gc.set_threshold(young, *older)
        _is_pacing.release()


def _positions(argnums: Any) -> tuple[int, ...]:
    numbers = tuple(argnums) if isinstance(argnums, tuple | list) else (argnums,)
    if not all(type(number) is int for number in numbers):
        raise DTypeError(f"argnums must be an integer or a tuple of them, not {argnums!r}")
    return numbers


@overload
def value_and_grad(
    f: Callable[Concatenate[Any, Rest], Any],
) -> Callable[Concatenate[Any, Rest], tuple[NDArray, Any]]: ...
@overload
def value_and_grad(
    f: Callable[..., Any], argnums: int | Sequence[int] = 0, *, has_aux: bool = False
) -> Callable[..., tuple[Any, Any]]: ...
def value_and_grad(
    f: Callable[..., Any], argnums: int | Sequence[int] = 0, *, has_aux: bool = False
) -> Callable[..., tuple[Any, Any]]:
    """The function that gives both what `f` returns and its gradient, from one call of `f`.

    Parameters
    ----------
    f, argnums, has_aux
        As for `grad`, whose errors it has too.

    Returns
    -------
    function
        Gives `(value, gradient)`, or with `has_aux`, `((value, aux), gradient)`.

    Examples
    --------
    >>> value, grads = nd.value_and_grad(lambda p: p["a"] * p["b"])({"a": 2.0, "b": 5.0})
    >>> float(value), float(grads["a"])
    (10.0, 5.0)
    """
    if not callable(f):
        raise DTypeError(f"a gradient is taken of a function, not of {_described(f)}")
    numbers = _positions(argnums)

    @functools.wraps(f, updated=())
    def call(*args: Any, **options: Any) -> tuple[Any, Any]:
        if not all(-len(args) <= number < len(args) for number in numbers):
            raise ArgumentError(f"argnums is {argnums}, for {len(args)} positional arguments")
        chosen = [number % len(args) for number in numbers]
        if len(set(chosen)) < len(chosen):
            raise ArgumentError(f"argnums names an argument twice: {argnums}")

        def partial(*values: Any) -> Any:
            given = dict(enumerate(args)) | dict(zip(chosen, values, strict=True))
            return f(*given.values(), **options)

        with _pacing_collector():
            pullback = _Pullback(partial, [args[number] for number in chosen], has_aux)
            value = pullback.result[0] if has_aux else pullback.result
            if type(value) is not NDArray or value.shape or dtypes.kind(value.dtype) != "f":
                raise DTypeError(
                    f"a gradient is taken of one real float, and the function returned "
                    f"{_described(value)}; use vjp, or has_aux"
                )
            gradients = pullback(1, is_last=True)
        return pullback.result, gradients[0] if isinstance(argnums, int) else gradients

    return call


@overload
def grad(f: Callable[Concatenate[Any, Rest], Any]) -> Gradient[Rest]: ...
@overload
def grad(
    f: Callable[..., Any], argnums: int | Sequence[int] = 0, *, has_aux: bool = False
) -> Callable[..., Any]: ...
def grad(
    f: Callable[..., Any], argnums: int | Sequence[int] = 0, *, has_aux: bool = False
) -> Callable[..., Any]:
    """The function that gives the gradient of `f`, which returns one real number.

    A number that `f` reads, as with `float(x)`, is a constant. The conventions are JAX's.

    Parameters
    ----------
    f : function
        It gets copies of the arguments that it is differentiated by, and may write to them.
    argnums : int or tuple of int
        The positions of those arguments. They may be nested lists, tuples and dicts of arrays and
        floats.
    has_aux : bool
        Whether `f` returns a pair, whose second part is not differentiated.

    Returns
    -------
    function
        Takes what `f` takes, and gives the gradient, nested as its argument is; for a tuple of
        `argnums`, a tuple of them. With `has_aux` it gives that and the second part.

    Raises
    ------
    DTypeError
        From that function, if an argument is of integers, or `f` does not return one real float.
    UnsupportedError
        From that function, if a dependence passes through the host or has no derivative.

    Examples
    --------
    >>> def loss(w, x):
    ...     return ((x * w) ** 2).sum()
    >>> nd.grad(loss)(nd.ones(2), nd.asarray([1.0, 3.0])).tolist()
    [2.0, 18.0]
    """
    both = value_and_grad(f, argnums, has_aux=has_aux)

    @functools.wraps(f, updated=())
    def call(*args: Any, **options: Any) -> Any:
        result, gradient = both(*args, **options)
        return (gradient, result[1]) if has_aux else gradient

    return call
