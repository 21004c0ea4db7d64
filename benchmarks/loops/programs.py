"""Whole programs, written as scientists write them: time loops, boundary rows, masks, reads.

Each is `program(xp, n, steps)` and returns an array. `xp` is the library under test. Inputs are
made by formula, so every library sees the same ones. Only `brownian` draws random numbers.
"""

import math

from benchmarks.cases import Array, Namespace


def _noise(xp: Namespace, *shape: int) -> Array:
    """Repeatable values in [0, 1)."""
    k = xp.arange(math.prod(shape))
    return ((k * k % 10007 * 7919 + k * 104729) % 65521 / 65521).reshape(shape)


def plate(xp: Namespace, n: int, steps: int) -> Array:
    """A stencil, then four boundary rows."""
    t = _noise(xp, n, n)
    for _ in range(steps):
        old = t.copy()
        t[1:-1, 1:-1] = 0.25 * (old[2:, 1:-1] + old[:-2, 1:-1] + old[1:-1, 2:] + old[1:-1, :-2])
        t[:, 0] = t[:, 1]
        t[:, -1] = t[:, -2]
        t[0] = 1.0
        t[-1] = 0.0
    return t


def ripples(xp: Namespace, n: int, steps: int) -> Array:
    """Padding, rolls and swapped buffers."""
    now, before = _noise(xp, n, n), _noise(xp, n, n)
    for _ in range(steps):
        p = xp.pad(now, 1, mode="edge")
        curve = p[2:, 1:-1] + p[:-2, 1:-1] + p[1:-1, 2:] + p[1:-1, :-2] - 4 * now
        drift = xp.roll(now, 1, axis=0) - xp.roll(now, -1, axis=1)
        now, before = 1.99 * now - 0.99 * before + 0.1 * curve + 1e-4 * drift, now
    return now


def channels(xp: Namespace, n: int, steps: int) -> Array:
    """A short last axis, shifted and rewritten one channel at a time, with a fixed mask."""
    f = 1 + 0.1 * _noise(xp, n, n, 5)
    wall = _noise(xp, n, n) > 0.98
    moves = [(0, 0), (1, 0), (-1, 0), (0, 1), (0, -1)]
    for _ in range(steps):
        for c, move in enumerate(moves):
            f[:, :, c] = xp.roll(f[:, :, c], move, axis=(0, 1))
        held = f[wall, :]
        mass = f.sum(axis=2)
        for c in range(5):
            f[:, :, c] += 0.6 * (mass / 5 - f[:, :, c])
        f[wall, :] = held[:, [0, 2, 1, 4, 3]]
    return f


def orbits(xp: Namespace, n: int, steps: int) -> Array:
    """All pairs, a masked power, stacked columns, and a value logged on every step."""
    place, speed, energy = _noise(xp, n, 3), xp.zeros((n, 3)), xp.zeros(steps)
    for i in range(steps):
        gaps = [place[:, k] - place[:, k, None] for k in range(3)]
        pull = gaps[0] ** 2 + gaps[1] ** 2 + gaps[2] ** 2
        pull[pull > 0] = (pull[pull > 0] + 0.1) ** -1.5
        speed += 1e-3 / n * xp.stack([(gap * pull).sum(axis=1) for gap in gaps], axis=1)
        place += 1e-3 * speed
        energy[i] = 0.5 * xp.sum(speed**2)
    return energy


def plasma(xp: Namespace, n: int, steps: int) -> Array:
    """Deposit on a grid, integrate, gather back."""
    x, v, cells = _noise(xp, n), xp.zeros(n), 256
    for _ in range(steps):
        left = xp.floor(x * cells).astype(xp.int64) % cells
        share = x * cells - left
        charge = xp.bincount(left, weights=1 - share, minlength=cells)
        charge += xp.bincount((left + 1) % cells, weights=share, minlength=cells)
        field = xp.cumsum(charge / n - 1 / cells)
        v += 0.01 * ((1 - share) * field[left] + share * field[(left + 1) % cells])
        x = (x + 0.01 * v) % 1.0
    return v


def spectral(xp: Namespace, n: int, steps: int) -> Array:
    """Transforms with elementwise work between them."""
    u = _noise(xp, n, n) - 0.5
    k = xp.fft.fftfreq(n) * 2 * math.pi
    damping = 1 / (1 + 0.5 * (k[:, None] ** 2 + k**2))
    for _ in range(steps):
        u = xp.real(xp.fft.ifft2(xp.fft.fft2(u + 0.1 * (u - u**3)) * damping))
    return u


