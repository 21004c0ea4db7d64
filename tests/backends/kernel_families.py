"""Samples of every family of kernels. `FAMILIES[name](card)` gives their sources, and runs none."""

import functools
from unittest import mock

import numpy as np

import ndarray as nd
from benchmarks import workloads
from ndarray import nn
from ndarray._autodiff.rules.calling import chain, quotient
from ndarray._backends.cuda import templates
from ndarray._backends.cuda.matmul.products import TILED
from ndarray._backends.cuda.ops import convolution, fourier, images, linalg, regions, sparse
from ndarray._core.devices import backend_for
from ndarray._ir.operations import UFUNCS
from ndarray._numpy.sorting.sort import kth_smallest
from ndarray._numpy.statistics.histograms import _bin_numbers
from ndarray._runner.draws.streams import Mt19937, Pcg64
from tests.backends.attention_sources import KINDS, ON_HOPPER
from tests.checks import DTYPES
from tests.nn.formulas import CASES, on_device
from tests.random.test_streams import every_primitive


def every_operation(dtype):
    x, results = nd.empty(8, dtype), []
    for name in UFUNCS:
        try:
            results.append(getattr(nd, name)(*[x] * getattr(nd, name).nin))
        except TypeError:
            continue
    return results + [
        x.astype(other) for other in (*DTYPES, "bfloat16", "float8_e4m3fn", "float8_e5m2")
    ]


def every_reduction(dtype):
    x = nd.empty((64, 4096), dtype)
    return [reduce(x, 0) for reduce in (nd.sum, nd.prod, nd.max, nd.min, nd.any, nd.argmax, nd.var)]


def every_walk():
    x, odd, half = (
        nd.empty((64, 4096), "float32"),
        nd.empty(1001, "float32"),
        nd.empty((70, 70), "bfloat16"),
    )
    return [
        *(
            workloads.softmax(nd, each)
            for each in (x, x[:, :9], x.T[:, :8], nd.empty((1, 10**5)), nd.empty((200, 10**5)))
        ),
        *(
            odd * nd.arange(1001),
            odd.argmin(),
            workloads.stencil(nd, x),
            x[:, :64] + x[:, 64:128].T,
        ),
        *(
            half + nd.roll(half, 1, 0).T,
            (half * half.T).argmax(),
            nd.empty(8, "float8_e4m3fn").astype("float16"),
        ),
        nd.empty((2, 512), "float16") @ nd.empty((64, 512), "int8").astype("float16").T,
        nd.empty(1 << 32, "uint8").reshape(4, -1)[:, 1:].max(1),
    ]


def every_indirection():
    index, results = nd.empty(8, "int32"), []
    for dtype in ("bool", "bfloat16", "int32", "uint64", "complex128"):
        x = nd.empty(8, dtype)
        x[index] = 1
        if x.dtype.kind in "iu":
            for ufunc in (nd.add, nd.maximum, nd.minimum):
                ufunc.at(x, index, x)
        results += x, x[index], x.searchsorted(x)
    return results


def every_rewrite():
    results = []
    for shape, dtype in ((9, 8), "bool"), ((1000, 1000), "bfloat16"), ((300, 300), "complex128"):
        x, t = nd.empty(shape, dtype), nd.empty(shape, dtype)
        t[1:-1, 1:-1] = t[2:, 1:-1] * x.T[1:-1, 1:-1].T
        t[0], t[:, 0], t[-1] = t[1], 1, x[0]
        results += t, nd.pad(x, 1, "edge")[2:, 1:-1] * x, (x * x).real + 1
    return results


def every_loop():
    results = []
    for shape, dtype in ((9, 30), "bool"), ((2000, 16), "bfloat16"), ((2000, 99), "complex128"):
        x = nd.empty(shape, dtype)
        results += (x[:, None] * x).sum(-1).sum(1), abs(x[:, None] * x[1:]).argmax(-1).max(0)
    assert all("loop" in kernel.name for kernel in nd.explain().kernels)
    return results


