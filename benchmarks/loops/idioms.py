"""What simulation codes write around their arithmetic: joins, boundaries, masks and all pairs."""

from benchmarks.cases import Array, Case, Namespace

SQUARE, HALF = (8192, 8192), (8192, 4096)


def rotated_halves(xp: Namespace, x: Array, cosine: Array, sine: Array) -> Array:
    return x * cosine + xp.concatenate([-x[..., 64:], x[..., :64]], axis=-1) * sine


def padded_stencil(mode: str) -> Case:
    def program(xp: Namespace, x: Array) -> Array:
        p = xp.pad(x, 1, mode)
        return p[2:, 1:-1] + p[:-2, 1:-1] + p[1:-1, 2:] + p[1:-1, :-2]

    return Case(f"stencil on pad, {mode}", program, [SQUARE])


def interior_and_edges(xp: Namespace, x: Array) -> Array:
    y = xp.empty_like(x)
    y[1:-1] = x[2:] + x[:-2]
    y[0], y[-1] = 2 * x[1], 2 * x[-2]
    return y


def masked_update(xp: Namespace, x: Array, y: Array) -> Array:
    result, m = 2 * x, x > 0.5
    result[m] = xp.sqrt(result[m]) + y[m]
    return result


def group_norm(xp: Namespace, x: Array) -> Array:
    groups = x.reshape(len(x), 32, -1)
    return (groups / xp.sqrt((groups * groups).mean(-1, keepdims=True))).reshape(x.shape) + x


def forces(xp: Namespace, place: Array) -> Array:
    gaps = [place[:, k] - place[:, k, None] for k in range(3)]
    pull = 1 / (gaps[0] ** 2 + gaps[1] ** 2 + gaps[2] ** 2 + 1)
    return xp.stack([(gap * pull).sum(axis=1) for gap in gaps], axis=1)


def quantised(rows: int) -> Case:
    def program(xp: Namespace, x: Array, w: Array, scale: Array) -> Array:
        return x @ (w.astype(x.dtype) * scale).T

    def inputs(x: Array, w: Array, scale: Array) -> tuple[Array, ...]:
        return x / 64, (w * 100).astype("int8"), scale / 64

    shapes = [(rows, 8192), (16384, 8192), (16384, 1)]
    return Case(f"int8 weights, {rows} rows", program, shapes, "float16", inputs=inputs)


def attention(dtype: str, heads: int, length: int) -> Case:
    def program(xp: Namespace, q: Array, k: Array, v: Array) -> Array:
        scores = q @ k.swapaxes(-1, -2) / 8
        weights = xp.exp(scores - scores.max(-1, keepdims=True))
        return weights / weights.sum(-1, keepdims=True) @ v

    shapes = [(heads, length, 64)] * 3
    return Case(f"attention {heads}x{length} {dtype}", program, shapes, dtype, sweeps=0)


def fitted(xp: Namespace, x: Array, y: Array) -> Array:
    return xp.polyval(xp.polyfit(x, y, 3), x)


IDIOMS = [
    Case(
        "sum of a concatenation",
        lambda xp, x, y: xp.concatenate([2 * x, xp.sin(y)], axis=1).sum(axis=1),
        [HALF, HALF],
    ),
    Case("rotated halves", rotated_halves, [(128, 4096, 128), (4096, 128), (4096, 128)]),
    *map(padded_stencil, ("constant", "edge", "wrap")),
    Case("gradient", lambda xp, x: xp.gradient(x, axis=0) * x, [SQUARE]),
    Case("interior and edges", interior_and_edges, [SQUARE]),
    Case("masked update", masked_update, [SQUARE, SQUARE]),
    Case("masked mean", lambda xp, x: x[x > 0.5].mean(), [SQUARE]),
    Case("group norm", group_norm, [SQUARE]),
    Case(
        "nearest in 64 dimensions",
        lambda xp, a, b: abs(a[:, None] - b).sum(-1).min(1),
        [(4096, 64), (1024, 64)],
        sweeps=0,
    ),
    Case("forces", forces, [(8192, 3)], sweeps=0),
    *map(quantised, (1, 4)),
    *(
        attention(dtype, *sizes)
        for dtype in ("float16", "float32", "float64")
        for sizes in ((8, 128), (32, 2048))
    ),
    Case("polyfit and polyval", fitted, [(1 << 20,)] * 2, "float64", sweeps=0),
    Case(
        "filter by fft",
        lambda xp, a, k: xp.fft.ifft2(k * xp.fft.fft2(a)).real,
        [(4096, 4096)] * 2,
        sweeps=0,
    ),
]
