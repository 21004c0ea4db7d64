"""The array API standard's namespace and its inspection functions."""

from __future__ import annotations

import sys
from types import ModuleType
from typing import Any

import numpy as np

from ndarray._base.layout import MAX_RANK
from ndarray._core.array import NDArray
from ndarray._core.devices import Device, backend_for, current_device, devices
from ndarray._core.dispatch import method
from ndarray.errors import ArgumentError

VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")


@method("__array_namespace__")
def _namespace(self: NDArray, /, *, api_version: str | None = None) -> ModuleType:
    if api_version is not None and api_version not in VERSIONS:
        raise ArgumentError(f"the array API version {api_version!r} is not one of {VERSIONS}")
    return sys.modules["ndarray"]


class NamespaceInfo:
    """What `__array_namespace_info__()` returns. Every device has NumPy's dtypes."""

    def capabilities(self) -> dict[str, Any]:
        """Which optional parts of the standard are there, and the most axes."""
        return {
            "boolean indexing": True,
            "data-dependent shapes": True,
            "max dimensions": MAX_RANK,
        }

    def default_device(self) -> Device:
        """The current device."""
        return current_device()

    def devices(self) -> tuple[Device, ...]:
        """Every GPU, then `cpu`."""
        return tuple(devices())

    def default_dtypes(self, *, device: str | Device | None = None) -> dict[str, Any]:
        """The dtype that each kind has by default."""
        backend_for(device)
        return dict(np.__array_namespace_info__().default_dtypes())

    def dtypes(self, *, device: str | Device | None = None, kind: Any = None) -> dict[str, Any]:
        """The standard's dtypes by name: all, or those of a kind."""
        backend_for(device)
        return dict(np.__array_namespace_info__().dtypes(kind=kind))
