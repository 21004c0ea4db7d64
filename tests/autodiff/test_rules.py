"""The rules of the operations, to the second derivative, and that no operation is forgotten."""

import gc
import importlib

import numpy as np
import pytest

import ndarray as nd
from ndarray._autodiff import rules
from ndarray._ir.epilogues import Matmul
from ndarray._ir.opaque import Opaque
from ndarray._ir.operations import Operation
from ndarray.cuda import _bindings, _jit
from tests.autodiff.differences import assert_gradients, exhaustive_on_the_gpu, normal, swept

UFUNCS = [
    name for name in rules.UFUNCS if hasattr(np, name) and name not in ("copy", "where", "ldexp")
]
COMPLEX = [name for name in UFUNCS if any("D" in each for each in getattr(np, name).types)]


def test_every_operation_has_a_rule_or_a_reason():
    for name in nd._SUBMODULES:
        importlib.import_module(f"ndarray.{name}")
    gc.unfreeze()
    # The runner's draws take only integers, and a user's operations are made of their own source.
    found = [
        each
        for each in gc.get_objects()
        if type(each) in (Operation, Opaque) and not each.source and "pcg64" not in each.header
    ]
    names = {each.name for each in found} | {Matmul("matmul", np.matmul).name}
    ruled = {*rules.FUSIBLE, *rules.OPAQUE}
    assert len(names) > 190 and not ruled & rules.REASONS.keys()
    assert names == ruled | rules.REASONS.keys()


@pytest.mark.parametrize(("name", "device"), swept(UFUNCS, 0), indirect=["device"])
def test_real_ufuncs(name, device):
    is_bounded = name in ("arccos", "arcsin", "arctanh")
    x = np.tanh(normal(7)) * 0.9 if is_bounded else normal(7)
    x = abs(x) + 1.1 if name.startswith(("log", "sqrt", "arccosh")) or "power" in name else x
    if getattr(np, name).nin == 1:
        assert_gradients(f"nd.{name}(a)", x, order=2)
    else:
        program = f"nd.{name}(a, b), nd.{name}(a, 1.3), nd.{name}(0.7, b)"
        assert_gradients(program, x, normal(3, 1), order=2)


@pytest.mark.parametrize(("name", "device"), swept(COMPLEX, 0), indirect=["device"])
def test_complex_ufuncs(name, device):
    z, w = normal(7, dtype=complex), normal(3, 1, dtype=complex)
    if getattr(np, name).nin == 1:
        assert_gradients(f"nd.{name}(a)", z, order=2)
    else:
        program = f"nd.{name}(a, b), nd.{name}(a, 1 + 2j), nd.{name}(2j, b), nd.{name}(c, b)"
        assert_gradients(program, z, w, normal(7), order=2)


@pytest.mark.parametrize(("name", "device"), swept(list(rules.SPECIAL), 0), indirect=["device"])
def test_special_functions(name, device):
    row, shares = rules.SPECIAL[name], np.linspace(0.05, 0.95, 7)
    is_signed = name.startswith(("erf", "expi", "expr", "i", "j", "log_", "stdtr", "rgamma"))
    is_signed |= name in "ndtr psi gamma gammaln gammasgn"
    x = (
        np.array([-4.3, -1.6, -0.2, 0.3, 1.1, 2.5, 6.0])
        if is_signed and "inv" not in name
        else shares
    )
    shapes = ["2.5", "1.5"][: sum(isinstance(each, str) for each in row)]
    inputs = [x, shares[::-1] * 3][: len(row) - len(shapes)]
    assert_gradients(
        f"nd.special.{name}({', '.join([*shapes, *'ab'[: len(inputs)]])})", *inputs, order=2
    )


