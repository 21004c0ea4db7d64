"""What follows a product joins its call, and only where nothing but rounding can tell."""

import itertools
from random import Random

import numpy as np
import pytest

import ndarray as nd
from ndarray.cuda import _bindings
from ndarray.cuda._nvidia import cublaslt as _cublaslt
from tests import simulator
from tests.checks import agree, assert_same, counted, pattern, quiet_numpy

M, K, N = 24, 16, 32
SHAPES = {"x": (M, K), "w": (K, N), "b": (N,), "c": (M, N), "s": (3, M, K), "q": (N, N), "v": (K,)}


def run(xp, program, dtype, **changed):
    """The variables after a program. Those that start with an underscore die before it is run."""
    hosts = {name: pattern(shape, dtype, seed) for seed, (name, shape) in enumerate(SHAPES.items())}
    names = {name: xp.asarray(x) for name, x in (hosts | changed).items()}
    relu = nd.nn.relu if xp is nd else lambda x: np.maximum(x, 0)
    before = nd.stats()
    with quiet_numpy():
        exec(program, {"xp": xp, "np": np, "relu": relu}, names)
    names = {name: x for name, x in names.items() if not name.startswith("_")}
    nd.eval()
    return list(names.values()), (nd.stats() - before).launches


def launches_of(program, dtype="float32", **changed):
    found, launches = run(nd, program, dtype, **changed)
    assert_same(found, run(np, program, dtype, **changed)[0], layout=True, label=program)
    return launches


@pytest.fixture
def library(backend):
    """The simulator's cuBLASLt, with nothing prepared before or after."""
    if not simulator.is_installed():
        pytest.skip("it alters the simulated library")
    stand_in = _bindings.load("cublasLt")
    caches = (
        _cublaslt._gemms,
        backend._launches,
        backend.tape._plans,
        backend.tape._lone_executables,
    )
    for turn in range(2):
        for cache in caches:
            cache.clear()
        stand_in.offers_algorithms, stand_in.losing_nan, stand_in.calls = True, set(), []
        if not turn:
            yield stand_in


@pytest.mark.parametrize(
    "program",
    [
        "y = x @ w + b",
        "y = b + s @ w",
        "y = 2 * (x @ w) + 0.5 * c",
        "y = c * 3 - (x @ w) * 2",
        "y = x @ w - c",
        "y = x @ w + c + b",
        "c += x @ w",
        "c -= 0.5 * (x @ w)",
        "c *= 2; c += x @ w",
        "c[:, 8:24] += x @ w[:, :16]",
        "y = x @ w; y += b",
        "xp.add(x @ w, b, out=c)",
        "y = xp.maximum(v @ w + b, 0)",
        "y = c[:, 0] - 2 * (x @ v)",
        "y = v @ v + b[0, ...]",
    ],
)
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_one_launch(program, dtype):
    assert launches_of(program, dtype) == 1


@pytest.mark.parametrize(
    "program",
    ["y = np.maximum(s @ w + b, 0)", "y = relu(x @ w)", "y = x @ w + b; xp.maximum(0, y, out=y)"],
)
def test_relu_is_one_launch_unless_the_library_would_lose_a_nan(program):
    x = pattern((M, K))
    x[3, 5] = np.nan
    assert launches_of(program, x=x, s=np.stack([x] * 3)) <= 2 - simulator.is_installed()


@pytest.mark.parametrize(
    ("program", "launches"),
    [
        ("y = x @ w + x @ w + b", 2),
        ("t = x @ w; y = t + b", 2),
        ("_t = x @ w; y = _t + b; z = _t * 2", 2),
        ("y = xp.maximum(x @ w + b, 0.5)", 2),
        ("y = xp.square(x @ w + b) + 1", 2),
        ("y = x @ w + c[:, :1]", 2),
        ("y = x @ w - b", 2),
        ("y = c - (x @ w + b)", 2),
        ("y = x @ w + b.astype('float64')", 2),
        ("y = x @ w + (b + c[:, :1])", 2),
        ("y = x @ w + c.T.copy().T", 2),
        ("y = x @ w + b[::-1]", 2),
        ("c[::-1] += x @ w", 2),
        ("c += c @ q", 2),
        ("_t = x @ w; x += 1; y = _t + b", 3),
        ("_t = x @ w + b; b += 1; y = _t + c", 3),
        ("_t = 2 * c; c += 1; y = x @ w + _t", 2),
        ("c[1:] += (x @ w)[1:] + c[:-1]", 3),
        ("xp.add(x @ w, c[0], out=c)", 2),
        ("y = (x @ w).T + c.T", 2),
        ("_t = x @ w; x += 1; del x; y = _t + b", 1),
    ],
)
def test_what_cannot_join_is_still_right(program, launches):
    assert launches_of(program) <= launches + 1


def test_a_zero_factor_keeps_the_nans():
    x, c = pattern((M, K)), pattern((M, N))
    x[0, 0] = c[5, 5] = np.nan
    for alpha, beta in [(2, 3), (0, 3), (2, 0), (-0.0, 0.0), (2, 3)]:
        launches = launches_of(f"y = {alpha} * (x @ w) + {beta} * c", x=x, c=c)
        assert launches == 1 + (not alpha * beta)


def test_exact_gelu_is_not_swapped_for_the_tanh_form():
    x, w, b = (nd.asarray(pattern(SHAPES[name], "float16") / 4) for name in "xwb")
    for form, launches in ("tanh", 1), ("none", 2):
        with counted(launches=launches):
            found = nd.nn.gelu(x @ w + b, approximate=form)
        with nd.configure(fusion=False):
            expected = nd.nn.gelu(x @ w + b, approximate=form).to_numpy()
        np.testing.assert_allclose(found.to_numpy(), expected, *[2e-3 * (form == "tanh")] * 2)


