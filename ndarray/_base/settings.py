"""The settings: process-wide values, which a `with` block overrides for its own context."""

from __future__ import annotations

import os
import re
import sys
import threading
import weakref
from collections.abc import Callable
from contextvars import ContextVar
from dis import opname
from fractions import Fraction
from pathlib import Path
from types import FrameType
from typing import Any, ClassVar, TypedDict, Unpack

from ndarray.errors import ArgumentError, DeviceError


class Settings:
    """The class attributes are the process-wide values; an instance's own override them."""

    device: str | None = None
    fusion: bool = True
    replay: bool = True
    tf32: bool = False
    autotune: bool = False
    debug: bool = False
    cache_dir: Path = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "ndarray")
    memory_limit: int | None = None
    transfers: str = "allow"
    host_fallback: str = "warn"
    patches: bool = True
    fuses_shared: bool = False  # within `fuse()`
    streams: ClassVar[dict[str, int]] = {}  # by device, where it is not the default; never changed


_scope = ContextVar("ndarray.settings", default=Settings())  # noqa: B039  (never written to)
settings = _scope.get
# Those of `_RECORDING` that were ever given a value. Until one is, recording reads no setting.
ever_set: set[str] = set()
_RECORDING = {"autotune", "debug", "fusion", "streams", "tf32"}


def device_name(value: object) -> str:
    """The full name of a device that is given by name or as an object."""
    name = str(value)
    if not re.fullmatch(r"cpu|cuda(:(0|[1-9]\d*))?", name):
        raise DeviceError(f"unknown device {value!r}; use 'cpu', 'cuda' or 'cuda:N'")
    return "cuda:0" if name == "cuda" else name


def _device(value: object) -> str | None:
    word = re.sub("^gpu", "cuda", str(value).strip().lower())
    return None if value is None else device_name(word)


def _switch(value: object) -> bool:
    word = str(value).strip().lower()
    if word not in ("1", "true", "on", "yes", "0", "false", "off", "no"):
        raise ValueError("use true or false")
    return word in ("1", "true", "on", "yes")


def _policy(value: object) -> str:
    if (word := str(value).strip().lower()) not in ("allow", "warn", "raise"):
        raise ValueError("use 'allow', 'warn' or 'raise'")
    return word


def _byte_count(value: Any) -> int | None:
    """A whole number of bytes, or text such as "8GB", "1.5 GiB" or "2e9"."""
    if value is None or str(value).lower() == "none":
        return None
    found = re.fullmatch(r"([\d_.]+(?:e\+?\d+)?) *(?:([kmgt])(i?))?b?", str(value).strip().lower())
    if found:
        number, prefix, is_binary = found.groups()
        unit = (1024 if is_binary else 1000) ** " kmgt".index(prefix or " ")
        if (count := Fraction(number) * unit) > 1 or count == 0 or type(value) is int:
            return int(count)
        raise ValueError("it is a number of bytes, and not a share of the GPU's memory")
    raise ValueError("use a number of bytes, such as 8_000_000_000, '8GB' or '7.5 GiB', or None")


_PARSERS: dict[str, Callable[[Any], Any]] = {
    "device": _device,
    "fusion": _switch,
    "replay": _switch,
    "tf32": _switch,
    "autotune": _switch,
    "debug": _switch,
    "cache_dir": Path,
    "memory_limit": _byte_count,
    "transfers": _policy,
    "host_fallback": _policy,
    "patches": _switch,
}


def _parse(name: str, value: object, source: str = "the setting {}") -> Any:
    if name not in _PARSERS:
        raise ArgumentError(f"unknown setting {name!r}; the settings are {', '.join(_PARSERS)}")
    ever_set.update(_RECORDING & {name})
    try:
        return _PARSERS[name](value)
    except (TypeError, ValueError) as error:
        raise ArgumentError(f"bad value {value!r} for {source.format(name)}: {error}") from None


def _override(values: dict[str, Any]) -> None:
    scope = Settings()
    vars(scope).update(values)
    _scope.set(scope)


class Change:
    """New settings. They hold for the process, unless a `with` takes them for its block."""

    def __init__(self, values: dict[str, Any]) -> None:
        self._values = values
        self._scopes: tuple[Settings, Settings] | None = None  # before and after `publish`

    def publish(self) -> None:
        before = settings()
        with _publishing:
            for name, value in self._values.items():
                # A change that is gone cannot be withdrawn, so what came before it is not needed.
                entries = _published.setdefault(name, [(lambda: None, getattr(Settings, name))])
                del entries[: max(n for n, (change, _) in enumerate(entries) if change() is None)]
                entries.append((weakref.ref(self), value))
                setattr(Settings, name, value)
        _override({name: x for name, x in vars(before).items() if name not in self._values})
        self._scopes = before, settings()

    def _withdraw(self, before: Settings, after: Settings) -> None:
        with _publishing:
            for name in self._values:
                _published[name] = [each for each in _published[name] if each[0]() is not self]
                setattr(Settings, name, _published[name][-1][1])
        if settings() is after:
            _scope.set(before)
        self._scopes = None

    def __enter__(self) -> None:
        if self._scopes:
            self._withdraw(*self._scopes)
        enter_block(**self._values)

    def __exit__(self, *exception: object) -> None:
        exit_block()

    def __repr__(self) -> str:
        return repr(config)


