"""`stop_gradient` and `custom_vjp`, whose instructions no gradient follows."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Generic, ParamSpec

from ndarray._autodiff.calls import Place, add_step, count_masked, follower
from ndarray._autodiff.history import History, histories
from ndarray._autodiff.listening import noted, tap_devices
from ndarray._autodiff.transforms.gradients import Result
from ndarray._autodiff.windows import alias
from ndarray._core import trees
from ndarray._core.array import READ_ONLY, NDArray
from ndarray._core.derivatives import Recorded
from ndarray._core.dispatch import method
from ndarray._core.host import arrays_in
from ndarray._core.recording.elementwise import filled
from ndarray._numpy.ufuncs import Ufunc
from ndarray.errors import ArgumentError, DTypeError

Arguments = ParamSpec("Arguments")


def _is_array(value: Any) -> bool:
    return type(value) is NDArray


def _on_arrays(function: Callable[[NDArray], NDArray], tree: Any) -> Any:
    return trees.mapped(tree, lambda x: function(x) if _is_array(x) else x)


def _is_ufunc(function: Any) -> bool:
    return isinstance(inspect.unwrap(getattr(function, "func", function)), Ufunc)


def _copy(x: NDArray) -> NDArray:
    return x.copy("K")


def _read_only_copy(x: NDArray) -> NDArray:
    copy = _copy(x)
    copy._flags |= READ_ONLY
    return copy


@contextlib.contextmanager
def _unseen_by(*chosen: History) -> Iterator[None]:
    count_masked()
    with contextlib.ExitStack() as stack:
        for history in chosen:
            stack.enter_context(history.paused())
        yield


@method("stop_gradient")
def stop_gradient(x: Result) -> Result:
    """A copy that counts as a constant.

    Parameters
    ----------
    x : NDArray, or nested lists, tuples and dicts
        Whatever is not an NDArray is passed on as it is.

    Examples
    --------
    >>> float(nd.grad(lambda x: x * nd.stop_gradient(x))(3.0))
    3.0
    """
    with _unseen_by(*histories()):
        return _on_arrays(_copy, x)


class custom_vjp(Generic[Arguments, Result]):
    """A function whose gradient comes from the rule that `defvjp` gives it.

    Parameters
    ----------
    f : function
        It may not write to its arguments, nor use other arrays that are being differentiated. Its
        result shares no memory with them.
    nondiff_argnums : tuple of int
        The positions of the arguments that get no cotangent.

    Raises
    ------
    ArgumentError
        From a call under a gradient, if there is no rule yet, or an array that is being
        differentiated is at `nondiff_argnums`.

    Examples
    --------
    >>> rounded = nd.custom_vjp(lambda x: nd.round(x))
    >>> rounded.defvjp(lambda x: (rounded(x), None), lambda residuals, g: (g,))
    >>> float(nd.grad(lambda x: rounded(x) ** 2)(2.8))
    6.0
    """

    def __init__(self, f: Callable[Arguments, Result], nondiff_argnums: Sequence[int] = ()) -> None:
        functools.update_wrapper(self, f)
        self._function, self._fixed = f, sorted(nondiff_argnums)
        self._name = getattr(f, "__name__", repr(f))
        self._passes: tuple[Callable[..., Any], Callable[..., Any]] | None = None

    def defvjp(self, forward: Callable[..., Any], backward: Callable[..., Any]) -> None:
        """Give the function its rule.

        Parameters
        ----------
        forward : function
            `forward(*args)` gives the result and residuals, such as nested tuples of arrays.
        backward : function
            `backward(*fixed, residuals, cotangent)` gives a tuple with a cotangent for each
            argument, or None for zeros. `fixed` are the arguments at `nondiff_argnums`, which the
            tuple leaves out.
        """
        self._passes = forward, backward

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._function, self._fixed), self._passes

    def __setstate__(self, passes: tuple[Callable[..., Any], Callable[..., Any]]) -> None:
        self.defvjp(*passes)

    def __call__(self, *args: Arguments.args, **options: Arguments.kwargs) -> Result:
        if (history := follower(args, options)) is None:
            given = {x._storage for x in arrays_in((args, options))}
            result = self._function(*args, **options)
            return _on_arrays(lambda x: _copy(x) if x._storage in given else x, result)
        if self._passes is None:
            raise ArgumentError(f"{self._name} has no rule yet; give it one with defvjp")
        bound = inspect.signature(self._function).bind(*args, **options)
        if not _is_ufunc(self._function):  # whose `out` and keywords are no arguments of the rule
            bound.apply_defaults()
        if bound.kwargs:
            raise DTypeError(f"{self._name} may have no keyword-only parameters under custom_vjp")
        fixed = [bound.args[n] for n in self._fixed]
        if any(noted(x._storage, history) for x in arrays_in(fixed)):
            raise ArgumentError(
                f"{self._name} gets an array that is being differentiated at its nondiff_argnums"
            )
        varied = tuple([x for n, x in enumerate(bound.args) if n not in self._fixed])
        sources = [Place.of(x, history) if _is_array(x) else None for x in trees.leaves(varied)]
        with _unseen_by(history):
            copies = _on_arrays(_read_only_copy, bound.args)
            fixed = _on_arrays(alias, [copies[n] for n in self._fixed])
            with history.paused(self._name):
                pair = self._passes[0](*copies)
                if not isinstance(pair, tuple | list) or len(pair) != 2:
                    raise DTypeError(
                        f"the forward pass of {self._name} must return (result, residuals)"
                    )
                out, residuals = _on_arrays(_copy, pair[0]), _on_arrays(alias, pair[1])
        tap_devices()  # the result may be the first array on its device
        backward = self._backward(fixed, residuals, _zeros_like(out), varied, sources)
        return add_step(history, Recorded(out, backward, arrays_in((fixed, residuals))), sources)

    def _backward(
        self, fixed: list[Any], residuals: Any, zeros: Any, varied: Any, sources: list[Place | None]
    ) -> Callable[..., list[NDArray | None]]:
        """The user's backward pass, in the form and the convention of ours."""
        assert self._passes
        rule, what = self._passes[1], f"what the backward pass of {self._name} returns"
        model = trees.mapped(varied, lambda _: None)

        def backward(*found: NDArray | None) -> list[NDArray | None]:
            pairs = zip(found, trees.leaves(zeros), strict=True)
            given = [make and make() if g is None else _copy(g.conj()) for g, make in pairs]
            results = rule(*fixed, residuals, trees.rebuilt(zeros, given))
            if not isinstance(results, tuple | list):
                raise DTypeError(f"{what} must be a tuple, not {type(results).__name__}")
            return [
                _copy(place.checked(g, what))
                if place and place.variable and g is not None
                else None
                for place, g in zip(sources, trees.leaves_like(model, results, what), strict=True)
            ]

        return backward


def _zeros_like(tree: Any) -> Any:
    """For each array a function that makes zeros like it, and that does not hold it."""

    def maker(x: Any) -> Callable[[], NDArray] | None:
        return functools.partial(filled, x._storage.backend, x._layout, 0) if _is_array(x) else None

    return trees.mapped(tree, maker)
