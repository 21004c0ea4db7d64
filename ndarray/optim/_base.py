"""What the optimizers share: their parameters, their state, and the course of a step."""

from __future__ import annotations

import abc
import copy
import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ndarray._base import dtypes
from ndarray._base.counters import counters
from ndarray._base.dtypes import FLOAT64, INT64, DType
from ndarray._base.layout import Layout, axis_order, dense
from ndarray._core.array import NDArray, view_of
from ndarray._core.recording.elementwise import filled
from ndarray._core.recording.opaque import record_strided
from ndarray._core.transfers import as_operand, common_backend, upload
from ndarray._ir.opaque import UPDATE
from ndarray._numpy.conversion import asarray
from ndarray._numpy.creation.arrays import zeros
from ndarray._numpy.elementwise import where
from ndarray.errors import ArgumentError, CaptureError, DTypeError, ShapeError
from ndarray.optim._lists import (
    flattened,
    has_no_gaps,
    matched,
    nested,
    require_apart,
    require_writable_floats,
)

VERSION = 1  # of `state_dict`, and of pickles
RULE_SETTINGS = 4  # at most; each parameter's weight decay follows them
_OWN = """_backend _given _labels _launches _layouts _numbers _params _places _rate _rule _seen
          _settings _states _steps _storages _tree""".split()  # a pickle has them in another form


class Rule(NamedTuple):
    """A rule of the operation UPDATE, the names of each element's state, and its settings."""

    name: str
    slots: tuple[str, ...] = ()
    settings: tuple[float, ...] = ()


def within(name: str, value: Any, end: float = np.inf) -> float:
    """A setting from 0 up to, but not including, `end`."""
    if not 0 <= (number := float(value)) < end:
        raise ArgumentError(f"{name} must be at least 0 and below {end}, not {value}")
    return number


def setting(name: str, doc: str) -> Any:
    """A property that reads a setting, and that checks and changes it."""

    def change(self: Optimizer, value: Any) -> None:
        self._adopt(self._checked(**self._settings | {name: value}))

    def read(self: Optimizer) -> Any:
        value = self._settings[name]
        if type(value) is list:  # a list could be changed in place, to no effect
            return value[0] if len(set(value)) == 1 else tuple(value)
        return value

    return property(read, change, doc=doc)