# `a` and `b` are 4 by 6. These also run on complex numbers.
GENERAL = [
    "a @ b.T, a[0] @ b.T, a @ b[0], a[0] @ b[1], a.reshape(2, 2, 6) @ b.T",
    "a.prod(1), a.cumsum(0), b.cumprod(1), a.var(0), b.mean()",
    "nd.fft.fft2(a), nd.fft.irfft(b, 9), nd.fft.irfft2(a), nd.fft.rfftn(b.real)",
    "nd.sort(a), nd.sort(b, 0), nd.convolve(a[0], b[0, :3]), nd.correlate(a.ravel(), b[0], 'same')",
    "a.sum(), a.sum(0), a.T.sum(1, keepdims=True), a[::-1, ::2].prod(), b.std(1, ddof=1), a.max(0), b.min()",
    "nd.broadcast_to(a[0], (3, 6)).sum(), nd.broadcast_to(a[0], (3, 6)).prod(0), nd.broadcast_to(a[0], (3, 6)).max(0), nd.broadcast_to(a[0], (3, 6)).var()",
    "(a * (nd.arange(6) != 2)).prod(1), nd.cumprod(a * (nd.arange(6) % 3 != 1), 1), (a - a[0, 0]).prod(), nd.cumprod(a - a[0, 1], 1)",
    "a.reshape(2, 1, 2, 6) @ b.reshape(2, 6, 2), a[:, :1] @ b[:1], a.T @ a, a.reshape(2, 6, 2).mT @ b[0]",
    "nd.broadcast_to(a[0], (3, 6)) @ b.T, nd.broadcast_to(a[:, :1], (4, 6)) @ b.T, nd.broadcast_to(a[:, :1], (4, 3)) @ nd.broadcast_to(b[0], (3, 6))",
    "nd.einsum('ij,kj,kl->li', a, b, a), nd.einsum('ii->i', a[:, :4]), nd.einsum('ij,ij->', a, b), nd.einsum('ij,kl', a, b)",
    "nd.tensordot(a, b), nd.kron(a, b[:2]), nd.outer(a, b[0]), nd.vdot(a, b), nd.vecdot(a, b), nd.cross(a[:, :3], b[:, 3:]), nd.trace(a), nd.inner(a, b)",
    "nd.gemm(a, b, transpose_b=True, alpha=2, c=a[:, :4], beta=b[0, 0], bias=b[1, :4]), nd.gemm(a.reshape(2, 2, 6), b.T)",
    "[f(a[0], b.ravel()[:n], mode) for f in (nd.convolve, nd.correlate) for n in (1, 2, 5, 6, 9) for mode in ('full', 'same', 'valid')]",
    "[f(a, n, axis, norm) for f in (nd.fft.fft, nd.fft.ifft, nd.fft.irfft, nd.fft.hfft) for n, axis, norm in [(None, 1, None), (7, 0, 'ortho'), (4, 1, 'forward')]]",
    "[f(a.real, n, axis) for f in (nd.fft.rfft, nd.fft.ihfft, nd.fft.fft) for n, axis in [(None, 1), (7, 0), (5, 1)]], nd.fft.irfftn(a.T, (3, 5), (1, 0)), nd.fft.fftshift(a)",
    "nd.add.reduceat(a, [0, 3, 1], 1), nd.multiply.reduceat(a, [0, 2], 1), nd.subtract.accumulate(a), nd.divide.reduce(a + 4, 1), nd.maximum.accumulate(b, 1)",
    "nd.diff(a, 2), nd.gradient(a), nd.trapezoid(a, b), nd.polyval(a[0], b), nd.vander(a[0]), nd.linspace(a[0], b[0], 4), nd.cov(a), nd.average(a, 0, abs(b))",
    "m = nd.sparse.csr_array((a[0], [0, 3, 1, 2, 3, 0], [0, 2, 2, 5, 6]), shape=(4, 4)); m @ b, m @ b[:, 0], b.T @ m, m.toarray()",
    "a**3, a**2, a**-1, (a * a) ** 0.5, 2.0**a, a**0, nd.angle(a), nd.sinc(a), nd.round(a, 1) + a, nd.nan_to_num(a)",
    "n = nd.where(b.real > 1, nd.nan, a); nd.nansum(n), nd.nanmean(n, 1), nd.nanvar(n, 1), nd.nanstd(n), nd.nanprod(n, 1), nd.nancumsum(n)",
]  # fmt: skip
REAL = [
    "nd.median(a, 1), nd.quantile(b, [0.1, 0.77], 0), nd.interp(a, nd.sort(b[0]), b[1]), nd.bincount([0, 2, 2, 1, 0, 5], a[0])",
    "nd.sort(a, descending=True), nd.partition(a, 2), nd.median(a), nd.percentile(a, 30, method='nearest'), nd.quantile(a, nd.special.expit(b[0]))",
    "n = nd.where(b > 1, nd.nan, a); nd.nanmedian(n, 1), nd.nanmax(n, 1), nd.nanquantile(n, 0.3), nd.fmax(n, b), nd.fmin(b, n)",
    "long = (a.reshape(-1, 1) + nd.arange(200) * 0.0137).ravel(); nd.median(long), nd.quantile(long, 0.2)",
    "nd.logaddexp.reduce(a, 1), nd.logaddexp.accumulate(a), nd.hypot.reduce(a), nd.minimum.reduceat(a, [0, 4], 1), nd.ptp(a, 0)",
    "nd.clip(a, -0.5, b), nd.ldexp(a, [1, -2, 0, 3, 1, 1]), nd.modf(a), nd.frexp(a), nd.divmod(a, b), nd.i0(a), nd.unwrap(4 * a), nd.heaviside(0 * a, b)",
    "nd.interp(a, [-1, 0, 2], b[0, :3], left=b[1, 1]), nd.interp(a, [0, 1, 2], b[0, :3] * 1j, period=3), nd.interp(a - a[0, 0], [-9, 0, 9], [1, 2, 3.0]), nd.sinc(a - a[0, 0])",
    "nd.special.logsumexp(a, 1), nd.special.logsumexp(a, b=abs(b)), nd.special.softmax(a, 0), nd.special.log_softmax(a)",
    "nd.histogram([0, 1, 1, 3, 9, 2], 3, (0, 3), weights=a[0])[0], nd.bincount([0, 5000, 5000, 1, 0, 5], a[0]), nd.unique(a), nd.corrcoef(a)",
    "nd.gemm(a, b.T, bias=a[:, 0], epilogue='gelu'), nd.gemm(a, b.T, epilogue='relu'), nd.gemm(a, b.T, epilogue='dgelu', aux=a[:, :4])",
    "r = nd.random.default_rng(1); r.normal(a, abs(b)), r.uniform(a, a + 1), r.permutation(a), r.choice(b[0], 9)",
]  # fmt: skip


