"""Programs from real fields, as their users would write them. Half are in float64."""

from benchmarks.cases import Array, Case, Namespace


def heat_2d(xp: Namespace, a: Array, b: Array) -> Array:
    """Two explicit steps of the heat equation, from one grid to the other and back."""
    for u, v in ((a, b), (b, a)):
        v[1:-1, 1:-1] = 0.6 * u[1:-1, 1:-1] + 0.1 * (
            u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
        )
    return a, b


def heat_3d(xp: Namespace, a: Array, b: Array) -> Array:
    i = slice(1, -1)
    for u, v in ((a, b), (b, a)):
        around = (
            u[2:, i, i] + u[:-2, i, i] + u[i, 2:, i] + u[i, :-2, i] + u[i, i, 2:] + u[i, i, :-2]
        )
        v[i, i, i] = 0.4 * u[i, i, i] + 0.1 * around
    return a, b


def burgers(xp: Namespace, u: Array) -> Array:
    """A Lax-Friedrichs step, whose flux is read through shifted views."""
    flux = 0.5 * u * u
    return 0.5 * (u[2:] + u[:-2]) - 0.25 * (flux[2:] - flux[:-2])


def gray_scott(xp: Namespace, u: Array, v: Array) -> Array:
    """A step of a reaction-diffusion system on a periodic grid."""

    def laplacian(w: Array) -> Array:
        return xp.roll(w, 1, 0) + xp.roll(w, -1, 0) + xp.roll(w, 1, 1) + xp.roll(w, -1, 1) - 4 * w

    reaction = u * v * v
    return u + 0.16 * laplacian(u) - reaction + 0.04 * (1 - u), v + 0.08 * laplacian(
        v
    ) + reaction - 0.1 * v


def kernel_density(xp: Namespace, points: Array, samples: Array) -> Array:
    """A Gaussian density estimate in the plane."""
    squared = xp.sum((points[:, None, :] - samples[None, :, :]) ** 2, axis=-1)
    return xp.mean(xp.exp(-50 * squared), axis=1)


def n_body(xp: Namespace, position: Array, mass: Array) -> Array:
    """The gravitational acceleration of every body."""
    apart = position[None, :, :] - position[:, None, :]
    squared = xp.sum(apart * apart, axis=-1) + 1e-3
    pull = mass[None, :] / (squared * xp.sqrt(squared))
    return xp.sum(apart * pull[:, :, None], axis=1)


def mandelbrot(xp: Namespace, re: Array, im: Array) -> Array:
    """The escape time of each point, over 24 iterations."""
    re, im = 3 * re[None, :] - 2.4, 3 * im[:, None] - 1.6
    x, y, count = re + 0 * im, im + 0 * re, 0
    for _ in range(24):
        inside = x * x + y * y < 4
        x, y = xp.where(inside, x * x - y * y + re, x), xp.where(inside, 2 * x * y + im, y)
        count = count + inside
    return count


def logistic_regression(xp: Namespace, x: Array, y: Array, w: Array) -> Array:
    """The loss and one step of gradient descent."""
    p = 1 / (1 + xp.exp(-(x @ (w - 0.55))))
    loss = -xp.mean(y * xp.log(p) + (1 - y) * xp.log(1 - p))
    return loss, w - 0.1 * (x.T @ (p - y)) / len(y)


def mixture_step(xp: Namespace, x: Array, mean: Array, width: Array) -> Array:
    """One step of expectation-maximisation for a mixture of Gaussians on a line."""
    log_p = -0.5 * ((x[:, None] - mean) / width) ** 2 - xp.log(width)
    share = xp.exp(log_p - xp.amax(log_p, axis=1, keepdims=True))
    share = share / xp.sum(share, axis=1, keepdims=True)
    return xp.sum(share * x[:, None], axis=0) / xp.sum(share, axis=0)


def edges(xp: Namespace, image: Array) -> Array:
    """Sobel's gradient magnitude of a colour image's luminance."""
    grey = 0.299 * image[:, :, 0] + 0.587 * image[:, :, 1] + 0.114 * image[:, :, 2]
    across, down = grey[:, 2:] - grey[:, :-2], grey[2:] - grey[:-2]
    gx = across[:-2] + 2 * across[1:-1] + across[2:]
    gy = down[:, :-2] + 2 * down[:, 1:-1] + down[:, 2:]
    return xp.sqrt(gx * gx + gy * gy)


def conjugate_gradient(xp: Namespace, x: Array, r: Array, p: Array, diagonal: Array) -> Array:
    """One iteration, for a diagonal matrix."""
    q, before = diagonal * p, xp.sum(r * r)
    alpha = before / xp.sum(p * q)
    x, r = x + alpha * p, r - alpha * q
    return x, r, r + xp.sum(r * r) / before * p


def adam_in_place(xp: Namespace, p: Array, g: Array, m: Array, v: Array) -> Array:
    m *= 0.9
    m += 0.1 * g
    v *= 0.999
    v += 0.001 * g * g
    p -= 1e-3 * m / (xp.sqrt(v) + 1e-8)
    return p, m, v


FIELDS = [
    Case("heat_2d float64", heat_2d, [(4096, 4096)] * 2, "float64"),
    Case("heat_3d", heat_3d, [(384, 384, 384)] * 2),
    Case("burgers float64", burgers, [(1 << 25,)], "float64"),
    Case("gray_scott", gray_scott, [(6144, 6144)] * 2),
    Case("kernel_density float64", kernel_density, [(8192, 2)] * 2, "float64", sweeps=0),
    Case("n_body float64", n_body, [(4096, 3), (4096,)], "float64", sweeps=0),
    Case("mandelbrot float64", mandelbrot, [(2048,)] * 2, "float64", sweeps=0),
    Case("logistic_regression", logistic_regression, [(10**6, 64), (10**6,), (64,)], sweeps=2),
    Case("mixture_step", mixture_step, [(1 << 22,), (16,), (16,)], sweeps=0),
    Case("edges", edges, [(4096, 4096, 3)]),
    Case("conjugate_gradient float64", conjugate_gradient, [(1 << 24,)] * 4, "float64"),
    Case("adam_in_place", adam_in_place, [(1 << 26,)] * 4),
]