class Optimizer(abc.ABC):
    """Updates parameters in place, all in one launch for each dtype and each 128 arrays.

    State is kept in at least float32. So is a master copy of each float16 or bfloat16 parameter,
    which takes over any element that the program writes.
    """

    def __init__(self, params: Any, lr: Any, weight_decay: Any, **settings: Any) -> None:
        self._tree = nested(params, "params")
        named = flattened(self._tree)
        if not named:
            raise ArgumentError("an optimizer needs at least one parameter")
        for label, x in named:
            require_writable_floats(x, "the parameter", label)
        self._labels, self._params = [label for label, _ in named], [x for _, x in named]
        self._backend = common_backend(self._params)
        require_apart(self._params, "parameters")
        self._storages = {x._storage for x in self._params}
        self._given = [x._layout for x in self._params]
        # The settings are on the device, where a graph's replays find their latest values.
        self._rate = zeros(len(named), FLOAT64, device=self._backend.name)
        self._numbers = zeros(RULE_SETTINGS + len(named), FLOAT64, device=self._backend.name)
        self._rule, self._states = Rule("none"), list[NDArray]()
        self._steps = zeros(len(named), INT64, device=self._backend.name)
        self._adopt(self._checked(lr=lr, weight_decay=weight_decay, **settings))

    def _checked(self, lr: Any, weight_decay: Any, **others: Any) -> dict[str, Any]:
        decays = self._for_each("weight_decay", weight_decay)
        return {"lr": self._rates(lr), "weight_decay": decays, **self._check(**others)}

    @abc.abstractmethod
    def _check(self, *args: Any, **settings: Any) -> dict[str, Any]:
        """The optimizer's own settings as plain data, or an error."""

    @abc.abstractmethod
    def _rule_for(self, settings: dict[str, Any]) -> Rule:
        """What a step does under these settings."""

    def _adopt(self, settings: dict[str, Any]) -> None:
        """Take the settings. A rule with other state starts that afresh, but for master copies."""
        before, rule = self._rule, self._rule_for(settings)
        own = (*rule.settings, *[0.0] * RULE_SETTINGS)[:RULE_SETTINGS]
        self._numbers[...] = upload(np.array([*own, *settings["weight_decay"]]), self._backend)
        self._settings, self._rule, self.lr = settings, rule, settings["lr"]
        if rule.name != before.name:
            old = self._states
            self._lay_out()
            for new, kept in zip(self._states, old, strict=False):
                new[len(rule.slots) :] = kept[len(before.slots) :]

    def _lay_out(self) -> None:
        """Make new state: an array for each dtype, with a row for each slot."""
        spans: dict[DType, int] = {}
        self._places: list[tuple[int, int, int]] = []
        self._layouts: list[Layout] = []
        for number, x in enumerate(self._params):
            offset = spans.setdefault(x.dtype, 0)
            spans[x.dtype] += -(-x.size // 32) * 32 or 32
            self._places.append((number, list(spans).index(x.dtype), offset))
            compact = dense(x.shape, x.dtype, axis_order("K", x.ndim, x._layout))
            self._layouts.append(x._layout if has_no_gaps(x._layout) else compact)
        self._states = [
            zeros(
                (len(self._rule.slots) + dtypes.is_narrow(dtype), span),
                dtypes.widened(dtype),
                device=self._backend.name,
            )
            for dtype, span in spans.items()
        ]
        # For each narrow parameter, the count of writes up to which its master copy agrees.
        self._seen = {n: -1 for n, x in enumerate(self._params) if dtypes.is_narrow(x.dtype)}
        self._launches = counters.launches

    def _state(self, number: int) -> dict[str, NDArray]:
        """Views of a parameter's state, in its shape."""
        (_, which, offset), layout = self._places[number], self._layouts[number]
        states, order = self._states[which], axis_order("K", len(layout.shape), layout)
        own = dense(layout.shape, states.dtype, order)
        return {
            name: view_of(states, own, row * states.strides[0] + offset * states.itemsize)
            for row, name in enumerate([*self._rule.slots, "master"][: len(states)])
        }

    @property
    def lr(self) -> Any:
        """The learning rate, or a tuple of each parameter's. Assign to it to follow a schedule."""
        rates = self._settings["lr"]
        return tuple(rates) if type(rates) is list else rates

    @lr.setter
    def lr(self, value: Any) -> None:
        rates = self._rates(value)
        self._rate[...] = upload(np.array(rates), self._backend) if type(rates) is list else rates
        self._settings["lr"] = rates

    weight_decay = setting("weight_decay", "One number, or one for each parameter.")

    def _in_order(self, values: Any, what: str) -> list[Any]:
        """One value for each parameter, from their own nesting or from one flat sequence."""
        is_flat = isinstance(values, list | tuple) and len(values) == len(self._params)
        if is_flat and len(values) != len(self._tree):
            return list(values)
        return matched(self._tree, values, what)

    def _for_each(self, name: str, value: Any) -> list[float]:
        """A setting for each parameter, from one for all or from the forms of `_in_order`."""
        if not isinstance(value, Mapping | list | tuple):
            return [within(name, value)] * len(self._params)
        return [within(name, each) for each in self._in_order(value, name)]

    def _rates(self, lr: Any) -> float | list[float]:
        rates = self._for_each("lr", lr)
        return rates[0] if len(set(rates)) == 1 else rates

    def _gradient(self, number: int, grad: Any) -> NDArray:
        """`grad`, checked, in memory of its own that is laid out like its parameter's."""
        x, label, layout = self._params[number], self._labels[number], self._layouts[number]
        grad = as_operand(grad, self._backend)
        common_backend((x, grad))
        if grad.shape != layout.shape:
            raise ShapeError(
                f"the gradient of {label!r} has the shape {grad.shape}, and the parameter {x.shape}"
            )
        if grad.dtype not in (x.dtype, dtypes.widened(x.dtype)):
            raise DTypeError(
                f"the gradient of {label!r} is of {grad.dtype}, and the parameter of {x.dtype}"
            )
        order = axis_order("K", x.ndim, layout)
        is_apart = grad._storage not in self._storages and not grad._storage.leases
        if is_apart and grad._layout.is_dense(order):
            return grad
        return filled(self._backend, dense(x.shape, grad.dtype, order), grad)

    def step(self, grads: Any) -> None:
        """Update each parameter by its gradient. Any error comes before a parameter changes.

        Parameters
        ----------
        grads : arrays, nested as the parameters are or in a sequence in their order
            None leaves its parameter as it is. That of a 16-bit parameter may be of float32.

        Raises
        ------
        ShapeError
            If a gradient has another shape than its parameter.
        DTypeError
            If it has another dtype.
        """
        grads, places, copied = self._in_order(grads, "grads"), [], []
        arrays: list[NDArray] = []
        for place, x, given, layout, grad in zip(
            self._places, self._params, self._given, self._layouts, grads, strict=True
        ):
            if x._layout is not given and (x.shape, x.strides) != (given.shape, given.strides):
                raise ShapeError(f"the parameter {self._labels[place[0]]!r} has been reshaped")
            if grad is None:
                continue
            is_usual = type(grad) is NDArray and grad._layout is layout
            if not is_usual or grad._storage in self._storages or grad._storage.leases:
                grad = self._gradient(place[0], grad)
            if layout is not given:
                copied.append((x, filled(self._backend, layout, x)))
                x = copied[-1][1]
            if layout.size:
                places.append(place)
                arrays += x, grad
        common_backend([self._rate, *arrays])
        is_given = [grad is not None for grad in grads]
        moves = all(is_given) or upload(np.array(is_given), self._backend)
        if places:
            record_strided(
                UPDATE,
                [
                    self._rate,
                    self._numbers,
                    self._steps,
                    *[*self._states, None, None, None][:4],
                    *arrays,
                ],
                rule=self._rule.name,
                places=places,
                rereads=bool(self._backend.capture() or self._written()),  # a replay cannot tell
            )
        self._steps += moves
        if capture := self._backend.capture():
            capture.before_launch[self] = functools.partial(self._require_state, self._states)
        for x, updated in copied:
            x[...] = updated
        for number in () if self._backend.capture() else self._seen:
            if is_given[number]:
                self._seen[number] = self._params[number]._storage.writes
        # If a step outlasts a tape, let each start a new one: all are then cut and planned alike.
        if counters.launches != self._launches:
            self._backend.flush(self._rate._storage)
            self._launches = counters.launches

    def _require_state(self, captured: list[NDArray]) -> None:
        if self._states is not captured:
            raise CaptureError(
                f"this {type(self).__name__} has gained or lost its momentum since the graph was "
                "captured, so its step is other work; capture it again"
            )

    def _written(self) -> list[int]:
        """The narrow parameters that the program may have written since their last step."""
        storages = {number: self._params[number]._storage for number in self._seen}
        return [n for n, each in storages.items() if each.writes != self._seen[n] or each.leases]

    def state_dict(self) -> dict[str, Any]:
        """A copy of all that later steps depend on, but for the parameters. It can be pickled."""
        for number in self._written():
            x, master = self._params[number], self._state(number)["master"]
            master[...] = where(master.astype(x.dtype) == x, master, x)
        states = (self._state(number) for number in range(len(self._params)))
        return {
            "version": VERSION,
            "optimizer": type(self).__name__,
            "settings": copy.deepcopy(self._settings),
            "steps": self._steps.copy(),
            "state": [{name: x.copy() for name, x in each.items()} for each in states],
        }

    def load_state_dict(self, saved: Mapping[str, Any]) -> None:
        """Take the settings and state of a `state_dict`. If they do not fit, nothing changes.

        Parameters
        ----------
        saved : dict
            From an optimizer of this class, for parameters of the same shapes and dtypes.

        Raises
        ------
        ArgumentError
            If it is of another class or version, or is damaged.
        ShapeError
            If its arrays do not fit the parameters.
        """
        if not isinstance(saved, Mapping) or "version" not in saved:
            raise ArgumentError("this is not the result of an optimizer's state_dict")
        found, wanted = (saved.get("optimizer"), saved["version"]), (type(self).__name__, VERSION)
        if found != wanted:
            raise ArgumentError(
                "the state is of {}, version {}; this is {}, version {}".format(*found, *wanted)
            )
        try:
            settings, steps, states = (
                self._checked(**saved["settings"]),
                saved["steps"],
                saved["state"],
            )
        except (KeyError, TypeError) as error:
            raise ArgumentError(f"the state is damaged: {error!r}") from None
        steps = self._loaded(steps, "steps", self._steps.shape, INT64)
        loaded = []
        states = matched(dict.fromkeys(self._labels), states, "the state")
        for label, x, state in zip(self._labels, self._params, states, strict=True):
            names = {*self._rule_for(settings).slots, *["master"] * dtypes.is_narrow(x.dtype)}
            if not isinstance(state, Mapping) or set(state) != names:
                raise ArgumentError(
                    f"the state of {label!r}, of {x.dtype}, must have {sorted(names)}"
                )
            wide = dtypes.widened(x.dtype)
            loaded.append(
                {n: self._loaded(state[n], f"{n} of {label!r}", x.shape, wide) for n in names}
            )
        self._adopt(settings)
        self._steps[...] = steps
        for number, state in enumerate(loaded):
            for name, view in self._state(number).items():
                view[...] = state[name]
        self._seen = dict.fromkeys(self._seen, -1)

    def __getstate__(self) -> dict[str, Any]:
        added = {name: x for name, x in vars(self).items() if name not in _OWN}
        return {"params": self._tree, "state": self.state_dict(), "attributes": added}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        vars(self).update(saved["attributes"])
        Optimizer.__init__(self, saved["params"], **saved["state"]["settings"])
        self.load_state_dict(saved["state"])

    def _loaded(self, value: Any, what: str, shape: tuple[int, ...], dtype: DType) -> NDArray:
        array = asarray(value, device=self._backend.name)
        if array.shape != shape:
            raise ShapeError(f"the saved {what} has the shape {array.shape}, not {shape}")
        if array.dtype != dtype:
            raise DTypeError(f"the saved {what} is of {array.dtype}, not {dtype}")
        return array