def every_step():
    results = [nd.empty((40, 6, 5), dtype) for dtype in ("int8", "bfloat16", "complex128")]
    for i in range(1, 28):
        for x in results:
            x[i, 0] = x[i - 1, :5] @ x[i, 0] + x[i].argmax()
    assert nd.explain().kernels[0].name == "interpreter"
    return results


def every_sum_into_bins():
    totals = [nd.zeros(9, dtype) for dtype in ("bfloat16", "float64")]
    for each in totals:
        nd.add.at(each, nd.arange(99) % 9, nd.ones(99, each.dtype))
    return totals


def every_search():
    edges = [nd.asarray([0, 1, 3], dtype) for dtype in ("float32", "float64", "int8", "uint64")]
    return [_bin_numbers(nd.empty(99, each.dtype), each) for each in edges]


def every_special_function(dtype):
    x, functions = nd.empty(8, dtype), [getattr(nd.special, name) for name in nd.special.__all__]
    results = [f(*[x] * f.nin) for f in functions if hasattr(f, "nin")]
    return [*results, nd.special.xlog1py(x, x * 1j)]


def every_activation(dtype):
    results, cases = [], [(name, on_device(dtype, *hosts)[0], rest) for name, hosts, rest in CASES]
    for name, arrays, options in cases:
        if name != "embedding" and not name.endswith(("norm", "softmax", "linear")):
            out, backward = nn.vjp(getattr(nn, name), *arrays, **options)
            results += out, backward(out)
    return results


def a_users_ufunc():
    return nd.elementwise("wave", "T x", "T y", "pow(sin(x), T(2))")(nd.empty(8, "float32"))


def every_primitive_template(dtype):
    x = nd.zeros((2, 9000), dtype)
    nd.eval(x.cumsum(1), x.cumsum(0), nd.sort(x.real), x[x == 0])
    nd.eval(x.real[:, :9].argsort(), x.real[:, :999].argsort())
    nd.eval(Mt19937(np.random.MT19937(0)).words(9))
    nd.add.at(rows := x.real.copy(), [0, 0], 1.0)
    nd.eval(rows, kth_smallest(x.real, nd.asarray([[1]])), nd.bincount(nd.arange(3)))
    nd.eval(nd.bincount(nd.zeros(9000, int), x.real[0], 9))


def every_training_template(dtype):
    x, w = nd.ones((3, 800), dtype), nd.ones(800, dtype)
    nd.eval(nn.vjp(nn.layer_norm, x, w)[1](x), nd.optim.clip_grad_norm([x], 1))
    nd.optim.Adam([w]).step([x[0]]), nd.optim.SGD([w], momentum=0.5).step([x[0]])
    nd.eval(w)


def fused(record, *arguments):
    """The generated kernels of what `record` leaves pending."""

    def sources(card):
        backend = backend_for("cuda:0")
        results = record(*arguments)
        plan, *_ = backend.tape.preview()
        backend.tape.pending.clear()
        del results
        return {each.source.text for stage in plan.stages for each in stage.executable.kernels}

    return sources


def launched(run, *arguments):
    """The templates that `run` would launch."""

    def sources(card):
        found = set()

        def note(template, launcher, parameters, grid, words, shared_bytes=0):
            found.add(template.source(parameters, len(words))[1])
            return lambda done: done.append(None)

        with mock.patch.object(templates.Template, "bound", note), nd.configure(replay=False):
            run(*arguments)
        return found

    return sources


def listed(*rows):
    """From each template, its parameters and the number of its arguments."""
    return lambda card: {template.source(*rest)[1] for template, *rest in rows}


def attention(which, card):
    kinds = KINDS | ON_HOPPER if card.compute_capability == (9, 0) else KINDS
    return {make(card) for make in [*kinds.values()][which::3]}


def image_layers(card):
    """Convolutions need sm_80."""
    taps = "Taps<3, 2, 1>", "Taps<5, 1, 2>"
    rows = [
        (template, (*pack, *taps, *more), 11)
        for template, *more in ((images.MAX_POOL, True), (images.MAX_POOL_BACKWARD,))
        for pack in (("bfloat16", 8), ("float64", 1))
    ]
    kinds = ("bfloat16", 64, False, "gelu<float>"), ("float16", 128, True, "unchanged")
    for dtype, outputs, *rest in kinds if card.compute_capability >= (8, 0) else ():
        for name, more in ("Convolve", rest), ("KernelGradient", ()):
            tiles = images.tiles_for(card, outputs, not more)
            rows.append((tiles.template(name), (dtype, *tiles[:-1], *more), 19))
    return listed(*rows, (images.JOIN_TAPS, (3, 7), 9))(card)