@pytest.mark.parametrize(
    ("program", "device"), swept(GENERAL, 1) + swept(REAL, 0), indirect=["device"]
)
def test_functions(program, device):
    assert_gradients(program, normal(4, 6), normal(4, 6, seed=1), order=1 + (device == "cpu"))


@pytest.mark.parametrize(("program", "device"), swept(GENERAL, 0), indirect=["device"])
def test_functions_of_complex_numbers(program, device):
    a, b = (normal(4, 6, seed=seed, dtype=complex) for seed in (0, 1))
    assert_gradients(program, a, b, order=1 + (device == "cpu"))


@pytest.mark.parametrize(
    ("function", "x", "expected"),
    [
        (lambda x: nd.maximum(x, 0).sum(), [-1, 0, 1], [0, 0.5, 1]),
        (lambda x: x.max(), [2, 1, 2], [0.5, 0, 0.5]),
        (lambda x: abs(x).sum(), [-1, 0, 1], [-1, 0, 1]),
        (lambda x: nd.nn.relu(x).sum(), [-1, 0, 1], [0, 0, 1]),
        (lambda x: (x**3 + x**0 + 0.0 ** (x + 2)).sum(), [-1, 0, 1], [3, 0, 3]),
        (lambda x: nd.sqrt(x).sum(), [0, 1, -1], [np.inf, 0.5, np.nan]),
        (lambda x: nd.log(x)[1] + (x / 0.0)[1:1].sum(), [0, 1, np.nan], [0, 1, 0]),
        (lambda x: nd.modf(x)[0].sum(), [-1.5, 0, 1.5], [1, 1, 1]),
        (lambda x: nd.special.logsumexp(nd.zeros(3), b=x), [0, 1, 0], [1, 1, 1]),
        (lambda x: nd.logaddexp(x, 0).sum(), [-np.inf, 0, np.inf], [0, 0.5, 1]),
    ],
)
@exhaustive_on_the_gpu
def test_ties_and_poles(function, x, expected, device):
    np.testing.assert_array_equal(nd.grad(function)(nd.asarray(x, float)).to_numpy(), expected)


def test_quotients_hold_over_the_whole_range():
    sizes = np.array([0, 1e-44, 1e-39, 2e-38, 1e-20, 0.1, 3, 1e20, 1e38, 3e38, np.inf], "float32")
    x, y = (each.ravel() for each in np.meshgrid(sizes, [*sizes, *-sizes]))
    found = nd.grad(lambda x, y: (x / y).sum(), (0, 1))(nd.asarray(x), nd.asarray(y))
    with np.errstate(all="ignore"):
        expected = 1 / y, -(x / y) / y
    for ours, right in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours.to_numpy(), right, 3e-7, 3e-45)


def test_a_cotangent_of_zero_keeps_its_own_derivative(device):
    """At a least-squares minimum every cotangent is zero, and the curvature is not."""
    assert float(nd.grad(nd.grad(lambda x: (nd.exp(x) - 1) ** 2))(0.0)) == 2


@pytest.mark.exhaustive
def test_the_chain_rule_compiles_with_nvrtc(monkeypatch):
    arrays = [nd.ones(9, dtype) for dtype in ("bfloat16", "float32", "float64", "complex64")]
    nd.eval()
    gradients = nd.grad(lambda arrays: sum(nd.sin(x).real.sum() for x in arrays))(arrays)
    sources = [each.source for each in nd.explain(gradients).kernels if "chain" in each.operations]
    monkeypatch.setitem(_bindings.loaded, "nvrtc", importlib.import_module("cuda.bindings.nvrtc"))
    assert sources
    for source in sources:
        assert _jit.compile_cubin(source, "sm_90a", _jit.OPTIONS, _jit.kernel_headers())
    del gradients