def escape(xp: Namespace, n: int, steps: int) -> Array:
    """Masked updates in place."""
    c = (xp.linspace(-2, 0.5, n) + 1j * xp.linspace(-1.2, 1.2, n)[:, None]).astype(xp.complex128)
    z, count = xp.zeros_like(c), xp.zeros(c.shape, dtype=xp.int64)
    for i in range(steps):
        inside = abs(z) < 2
        count[inside] = i
        z[inside] = z[inside] ** 2 + c[inside]
    return count.mean(axis=0)


def brownian(xp: Namespace, n: int, steps: int) -> Array:
    """Random draws, written to one row a step."""
    rng, paths = xp.random.default_rng(5), xp.ones((steps + 1, n))
    for t in range(steps):
        paths[t + 1] = paths[t] * xp.exp(-5e-7 + 1e-3 * rng.standard_normal(n))
    return xp.maximum(paths[-1] - 1, 0).mean()


def perceptron(xp: Namespace, n: int, steps: int) -> Array:
    """Training by hand, on batches that move through the data."""
    x = _noise(xp, 8 * n, 64).astype(xp.float32)
    y = xp.sin(x.sum(axis=1, keepdims=True))
    w1 = (0.1 * _noise(xp, 64, 128) - 0.05).astype(xp.float32)
    w2 = (0.1 * _noise(xp, 128, 1) - 0.05).astype(xp.float32)
    for i in range(steps):
        rows = slice(i % 8 * n, i % 8 * n + n)
        hidden = xp.tanh(x[rows] @ w1)
        error = (hidden @ w2 - y[rows]) / n
        w1 -= 0.01 * (x[rows].T @ (error @ w2.T * (1 - hidden**2)))
        w2 -= 0.01 * (hidden.T @ error)
    return w1


def descent(xp: Namespace, n: int, steps: int) -> Array:
    """Conjugate gradients: the host tests a device value on every step."""
    r = _noise(xp, n)
    x, d, size = xp.zeros(n), r.copy(), r @ r
    for _ in range(steps):
        ad = 2.0001 * d
        ad[1:] -= d[:-1]
        ad[:-1] -= d[1:]
        rate = size / (d @ ad)
        x += rate * d
        r -= rate * ad
        size, last = r @ r, size
        if math.sqrt(size) < 1e-30:
            break
        d = r + size / last * d
    return x


def substitute(xp: Namespace, n: int, steps: int) -> Array:
    """Forward substitution: every step has other slice bounds."""
    a, x = _noise(xp, n, n) + n * xp.eye(n), _noise(xp, n)
    for _ in range(steps):
        for i in range(n):
            x[i] = (1 + x[i] - a[i, :i] @ x[:i]) / a[i, i]
    return x


def sweep(xp: Namespace, n: int, steps: int) -> Array:
    """One element at a time, each needing the one before."""
    u = _noise(xp, n)
    for _ in range(steps):
        for i in range(1, n - 1):
            u[i] = 0.5 * (u[i - 1] + u[i + 1])
    return u


def bisect(xp: Namespace, n: int, steps: int) -> Array:
    """A branch on a device value between a few small operations."""
    rows, widths = _noise(xp, steps, n), xp.zeros(steps)
    for i in range(steps):
        low, high = 0.0, 64.0
        for _ in range(20):
            middle = (low + high) / 2
            if xp.exp(-middle * rows[i]).mean() > 0.2:
                low = middle
            else:
                high = middle
        widths[i] = low
    return widths


# (n, steps) at the size of a first experiment, and at the size that sends its author to a GPU.
SIZES = {
    plate: ((64, 5000), (2048, 100)),
    ripples: ((128, 1000), (2048, 30)),
    channels: ((128, 300), (1024, 20)),
    orbits: ((128, 500), (2048, 20)),
    plasma: ((20_000, 300), (4_000_000, 10)),
    spectral: ((128, 300), (1024, 20)),
    escape: ((256, 100), (2048, 30)),
    brownian: ((10_000, 1000), (2_000_000, 50)),
    perceptron: ((64, 2000), (16_384, 100)),
    descent: ((10_000, 2000), (4_000_000, 50)),
    substitute: ((1000, 20), (8000, 4)),
    sweep: ((1000, 40), None),
    bisect: ((500, 500), (1_000_000, 10)),
}
