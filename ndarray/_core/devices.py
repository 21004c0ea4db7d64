"""Devices, and the back end behind each."""

from __future__ import annotations

import functools
import logging
import threading

from ndarray._backends.cuda.backend import CudaBackend
from ndarray._base.settings import configure, device_name, enter_block, exit_block, settings
from ndarray._ir.instructions import Backend
from ndarray.cuda import _hooks
from ndarray.cuda._availability import availability
from ndarray.cuda._driver import driver_version
from ndarray.errors import DeviceError

backends: dict[str, Backend] = {}  # those in use, by name
_opening = threading.RLock()


class Device:
    """`Device("cuda:0")` or `Device("cpu")`. As a context manager it is where new arrays go.

    Parameters
    ----------
    name : str or Device
        "cpu", "cuda:N", or "cuda" for "cuda:0".

    Raises
    ------
    DeviceError
        If there is no such device, or it cannot be used. The message says why.

    Examples
    --------
    >>> with nd.Device("cpu"):
    ...     nd.zeros(2).device
    Device('cpu')
    """

    __slots__ = ("_name",)

    def __init__(self, name: str | Device) -> None:
        self._name = name = device_name(name)
        if name != "cpu" and int(name[5:]) not in availability().usable:
            available = ", ".join(map(str, devices()))
            reason = availability().why_not(int(name[5:]))
            raise DeviceError(
                f"there is no device {name}; this machine has {available} "
                f"({reason}{'; ' if reason else ''}`python -m ndarray info` says more)"
            )

    def __str__(self) -> str:
        return self._name

    def __repr__(self) -> str:
        return f"Device({self._name!r})"

    def __eq__(self, other: object) -> bool:
        return self._name == str(other) if isinstance(other, Device | str) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._name)

    def __reduce__(self) -> tuple[type[Device], tuple[str]]:
        return Device, (self._name,)

    def __enter__(self) -> Device:
        enter_block(device=self._name)
        return self

    def __exit__(self, *exception: object) -> None:
        exit_block()


def devices() -> list[Device]:
    """Every GPU that can be used, then `cpu`.

    Examples
    --------
    >>> nd.devices()[-1]
    Device('cpu')
    """
    return [Device(f"cuda:{ordinal}") for ordinal in availability().usable] + [Device("cpu")]


def cuda_available() -> bool:
    """Whether a GPU can be used. If none can, `python -m ndarray info` says why."""
    return bool(availability().usable)


def cuda_version() -> tuple[int, int] | None:
    """The newest CUDA that the driver supports, such as (13, 0); None without a GPU."""
    return driver_version() if cuda_available() else None


@functools.cache
def _default_name() -> str:
    if not cuda_available():
        logging.getLogger("ndarray").warning(
            "ndarray: no NVIDIA GPU can be used, so arrays are on the cpu device: %s "
            "(NDARRAY_DEVICE=cpu silences this)",
            availability().why_not(),
        )
    return str(devices()[0])


def current_device() -> Device:
    """The device on which new arrays are made."""
    return Device(settings().device or _default_name())


def set_device(device: str | Device) -> None:
    """Make new arrays on `device` from now on.

    Parameters
    ----------
    device : str or Device
        As for `Device`. A `with` block of a device takes precedence.

    Raises
    ------
    DeviceError
        If there is no such device.
    """
    configure(device=Device(device))


def backend_for(device: str | Device | None) -> Backend:
    """The back end of a device, or of the current one."""
    name = (settings().device or _default_name()) if device is None else str(device)
    if name not in backends:
        name = str(Device(name))
        with _opening:
            if name not in backends:
                backends[name] = _open_cpu() if name == "cpu" else CudaBackend(int(name[5:]))
    return backends[name]


def _open_cpu() -> Backend:
    from ndarray._backends.cpu.backend import CpuBackend  # only now, to start sooner on a GPU

    return CpuBackend()


def _open_for_runtime(name: str) -> _hooks.BackendHooks:
    backend_for(name)
    return _hooks.registered[name]


_hooks.openers.append(_open_for_runtime)
