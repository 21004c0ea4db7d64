"""Views, writes and indices. Each program is swept on `cpu`; the first few also run on the GPU."""

import numpy as np
import pytest

import ndarray as nd
from tests.autodiff.differences import assert_gradients, normal, swept

# `a` and `b` are 4 by 6.
PROGRAMS = [
    "a[1:-1] += a[2:] * a[:-2]; a[:, 0] = a[:, 1]; a * b",
    "a[[0, 2, 0]] = b[:3] ** 2; a[[1, 1, 3], [2, 2, 0]] * a[0, :3]",
    "m = a > 0; b[m] *= nd.log(a[m]); b, nd.sqrt(a[m]).sum(), a[m]",
    "nd.add.at(a, ([0, 0, 3], [1, 1, 5]), b[0, :3]); a * a",
    "t = nd.zeros((3, 24)); nd.add.at(t, [2, 0, 2], nd.stack([a, b, a * b]).reshape(3, 24)); t[[2, 2, 0]]",
    "a.T, a[::-1, ::2], a[None, 1], a.reshape(3, 8)[1:, ::-3], a.diagonal(1), b[2, 3]",
    "a, a, b[...]",
    "nd.broadcast_to(a[:, :1], (3, 4, 5)), nd.broadcast_to(b[0, 0], 7) * 2",
    "a[:, None] * b[::-1][None]",
    "nd.lib.stride_tricks.sliding_window_view(a, (2, 3)) ** 2",
    "nd.lib.stride_tricks.sliding_window_view(nd.tile(a.ravel(), 4), 40) ** 2",
    "nd.lib.stride_tricks.sliding_window_view(a.ravel(), 9)[[0, 1, 1, 4]] ** 2",
    "y = a * b; a += 1; b *= y; y[...] = y * a; y, b",
    "y = nd.exp(a); y *= 2; y[0] = 1; y",
    "a *= a; a *= a; a /= b; a",
    "a[...] = a[::-1]; a[1:] = a[:-1]; a[:, :4] += a[:, :4].T; a * b",
    "a[1:3] = 0; a[2] = b[0]; a[2, 1:] = b[1, 1]; a * a",
    "for i in range(1, 4): a[i] = nd.sin(a[i - 1]) * b[i]\na",
    "for i in range(24): a.flat[i] += a.flat[i - 1] * b.flat[i]\na",
    "t = nd.empty((20, 6)); t[0] = a[0]\nfor i in range(1, 20): t[i] = nd.tanh(t[i - 1]) + b[i % 4]\nt[3] = 0; t",
    "t = nd.ones((4, 6)); y = a * t; t += 5; y * t",
    "t = nd.zeros((4, 6)); t[:2] = a[:2]; t[1:] += b[1:]; t[...] = t * t; t",
    "y = a * b; a[...] = 2; y + a",
    "v = a[1]; a *= b; v * v",
    "nd.multiply(a, b, out=a); nd.exp(a[0], out=b[1]); nd.sum(a, 0, out=b[2]); a, b",
    "nd.matmul(a[:, :4], b[:, :4], out=a[:, 2:]); a",
    "nd.sqrt(a, out=b, where=a > 0); b",
    "nd.divide(b, nd.maximum(a, 0), out=nd.zeros_like(b), where=a > 0)",
    "nd.copyto(a, b[0], where=b > 0); a.sum(1, where=a < 1)",
    "nd.where(a > 0, nd.sqrt(a), b)",
    "a[a > 0] = b[0, 0]; b[b < 0] = 0; a * b",
    "a[a > 0] = b[a > 0]; a[b[:, 0] > 0] = b[0]; a",
    "a[b > 0] = a.ravel()[: int((b > 0).sum())] ** 2; a",
    "a.T[b.T > 0], a[:, b[0] > 0], nd.compress([1, 0, 1], a, 0), nd.extract(b > 0, a)",
    "a[[0, 0, 1]] = b[0, 0]; a[:, [2, 2]] = b[:, :1]; a",
    "a[[3, 3, 1]] += b[:3]; a",
    "a[:, [5, 0, 5]], a[::-1][[1, 1]], a[nd.asarray(2)], a[0][::-1][[0, 0, 4]], a.T[[1, 1]]",
    "nd.broadcast_to(a[0], (5, 6))[[0, 3]], nd.broadcast_to(a[:, :1], (4, 9))[[1, 1]]",
    "nd.take_along_axis(a, b.argsort(1), 1), a.take([1, 30], mode='wrap'), nd.choose([0, 1, 1, 0, 1, 0], [a, b])",
    "i = nd.asarray([0, 2]); y = a[i]; i[0] = 3; a[i] = 0; y, a",
    "nd.put(a, [0, 0, 7], b[0, :3]); nd.fill_diagonal(b, a[0, 0]); nd.putmask(a, b > 0, b); a, b",
    "nd.add.at(a, [0, 0, 3], b[:3]); nd.subtract.at(a, (1, [2, 2]), b[0, 0]); a",
    "nd.add.at(a, ([0, 0], [1, 1]), nd.stack([b[0, 0], -b[0, 0]])); a",
    "nd.multiply.at(a, [0, 0, 3], b[:3]); nd.maximum.at(a, [1, 1], b[2:]); a",
    "nd.divide.at(a, [0, 0], b[:2] + 5); nd.sin.at(a, [1, 1]); a",
    "nd.concatenate([a, b[::-1], a], 1), nd.stack([a, b], 1), nd.block([[a], [b]]), nd.array([a[0, 0], 2, b[1, 1]])",
    "[nd.pad(a, (1, 2), mode) for mode in ('constant', 'edge', 'reflect', 'symmetric', 'wrap', 'mean', 'linear_ramp')]",
    "nd.roll(a, 1), nd.roll(a.T, -2, 0), nd.roll(a[::-1, 1:], (1, 2), (0, 1)), nd.roll(a[:1], 1, 0), nd.roll(nd.broadcast_to(b[0], (3, 6)), 1, 0)",
    "nd.tile(a, (2, 1)), nd.repeat(a, [1, 0, 2, 3], 0), nd.delete(a, 1, 0), nd.insert(a, 1, b[0], 0), nd.tril(a), nd.diag(b[0])",
    "a.sort(); b.resize((5, 6)); a, b",
    "while float(abs(a).max()) > 0.3: a = a / 2\na * b if a[0, 0] > 0 else a - b",
    "np.sum(np.sin(a) @ np.transpose(b), axis=0), np.linalg.norm(a), np.concatenate([a, b])",
    "z = a + 1j * b; z.real *= b; z.imag[1:] = z.real[:-1]; z, z.view(float), z.conj().T",
    "z = a.view(complex); z *= z; a, abs(z)",
    "z = nd.zeros((4, 6), complex); z.imag = a; z[[0, 0]] = b[:2]; nd.add.at(z, [1, 1], z[2:] * 1j); z * z",
    "a[:0] * 2, a[:, :0].sum(1), nd.concatenate([a[:0], b]), a[[]]",
]  # fmt: skip


@pytest.mark.parametrize(("program", "device"), swept(PROGRAMS, 3), indirect=["device"])
def test_gradients(program, device):
    assert_gradients(program, normal(4, 6), normal(4, 6, seed=1))


@pytest.mark.parametrize("program", PROGRAMS)
def test_second_derivatives_of_arrays_in_fortran_order(program):
    order = "C" if ".view(" in program or "resize" in program else "F"
    with nd.Device("cpu"):
        a, b = (np.asarray(normal(4, 6, seed=seed) / 2, order=order) for seed in (2, 3))
        assert_gradients(program, a, b, order=2)
