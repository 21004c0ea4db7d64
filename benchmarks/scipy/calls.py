"""A few calls from each part of `ndarray.scipy`, beside `cupyx.scipy`. Use `--peers cupy`."""

import functools
import importlib
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.cases import Array, Case, Namespace

ROOTS = {"ndarray": "ndarray.scipy", "cupy": "cupyx.scipy", "numpy": "scipy"}


@functools.cache
def _module(xp: Namespace, name: str) -> Any:
    return importlib.import_module(f"{ROOTS[xp.__name__]}.{name}")


@functools.cache
def _constant(xp: Namespace, name: str, dtype: Any) -> Array:
    """A kernel or a filter. CuPy wants it on the device, and a script has it on the host."""
    if name == "sos":
        values = _module(np, "signal").butter(6, 0.1, output="sos")
    else:
        values = np.random.default_rng(0).random((int(name),) * 2)
    return (xp if xp.__name__ == "cupy" else np).asarray(values.astype(dtype))


@functools.cache
def _poisson(xp: Namespace, side: int) -> Any:
    """The five-point Laplacian of a square."""
    line = _module(np, "sparse").diags([-1.0, 2, -1], [-1, 0, 1], (side, side))
    return _module(xp, "sparse").csr_matrix(_module(np, "sparse").kronsum(line, line, "csr"))


def _distances(xp: Namespace, a: Array, b: Array) -> Array:
    try:
        return _module(xp, "spatial.distance").cdist(a, b)
    except RuntimeError:  # CuPy's needs cuVS
        if xp.__name__ != "cupy":
            raise
        return xp.sqrt(((a[:, None] - b) ** 2).sum(2))


def cases(side: int, mesh: int) -> list[Case]:
    """On images of `side` by `side`, and on systems of `mesh` squared unknowns."""
    image, unknowns = (side, side), (mesh * mesh,)

    def case(
        name: str, call: Callable[..., Any], *shapes: Any, dtype: str = "float32", **options: Any
    ) -> Case:
        module = name.split()[0].rpartition(".")[0]
        return Case(
            name.rpartition(".")[2],
            lambda xp, *x: call(_module(xp, module), xp, *x),
            list(shapes or [image]),
            dtype,
            0,
            **options,
        )

    double = functools.partial(case, dtype="float64")
    square = {"inputs": lambda a, b: (a / side + np.eye(side), b)}
    return [
        case("ndimage.convolve 3x3", lambda m, xp, x: m.convolve(x, _constant(xp, "3", x.dtype))),
        case(
            "ndimage.convolve 15x15", lambda m, xp, x: m.convolve(x, _constant(xp, "15", x.dtype))
        ),
        case("ndimage.laplace in a step", lambda m, xp, x: x + 0.1 * m.laplace(x, mode="wrap")),
        case("ndimage.gaussian_filter", lambda m, xp, x: m.gaussian_filter(x, 3)),
        case("ndimage.uniform_filter", lambda m, xp, x: m.uniform_filter(x, 5)),
        case("ndimage.median_filter", lambda m, xp, x: m.median_filter(x, 3)),
        case("ndimage.sobel", lambda m, xp, x: m.sobel(x)),
        case("ndimage.rotate", lambda m, xp, x: m.rotate(x, 30, reshape=False, mode="mirror")),
        case("ndimage.zoom linear", lambda m, xp, x: m.zoom(x, 1.5, order=1, mode="nearest")),
        case("ndimage.binary_erosion", lambda m, xp, x: m.binary_erosion(x > 0.2)),
        case("ndimage.grey_dilation", lambda m, xp, x: m.grey_dilation(x, (3, 3))),
        case("ndimage.label", lambda m, xp, x: m.label(x > 0.625)[0]),
        case(
            "ndimage.mean by label",
            lambda m, xp, x: m.mean(x, (x * 64).astype("int32"), xp.arange(8, 64)),
        ),
        case(
            "ndimage.distance_transform_edt",
            lambda m, xp, x: m.distance_transform_edt(x > 0.1015625),
        ),
        case(
            "signal.convolve2d",
            lambda m, xp, x: m.convolve2d(x, _constant(xp, "5", x.dtype), "same"),
        ),
        case(
            "signal.fftconvolve", lambda m, xp, x, k: m.fftconvolve(x, k, "same"), image, (65, 65)
        ),
        double(
            "signal.sosfilt of rows", lambda m, xp, x: m.sosfilt(_constant(xp, "sos", x.dtype), x)
        ),
        double(
            "signal.sosfiltfilt",
            lambda m, xp, x: m.sosfiltfilt(_constant(xp, "sos", x.dtype), x),
            unknowns,
        ),
        double("sparse.product", lambda m, xp, x: _poisson(xp, mesh) @ x, unknowns),
        double(
            "sparse.sum of two",
            lambda m, xp, x: (_poisson(xp, mesh) + m.diags(x, format="csr")).data,
            unknowns,
        ),
        double(
            "sparse.square",
            lambda m, xp, x: (_poisson(xp, mesh) @ _poisson(xp, mesh)) @ x,
            unknowns,
        ),
        double(
            "sparse.linalg.cg",
            lambda m, xp, b: m.cg(_poisson(xp, mesh), b, maxiter=20)[0],
            unknowns,
        ),
        double(
            "linalg.solve_triangular",
            lambda m, xp, a, b: m.solve_triangular(a, b),
            image,
            image,
            **square,
        ),
        double(
            "linalg.lu_solve",
            lambda m, xp, a, b: m.lu_solve(m.lu_factor(a), b),
            image,
            (side,),
            **square,
        ),
        double("linalg.expm", lambda m, xp, a: m.expm(a / side)),
        double(
            "spatial.distance.cdist",
            lambda m, xp, a, b: _distances(xp, a, b),
            (side, 16),
            (side, 16),
        ),
        double(
            "interpolate.interpn",
            lambda m, xp, x, at: m.interpn([xp.linspace(0, 1, side)] * 2, x, at),
            image,
            (*unknowns, 2),
        ),
        double(
            "interpolate.CubicSpline",
            lambda m, xp, y, at: m.CubicSpline(xp.linspace(0, 1, side), y)(at),
            (side,),
            unknowns,
        ),
        case("fft.dctn", lambda m, xp, x: m.dctn(x)),
        double("special.j0", lambda m, xp, x: m.j0(x * 20)),
    ]


SCIPY = cases(2048, 1000)