def test_the_backward_pass_of_a_gelu_joins_the_next_layers_product():
    x, w, c = (nd.asarray(pattern(SHAPES[name], "float16") / 4) for name in "xwc")
    _, backward = nd.nn.vjp(nd.nn.gelu, c, approximate="tanh")
    with counted(launches=1):
        (found,) = backward(x @ w)
    product = x @ w
    np.testing.assert_allclose(found.to_numpy(), backward(product)[0].to_numpy(), 2e-3, 2e-3)


def test_an_algorithm_that_loses_nan_is_found_out_once(library):
    library.losing_nan = {0}
    x = np.full((M, K), np.nan, "float32")
    assert [launches_of("y = relu(x @ w + b)", x=x) for _ in range(2)] == [2, 2]
    assert sum(settings["epilogue"] != 1 for _, settings in library.calls) == 1


def test_without_any_algorithm(library):
    library.offers_algorithms = False
    for program in ("y = x @ w", "c += x @ w", "y = relu(x @ w + b)"):
        launches_of(program)
    assert not library.calls


def test_autotuning_is_off_by_default_writes_nothing_and_is_remembered(library, tmp_path, backend):
    launches_of("c += x @ w")
    assert [rank for rank, _ in library.calls] == [0]
    library.losing_nan = {0, 2}
    with nd.configure(autotune=True, cache_dir=tmp_path):
        assert launches_of("y = relu(x @ w)") == 1 and library.calls[-1][0] == 1
        library.calls.clear()
        assert launches_of("c += x @ w") == 1 and {rank for rank, _ in library.calls} == {0, 1, 2}
        chosen = library.calls[-1]
        for cache in (_cublaslt._gemms, backend._launches, backend.tape._plans, library.calls):
            cache.clear()
        assert launches_of("c += x @ w") == 1 and library.calls == [chosen]


def test_an_interrupt_just_after_an_update_does_not_repeat_it(monkeypatch):
    x, w, c = (pattern(SHAPES[name]) for name in "xwc")
    a, b, total = map(nd.asarray, (x, w, c))
    original = _cublaslt.Gemm.launch

    def interrupted(*arguments):
        original(*arguments)
        raise KeyboardInterrupt

    total += a @ b
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(_cublaslt.Gemm, "launch", interrupted)
        with nd.configure(replay=False):  # a recording would not call it
            nd.eval()
    assert_same(total, c + x @ w)


@pytest.mark.exhaustive
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
@pytest.mark.parametrize("pad", [0, 1])
def test_every_offset_of_every_operand(dtype, pad):
    """The aligned call comes first, so that a plan cached by shape alone would be caught."""
    hosts = [pattern(SHAPES[name], "float32", n) / 4 for n, name in enumerate("xwbc")]
    expected = nd.asarray(hosts[0] @ hosts[1] + hosts[2]).astype(dtype).to_numpy()

    def placed(host, offset):
        *rows, columns = host.shape
        room = nd.full(offset + int(np.prod(rows)) * (columns + pad), np.nan, dtype)
        view = room[offset:].reshape(*rows, -1)[..., :columns]
        view[...] = host
        return view

    for moved, offset in itertools.product(range(4), range(9)):
        x, w, b, out = (placed(host, offset * (n == moved)) for n, host in enumerate(hosts))
        out[...] = np.nan
        nd.eval()
        nd.add(x @ w, b, out=out)
        assert_same(out, expected, label=f"operand {moved} at {offset}")
        out[...] = np.nan
        assert_same(nd.gemm(x, w, bias=b, epilogue="relu", c=out, out=out), np.maximum(expected, 0))


def test_batches_that_take_several_calls(device):
    a, b = pattern((2, 4, 3, 8)), pattern((2, 5, 3, 8), seed=1)
    program = "xp.maximum(a.swapaxes(1, 2) @ b.transpose(0, 2, 3, 1) {} c, 0)"
    agree(program.format("+"), a, b, pattern(5))
    agree(program.format("-"), a, b, pattern((2, 3, 4, 5)))


STATEMENTS = [
    *["{0} = {1} @ {2}"] * 3,
    *["{0} = {1} + {2}", "{0} += {1}", "{0} = {1} - {2}", "{0} -= {1}", "{0} = {1} + {2}[1]"],
    *["{0} = {1} * 2", "{0} *= -1", "{0} = xp.maximum({1}, 0)", "xp.maximum({1}, 0, out={0})"],
    *["{0} += {1} @ {2}", "{0} = 2 * ({1} @ {2}) - 3 * {3}", "xp.add({1} @ {2}, {3}[0], out={0})"],
    *["{0} = {1}.T", "{0} = {1}[::-1]", "{0}[1] = 1", "{0} = {1}"],
]


@pytest.mark.exhaustive
@pytest.mark.parametrize("seed", range(4))
def test_random_products_with_aliases_and_writes(seed):
    random, hosts = Random(seed), [np.sign(pattern((4, 4), seed=n)) for n in range(4)]
    for _ in range(25):
        lines = [random.choice(STATEMENTS).format(*random.choices("pqrs", k=4)) for _ in range(6)]
        kept = random.sample("pqrs", random.randint(1, 3))

        def results(xp, lines=lines, kept=kept):
            names = {name: xp.array(x) for name, x in zip("pqrs", hosts, strict=True)}
            exec("\n".join(lines), {"xp": xp}, names)
            return [names[name] for name in kept]

        expected = results(np)
        if max(abs(x).max() for x in expected) < 2**20:
            assert_same(results(nd), expected, layout=True, label=f"{lines} {kept}")
