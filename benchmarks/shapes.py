"""Reductions of every shape, awkward views, and matrix products."""

from benchmarks.cases import Array, Case, Namespace
from benchmarks.workloads import layer_norm, softmax

SQUARE, CUBE = (8192, 8192), (256, 1024, 256)
TALL, WIDE = (10**7, 3), (3, 10**7)


def _sum(axis: int | tuple[int, ...] | None, name: str, shape: tuple[int, ...]) -> Case:
    return Case(name, lambda xp, x: x.sum() if axis is None else xp.sum(x, axis=axis), [shape])


def standardize(xp: Namespace, x: Array) -> Array:
    centred = x - xp.mean(x, axis=0)
    return centred / xp.sqrt(xp.mean(centred * centred, axis=0) + 1e-5)


def _rows(program: object, rows: int, width: int, dtype: str = "float32") -> Case:
    shapes = [(rows, width)] + [(width,)] * 2 * (program is layer_norm)
    suffix = "" if dtype == "float32" else f" {dtype}"
    return Case(f"{program.__name__} {width}{suffix}", program, shapes, dtype)


REDUCTIONS = [
    _sum(None, "sum all", SQUARE),
    _sum(1, "sum rows", SQUARE),
    _sum(1, "sum rows of 64", (1 << 20, 64)),
    _sum(1, "sum middle", CUBE),
    _sum((0, 2), "sum outer two", CUBE),
    _sum(0, "sum 10^7x3 axis 0", TALL),
    _sum(1, "sum 10^7x3 axis 1", TALL),
    _sum(0, "sum 3x10^7 axis 0", WIDE),
    _sum(1, "sum 3x10^7 axis 1", WIDE),
    _sum(0, "sum 10^6x100 axis 0", (10**6, 100)),
    Case("min, max and mean", lambda xp, x: (x.min(), x.max(), x.mean()), [SQUARE]),
    Case("argmax all", lambda xp, x: x.argmax(), [SQUARE]),
    Case("argmax rows", lambda xp, x: xp.argmax(x, axis=1), [SQUARE]),
    Case("argmax columns", lambda xp, x: xp.argmax(x, axis=0), [SQUARE]),
    Case("var all", lambda xp, x: x.var(), [SQUARE]),
    _rows(softmax, 1 << 22, 10),
    _rows(softmax, 1 << 19, 128),
    _rows(softmax, 1 << 16, 1000),
    _rows(softmax, 2048, 32768),
    _rows(softmax, 1024, 50304),
    _rows(softmax, 1 << 15, 4096, "float16"),
    _rows(layer_norm, 1 << 16, 768),
    Case("standardize columns", standardize, [(1 << 16, 1024)]),
]

VIEWS = [
    Case("symmetrize", lambda xp, a: 0.5 * (a + a.T), [SQUARE]),
    Case("permuted add", lambda xp, a, b: a + xp.swapaxes(b, 0, 2), [CUBE] * 2),
    Case("transposed dot", lambda xp, a, b: (a.T * b).sum(), [SQUARE] * 2),
    Case("transposed row dots", lambda xp, a, b: xp.sum(a.T * b, axis=1), [SQUARE] * 2),
    Case("misaligned add", lambda xp, a, b: a[1:] + b[:-1], [(1 << 26,)] * 2),
    Case("every other", lambda xp, a: a[::2] * a[1::2], [(1 << 26,)]),
    Case("shifted producer", lambda xp, a: (lambda e: e[1:] - e[:-1])(xp.exp(a)), [(1 << 26,)]),
    Case("outer sum", lambda xp, a, b: a[:, None] + b, [(8192,)] * 2),
    Case("scale 10^7x3", lambda xp, a, b: a * b, [TALL, (3,)]),
    Case("bias and relu", lambda xp, a, b: xp.clip(a + b, 1, None), [SQUARE, (8192,)]),
    Case("mask", lambda xp, a: (a > 0.3) & (a < 0.6), [SQUARE]),
]


def _product(left: tuple[int, ...], right: tuple[int, ...], dtype: str, sweeps: int = 0) -> Case:
    name = " @ ".join("x".join(map(str, shape)) for shape in (left, right))
    return Case(f"{name} {dtype}", lambda xp, a, b: a @ b, [left, right], dtype, sweeps)


PRODUCTS = [
    _product((16384, 1024), (1024, 4096), "float16"),
    _product((4096, 4096), (4096, 4096), "float32"),
    _product((4096, 4096), (4096, 4096), "float64"),
    _product((64, 1024), (1024, 1024), "float16"),
    _product((256, 128, 128), (256, 128, 128), "float32"),
    _product(SQUARE, (8192,), "float32", sweeps=1),
]