def for_each(name, family, work, dtypes):
    return {f"{name} {dtype}": family(work, dtype) for dtype in dtypes.split()}


FAMILIES = {
    **for_each("operations on", fused, every_operation, "bool int8 uint64 float16 bfloat16 float32 float64 complex64"),
    **for_each("reductions of", fused, every_reduction, "int8 bfloat16 complex128"),
    **for_each("special functions of", fused, every_special_function, "float32 float64"),
    **for_each("activations of", fused, every_activation, "bfloat16 float64"),
    **for_each("primitives on", launched, every_primitive_template, "bfloat16 complex128"),
    **for_each("training in", launched, every_training_template, "bfloat16 float64"),
    **{f"attention {which}": functools.partial(attention, which) for which in range(3)},
    "image layers": image_layers,
    "walks": fused(every_walk),
    "indirection": fused(every_indirection),
    "rewrites": fused(every_rewrite),
    "loops": fused(every_loop),
    "interpreter": fused(every_step),
    "bins": fused(every_sum_into_bins),
    "searches": fused(every_search),
    "samplers": fused(lambda: every_primitive(nd.random.default_rng(0))),
    "pcg64": fused(lambda: Pcg64(np.random.PCG64(0)).doubles(9)),
    "missing values": fused(lambda: nd.nanvar(nd.empty((9, 999), "float16"), 1)),
    "gradients": fused(lambda: chain(quotient(1, nd.empty(8, "f")), nd.empty(8, "complex64"))),
    "a user's ufunc": fused(a_users_ufunc),
    "products": listed(
        (TILED, ("bool", 3), 15),
        (TILED, ("int8", 4), 19),
        (TILED, ("uint64", 5), 23),
        *((convolution.SLIDING_SUMS, (dtype,), 7) for dtype in ("bool", "float32", "complex128")),
        (fourier.HERMITIAN, ("complex64",), 6),
    ),
    "linear algebra": listed(
        (linalg.ADDRESSES, ("int64",), 4),
        (linalg.PAD, ("complex64",), 7),
        (linalg.DETERMINANT, ("float32", "float32", 1), 7),
        (linalg.DETERMINANT, ("complex128", "float64", 32), 7),
        (linalg.HOUSEHOLDER, ("float32", "float32", 1), 4),
        (linalg.HOUSEHOLDER, ("complex128", "float64", 32), 4),
        (linalg.SOLVE, ("float32", 8), 6),
        (linalg.SOLVE, ("complex128", 3), 6),
        (linalg.REFLECT, ("float64", 1), 8),
        (linalg.REFLECT, ("complex64", 32), 8),
        (linalg.UNPACK, ("float32",), 5),
        (linalg.JACOBI, ("float32", 1, 1, False), 4),
        (linalg.JACOBI, ("float64", 9, 16, True), 4),
    ),
    "recursive filters": listed(
        *(
            (convolution.RECURSIVE_FILTER, parameters, 11)
            for parameters in (("float32", 1, 1), ("float64", 16, 2), ("complex128", 1, 32))
        )
    ),
    **{
        f"images and sparse matrices with {index}": listed(
            (regions.START, (index, True), 3),
            (regions.JOIN, (index, True), 5),
            (regions.FIND, (index,), 4),
            (regions.ENVELOPE, (index,), 7),
            (convolution.WINDOW_SUMS, ("float16", value, 8, True), 6),
            (sparse.ROW_PRODUCTS, (value, index, sparse.STRETCH), 9),
            (sparse.ADD_CARRIES, (value, index), 4),
            (sparse.MERGE_ROWS, (value, 4), 10),
        )
        for index, value in (("int32", "float32"), ("int64", "complex128"))
    },
}  # fmt: skip
