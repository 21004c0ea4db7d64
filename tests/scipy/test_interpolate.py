"""Interpolators against SciPy's."""

import functools
import itertools
import pickle

import numpy as np
import pytest

import ndarray as nd
from ndarray.scipy import interpolate
from ndarray.scipy.interpolate import _grids
from tests.scipy import comparing
from tests.scipy.comparing import cases, errors, noise

agree = functools.partial(comparing.agree, "interpolate")
X = np.array([0, 1, 1.5, 3, 4, 6])
INPUTS = {
    "x": X,
    "y": noise(6),
    "m": noise((6, 6), seed=1),
    "v": noise((2, 6, 3), "complex128"),
    "t": np.append(np.arange(-4, 29) / 4, np.nan),
    "p": abs(noise((4, 5, 2))) * 1.5,
}


@cases("""
    * RegularGridInterpolator((x, x), m)(p)
    RegularGridInterpolator((x, -x), m, "nearest", False, 7)((t, -t[:, None])), interpn([x], m, t, bounds_error=False)
    RegularGridInterpolator([[0, 1], x], v, "linear", False, None)(p), RegularGridInterpolator([x], x > 1)([2.5])
    RegularGridInterpolator((x, x), m)((1, 2)), RegularGridInterpolator((x, x), m.astype("f"))([1, 2], "nearest")
    interpn((x, x), m, (1, 2)), interpn((x, x), m, p, "nearest"), interpn((x, x), m.astype("f"), p)
    interp1d(x, y)(p), CubicSpline(x, y)(t)
    interp1d(x[::-1], v, axis=1)(p), interp1d([1, 2], [3, 5])(1.5), interp1d(x.astype("f"), y.astype("f"))(p.astype("f"))
    interp1d(x, m, bounds_error=False, fill_value=(y, 2))(t), interp1d(x, xp.where(x == 3, np.nan, y))(x)
    CubicSpline(x, v, 1)(p, 2), CubicSpline(x, y, extrapolate=False)(t), CubicSpline(x, m).c, CubicSpline(x, y)(2, 4)
    CubicSpline(x, m, bc_type=((1, y), (2, x))).derivative(2)(t), CubicSpline(x, v, 1).antiderivative(2)(t)
    CubicSpline(x, m).integrate(5, -1), CubicSpline(x, y, extrapolate="periodic").integrate(-7, 14.5)
    PPoly(m[:, :5], x)(t), PPoly(v[..., None], [0, 1, 2, 4], axis=1)(p), CubicSpline(x, y).derivative(-1)(t)
""")
def test_results(device, expression):
    agree(expression, 64, **INPUTS)


@pytest.mark.parametrize("kind", _grids.KINDS)
@pytest.mark.parametrize("fill", ["extrapolate", (-1, 1)])
def test_every_kind(cpu, kind, fill):
    agree(
        "interp1d(x, m, kind, 0, bounds_error=False, fill_value=fill)(t)",
        64,
        kind=kind,
        fill=fill,
        **INPUTS,
    )


@pytest.mark.parametrize("n", [2, 3, 4, 300])
def test_every_end_of_a_spline(cpu, n):
    x, y = np.cumsum(1 + noise(n) ** 2), noise((n, 2))
    y[-1] = y[0]
    ends = "not-a-knot", "natural", "clamped", (2, [1, -1])
    for bc in "periodic", *itertools.product(ends, repeat=2):
        agree(
            "CubicSpline(x, y, bc_type=bc)(t)",
            256,
            x=x,
            y=y,
            bc=bc,
            t=np.linspace(0, x[-1] + 1, 99),
        )


def test_an_interpolator_pickles(cpu):
    spline = pickle.loads(pickle.dumps(interpolate.CubicSpline(X, X**2)))
    assert isinstance(spline.c, nd.NDArray) and float(spline(5)) == pytest.approx(25)


@errors("""
    RegularGridInterpolator((x, x), m)(p + 9); RegularGridInterpolator((x, x), m)(m)
    RegularGridInterpolator((x, y), m); RegularGridInterpolator((x, x[1:]), m); interpn((x, x), y, p)
    interp1d(x, y)(7); interp1d(x, y[1:]); interp1d(x, y, bounds_error=True, fill_value="extrapolate")
    interp1d(x, m, fill_value=[1, 2]); CubicSpline(y, x); CubicSpline(x, y[1:]); CubicSpline(x, y * np.inf)
    CubicSpline(x, y, bc_type="periodic"); CubicSpline(x, y, bc_type="free"); CubicSpline(x, y)(1, -1)
    CubicSpline(x, y, bc_type=((3, 0), (1, 0))); CubicSpline(x, m, bc_type=((1, 0), (1, 0))); PPoly(m, x)
""")
def test_errors(cpu, expression):
    agree(expression, raises=True, **INPUTS)