_published: dict[str, list[tuple[Callable[[], Change | None], Any]]] = {}  # by name, oldest first
_publishing = threading.RLock()


def _enters_next(frame: FrameType) -> bool:
    """Whether the call that a frame is making is the subject of a `with` statement.

    Then other threads need not see the settings even for a moment. To miss one costs only that.
    """
    following = frame.f_code.co_code[frame.f_lasti + 2 : frame.f_lasti + 24 : 2]
    names = [opname[code] for code in following if opname[code] != "CACHE"]
    return names[:1] == ["BEFORE_WITH"] or names[:2] == ["COPY", "LOAD_SPECIAL"]


_outer: ContextVar[tuple[Settings, ...]] = ContextVar("ndarray.blocks", default=())


def enter_block(**values: Any) -> None:
    """Override settings in this thread until the matching `exit_block`."""
    ever_set.update(_RECORDING & values.keys())
    _outer.set((*_outer.get(), settings()))
    _override(vars(settings()) | values)


def exit_block() -> None:
    *rest, before = _outer.get()
    _outer.set(tuple(rest))
    _scope.set(before)


class Values(TypedDict, total=False):
    """What `configure` takes."""

    device: object
    fusion: bool
    replay: bool
    tf32: bool
    autotune: bool
    debug: bool
    cache_dir: str | os.PathLike[str]
    memory_limit: float | str | None
    transfers: str
    host_fallback: str
    patches: bool


def configure(**values: Unpack[Values]) -> Change:
    """Change settings for the process or, as a context manager, for one block in one thread.

    Each starts from the variable `NDARRAY_<NAME>`, if that is set. `config` shows them.

    Parameters
    ----------
    device : str or Device
        Where new arrays go; by default `cuda:0` if there is one.
    fusion : bool, default True
        If false, each operation is launched at its call.
    replay : bool, default True
        If false, repeated launches are made one by one, and no backward pass is traced.
    tf32 : bool, default False
        Lets float32 matrix products round their inputs to 11 bits.
    autotune : bool, default False
        Times cuBLASLt's candidates for each new product, which can change the rounding.
    debug : bool, default False
        Logs each launch, and notes the line that makes each buffer.
    cache_dir : path
        Where compiled kernels and tuned choices are kept.
    memory_limit : int, str or None
        The bytes that arrays and their cache may take on each GPU, such as "8GB".
    transfers : {"allow", "warn", "raise"}
        What an implicit copy to or from the host does; by default "allow".
    host_fallback : {"allow", "warn", "raise"}
        What a function that runs on the host does; by default "warn".
    patches : bool, default True
        Whether the adapters for pandas and xarray may replace private names.

    Raises
    ------
    ArgumentError
        If a name is unknown or a value is bad. Then nothing changes.

    Examples
    --------
    >>> with nd.configure(tf32=True):
    ...     nd.config.tf32
    True
    """
    change = Change({name: _parse(name, value) for name, value in values.items()})
    if not _enters_next(sys._getframe(1)):
        change.publish()
    return change


class Config:
    """The settings in force, as attributes. Assigning to one is a call of `configure`.

    Examples
    --------
    >>> nd.config.transfers
    'allow'
    """

    def __getattr__(self, name: str) -> Any:
        if name not in _PARSERS:
            raise AttributeError(f"there is no setting {name!r}")
        return getattr(settings(), name)

    def __setattr__(self, name: str, value: Any) -> None:
        configure(**{name: value})

    def __dir__(self) -> list[str]:
        return list(_PARSERS)

    def __repr__(self) -> str:
        return f"config({', '.join(f'{name}={getattr(self, name)!r}' for name in _PARSERS)})"


config = Config()


def read_environment() -> None:
    for name in _PARSERS:
        if text := os.environ.get(variable := f"NDARRAY_{name.upper()}"):
            setattr(Settings, name, _parse(name, text, variable))


try:
    read_environment()
except ArgumentError as _error:
    if sys.argv[:1] == ["-m"]:  # the command line of `python -m ndarray`, which has not begun yet
        sys.exit(f"ndarray: {_error}")
    raise
