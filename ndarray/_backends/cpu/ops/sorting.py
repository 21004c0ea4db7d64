"""Sorting and selection along the rows of a matrix."""

from __future__ import annotations

import numpy as np

from ndarray._base import dtypes


def sort(
    source: np.ndarray,
    payload: np.ndarray | None,
    target: np.ndarray | None,
    carried: np.ndarray | None,
    descending: bool = False,
    bits: int | None = None,
) -> None:
    """Sort the rows of `source` into `target`, stably.

    `carried` gets `payload` in the new order, or without one the elements' old positions.
    """
    keys = dtypes.host_cast(source, dtypes.widened(source.dtype))
    if descending:
        keys = -keys if keys.dtype.kind == "f" else ~keys
    order = np.argsort(keys, kind="stable")
    if target is not None:
        target[...] = np.take_along_axis(source, order, 1)
    if carried is not None:
        carried[...] = order if payload is None else np.take_along_axis(payload, order, 1)


def select(source: np.ndarray, wanted: np.ndarray, target: np.ndarray) -> None:
    """Find the elements that sorting the rows would put at the positions `wanted`."""
    ordered = np.sort(dtypes.host_cast(source, dtypes.widened(source.dtype)))
    target[...] = np.take_along_axis(ordered, wanted, 1)
