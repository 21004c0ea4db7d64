"""xarray over our arrays gives what it gives over NumPy's, and the data stays on the device."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import ndarray as nd
from tests.checks import assert_same

HOST = np.random.default_rng(0).normal(size=(12, 4, 3))
HOST[2, 1, 1] = np.nan
COORDINATES = {
    "t": pd.date_range("2026-01-25", periods=12, freq="5D"),
    "y": [0.0, 1, 2, 4],
    "x": [10, 20, 30],
    "kind": ("t", list("abc") * 4),
}


def agree(program, transfers):
    """Only single values may be read, and only one-dimensional coordinates and indices sent."""
    ours, theirs = (
        xr.DataArray(data, COORDINATES, ("t", "y", "x")) for data in (nd.asarray(HOST), HOST.copy())
    )
    names = {"np": np, "xr": xr, "points": xr.DataArray([2, 0], dims="p"), "written": written}
    moved = []
    stop = nd.events.subscribe("transfer", lambda event: moved.append(event.details))
    try:
        with nd.configure(transfers=transfers):
            found = eval(program, names | {"a": ours})
    finally:
        stop()
    limits = {"download": 1, "upload": 8 * len(HOST)}
    assert [each for each in moved if each["nbytes"] > limits[each["direction"]]] == []
    expected = eval(program, names | {"a": theirs})
    assert_same(found.data, expected.data, 1e-11)
    assert found.dims == expected.dims and found.coords.equals(expected.coords)


def written(array, key, value):
    array[key] = value
    return array


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    "program",
    [
        "a.sum()", "a.mean('t')", "a.std('t', ddof=1)", "a.max(('x', 'y'))", "a.median('t')",
        "a.count('t')", "a.argmax('t')", "a.cumsum('t')", "a.quantile([0.3, 0.5], 't')",
        "a.rolling(t=3).mean()", "a.rolling(t=3, center=True, min_periods=1).sum()",
        "a.rolling(t=3, y=2).max()", "a.resample(t='MS').mean()",
        "a.drop_vars('kind').coarsen(y=2).mean()", "xr.dot(a, a, dim='x')",
        "a.weighted(a.fillna(0) ** 2).mean('t')", "xr.corr(a, a**2, 't')",
        "np.exp(a).where(a > 0)", "a.shift(t=1) - a.diff('t').mean()", "a.stack(z=('y', 'x'))",
        "xr.concat([a, a], 't')",
    ],
)  # fmt: skip
def test_without_implicit_transfers(device, program):
    agree(program, "raise")


@pytest.mark.parametrize(
    "program",
    [
        "a.groupby('kind').mean()", "a.groupby('t.month').std()",
        "a.groupby('kind') - a.groupby('kind').mean()", "a.groupby_bins('y', [-1, 1, 5]).max()",
        "a.idxmax('y')", "a.isel(t=points, x=points)", "written(a, dict(t=points, x=points), 7)",
        "a.sortby('y', ascending=False)", "a.differentiate('y')",
    ],
)  # fmt: skip
def test_with_coordinates_from_the_host(device, program):
    agree(program, "allow")
