"""A replay gives what running the code again gives."""

import gc
import threading

import numpy as np
import pytest

import ndarray as nd
from ndarray import nn, optim
from ndarray.cuda import Event, Graph, Stream, memory
from ndarray.cuda._nvidia import cublaslt as _cublaslt
from ndarray.cuda._nvidia import cufft as _cufft
from ndarray.errors import CaptureError
from tests.checks import assert_same, counted, pattern, run_python
from tests.cuda.kernels import SCALE, delay, kernel

PROGRAMS = {
    "elementwise": lambda x: nd.sqrt(abs(x)) * 2 + nd.arange(300),
    "split reductions": lambda x: (x - x.max()).sum() + x.var(0),
    "products": lambda x: nd.maximum(x @ x.T + x[:, 0], 0) @ x[:, 1:],
    "sort and scan": lambda x: nd.sort(x, axis=None).cumsum(),
    "indices": lambda x: x[x[:, 0].argsort()[:5], ::2],
    "host operands": lambda x: x * np.arange(300.0) + nd.asarray([[1.0]]),
    "counts": lambda x: nd.histogram(x, 9, (-4, 5))[0],
    "temporaries": lambda x: sum(nd.cumsum(x * n, 1).sum(0) for n in range(6)),
    "attributes": lambda x: nd.concatenate([x.T, x.T[::-1]]).astype("float16"),
    "layers": lambda x: nn.vjp(nn.layer_norm, x, x[0], x[1])[1](nn.softmax(x))[1],
    "fft": lambda x: nd.fft.irfft(nd.fft.rfft(x) * 2),
}
LIBRARIES = {
    "solve": lambda x: nd.linalg.solve(x[:8, :8] + 50 * nd.eye(8), x[:8]),
    "cholesky": lambda x: nd.linalg.cholesky(x @ x.T + nd.eye(256)),
}


@pytest.mark.parametrize(
    "name", [*PROGRAMS, *(pytest.param(name, marks=pytest.mark.gpu) for name in LIBRARIES)]
)
def test_a_replay_reads_new_inputs(name):
    program, x = (PROGRAMS | LIBRARIES)[name], nd.empty((256, 300), "float32")
    with Graph() as graph:
        result = program(x)
    for seed in range(3):
        x[...] = pattern(x.shape, seed=seed)
        graph.launch()
        assert_same(result, program(x).to_numpy())


def test_nothing_runs_until_the_launch_and_pending_work_comes_first():
    x = nd.zeros(3) + 1
    with Graph() as graph:
        x *= 2
    assert x.tolist() == [1] * 3
    x += 1
    with counted(launches=1):
        graph.launch()
    before = x + 0
    x += 1
    graph.launch()
    assert (before.tolist(), x.tolist()) == ([4] * 3, [10] * 3)


def test_an_empty_array_from_before_keeps_its_contents():
    x, kept = nd.ones(500), nd.empty(500)
    with Graph() as graph:
        first = x.cumsum().sum()
        nd.eval()
        kept += first
    kept[...] = 1
    graph.launch(), graph.launch()
    assert kept.tolist() == [1 + 500 * 501] * 500


def test_its_buffers_are_leased_and_never_recycled():
    x, dropped = nd.asarray(np.ones(1000)), nd.asarray(np.full(1000, 2.0))
    with Graph() as graph:
        y = (x * dropped).cumsum() + 1
        x = x + 1
    pointer = dropped._storage.buffer.pointer
    assert [each.leases for each in memory.audit() if each.pointer == pointer] == [1]
    dropped = dropped * 5
    nd.clear_jit_cache(), gc.collect(), memory.trim()
    others = [nd.full(1000, 7.0) for _ in range(8)]
    for _ in range(2):
        graph.launch()
        assert_same(
            [y, x, dropped], [np.arange(3.0, 2002, 2), np.full(1000, 2.0), np.full(1000, 10.0)]
        )
    assert all((each == 7).all() for each in others)


def test_its_memory_is_reused_within_it_and_returns_with_it():
    x = nd.ones(1 << 16)
    nd.synchronize(), gc.collect()
    level = memory.stats().in_use
    with Graph() as graph:
        y = x
        for _ in range(20):
            y = y.cumsum() * 0
    assert memory.stats().in_use - level < 5 * x.nbytes
    graph.launch()
    del graph, y
    nd.synchronize(), gc.collect()
    assert memory.stats().in_use == level


def test_random_draws_are_fresh_and_those_of_the_same_code_outside_a_graph():
    def draw(rng):
        return [rng.random(9), rng.normal(size=3), nn.dropout(nd.ones(40), 0.5, rng=rng), rng.integers(99, size=5), rng.permutation(9)]  # fmt: skip

    rng, twin = nd.random.default_rng(5), nd.random.default_rng(5)
    with Graph() as graph:
        found = draw(rng)
    for _ in range(3):
        graph.launch()
        assert_same(found, [each.to_numpy() for each in draw(twin)])
        assert rng.random() == twin.random()


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_training_steps_follow_the_learning_rate_and_see_writes(dtype):
    def model():
        w = nd.asarray(pattern((8, 8)) / 8, dtype)
        optimizer, x = optim.AdamW([w], lr=0.1), nd.asarray(pattern((4, 8), seed=1), dtype)

        def step():
            out, backward = nn.vjp(nn.linear, x, w)
            optim.clip_grad_norm(grads := [backward(out)[1]], 1.0)
            optimizer.step(grads)

        return w, optimizer, step

    (w, optimizer, step), (w_twin, twin, eager_step) = model(), model()
    step(), eager_step()
    with Graph() as graph:
        step()
    for number in range(4):
        optimizer.lr = twin.lr = 0.1 / (number + 1)
        w[number] = w_twin[number] = 3
        graph.launch(), eager_step()
    step(), eager_step()
    assert_same(w, w_twin.to_numpy())
    assert optimizer.state_dict()["steps"].tolist() == [6]


def test_custom_kernels_are_captured_and_outlive_their_module():
    x = nd.ones(4, "float32")
    with Graph() as graph:
        nd.compile_kernel(SCALE, "scale").launch(1, 4, (x, x, 2.0, 4))
        x += 1
    gc.collect()
    graph.launch(), graph.launch()
    assert x.tolist() == [7] * 4


def test_only_our_own_kernels_start_early(backend, monkeypatch):
    context, early = backend.context, []
    real = context._early
    monkeypatch.setattr(context, "_early", lambda geometry: early.append(0) or real(geometry))
    nd.eval(x := nd.ones(4, "float32"))
    with Graph() as graph:
        x += 1
        nd.compile_kernel(SCALE, "scale").launch(1, 4, (x, x, 2.0, 4))
        x[...] = x.cumsum()[::-1]
    graph.launch()
    assert (x + 1).tolist() == [17, 13, 9, 5]
    assert len(early) == 3 * (context.target.compute_capability >= (9, 0))


@pytest.mark.gpu
@pytest.mark.parametrize("size", [1000, 1 << 22])
def test_each_kernel_sees_all_that_the_one_before_wrote(size):
    def run(x):
        for turn in range(60):
            nd.eval(x := (x[::-1] + 1 if turn % 3 else x.cumsum() % 1009))
        return x

    nd.eval(x := nd.arange(size))
    with Graph() as graph:
        found = run(x)
    for _ in range(20):
        x += 1
        graph.launch()
        assert nd.array_equal(found, run(x))


def test_its_fourier_plans_outlast_the_cache():
    x = nd.asarray(pattern(1009, "complex64"))
    with Graph() as graph:
        found = nd.fft.fft(x)
    expected = nd.fft.fft(x).to_numpy()
    for batch in range(2, _cufft.MAX_PLANS + 4):
        nd.fft.fft(nd.ones((batch, 8), "complex64"))
    graph.launch()
    assert_same(found, expected)


def test_work_on_both_sides_of_a_new_plan_is_replayed():
    x = nd.asarray(host := pattern(1013, "complex128"))
    with Graph() as graph:
        x += 1
        found = nd.fft.fft(x)
        x *= 2
    assert_same(x, host)
    graph.launch(), graph.launch()
    assert_same(x, 4 * host + 6)
    np.testing.assert_allclose(found.to_numpy(), np.fft.fft(2 * host + 3), atol=1e-8)


@pytest.mark.gpu
def test_libraries_start_up_in_a_capture_and_beside_it():
    run_python("""
        from concurrent.futures import ThreadPoolExecutor
        import numpy as np, ndarray as nd

        host = np.eye(131) + np.random.default_rng(0).random((131, 131)) / 131
        a, sparse = nd.asarray(host), nd.sparse.csr_array(host)

        def inside(xp, a, sparse):
            return a @ a, xp.linalg.inv(a), xp.fft.fft(a), sparse @ a

        def beside(xp, a):
            found = xp.fft.rfft(a), xp.linalg.svdvals(a), xp.linalg.eigvalsh(a), xp.linalg.det(a)
            return [np.asarray(each) for each in found]

        with nd.cuda.Graph() as graph, ThreadPoolExecutor() as pool:
            found = [*inside(nd, a, sparse), *pool.submit(beside, nd, a).result()]
        graph.launch()
        for ours, right in zip(found, [*inside(np, host, host), *beside(np, host)], strict=True):
            np.testing.assert_allclose(np.asarray(ours), right, atol=1e-10)
    """)


def test_deferred_errors_come_from_a_replay():
    index = nd.asarray([0])
    with Graph() as graph:
        found = nd.arange(3.0)[index]
    index[...] = 7
    graph.launch()
    with pytest.raises(IndexError):
        nd.synchronize()
    index[...] = 2
    graph.launch()
    assert found.tolist() == [2]


@pytest.mark.usefixtures("nothing_to_free")
def test_a_replay_on_another_stream_is_ordered():
    x, stream = nd.ones(4), Stream()
    with Graph() as graph:
        x += 1
    delay(stream)
    graph.launch(stream)
    assert not stream.query()
    graph.launch()
    delay(stream), graph.launch(stream)
    del graph
    assert x.tolist() == [4] * 4


@pytest.mark.parametrize(
    "mistake",
    "float(x[0]); x.to_numpy(); x[x > 0]; nd.synchronize(); x.__dlpack__(); Event().record(); "
    "side.__enter__(); Stream.current().query(); Graph().__enter__(); memory.trim(); "
    "scale.launch(1, 1, (x, x, 2.0, 4), stream=side); side.copy(x, np.ones(4, 'f4'))".split("; "),
)
def test_what_cannot_be_captured_is_a_clear_error_and_the_capture_goes_on(mistake):
    x, side, scale = nd.ones(4, "float32"), Stream(), kernel(SCALE, "scale")
    names = {"x": x, "side": side, "scale": scale, "Event": Event}
    with Graph() as graph:
        x += 1
        with pytest.raises(CaptureError, match="being captured"):
            eval(mistake, globals() | names)
        x *= 2
    graph.launch()
    assert x.tolist() == [4] * 4


def test_a_failed_capture_has_no_effect():
    x = nd.ones(4)
    with pytest.raises(CaptureError), Graph() as graph:
        x += 1
        nd.eval()
        x += 1
        print(x)
    with pytest.raises(CaptureError, match="no finished capture"):
        graph.launch()
    with pytest.raises(CaptureError, match="captures once"), graph:
        pass
    assert x.tolist() == [1] * 4
    with Graph() as graph:
        x += 1
    graph.launch()
    assert x.tolist() == [2] * 4


def test_a_capture_that_other_code_spoils_is_a_clear_error(backend):
    x = nd.ones(4)
    with pytest.raises(CaptureError, match="spoilt"), Graph():
        nd.eval(x.__iadd__(1))
        backend.context.driver.cuStreamSynchronize(Stream.current().handle)
    assert not backend.context.capturing
    with Stream():
        assert (x + 1).tolist() == [2] * 4


def test_a_singular_matrix_is_a_deferred_error():
    a = nd.eye(2)
    with Graph() as graph:
        inverse = nd.linalg.inv(a[None] * nd.ones((40, 1, 1)))
    a *= 2
    graph.launch()
    assert inverse[0].tolist() == [[0.5, 0], [0, 0.5]]
    a[0] = 0
    graph.launch()
    with pytest.raises(nd.linalg.LinAlgError, match="Singular"):
        nd.synchronize()


def test_other_threads_go_on_and_are_not_recorded():
    x, y, seen = nd.zeros(4), nd.zeros(4), []

    def work():
        y[...] += 1
        seen.append(float((y @ y) + nd.ones(1 << 20).sum()))
        nd.synchronize(), memory.trim()

    with Graph() as graph:
        x += 1
        (thread := threading.Thread(target=work)).start()
        thread.join()
        x *= 3
    graph.launch(), graph.launch()
    assert (x.tolist(), y.tolist(), seen) == ([12] * 4, [1] * 4, [4 + (1 << 20)])


def test_probes_and_autotuning_wait_for_after_the_capture(monkeypatch, tmp_path):
    a = nd.asarray(pattern((24, 40)), "float16")
    a[0, 0] = nd.nan
    with nd.configure(autotune=True, cache_dir=nd.config.cache_dir), monkeypatch.context() as patch:
        patch.delattr(_cublaslt.Gemm, "try_out")
        with Graph() as graph:
            found = nd.maximum(a @ a.T + a[:, 1], 0), nd.gemm(a, a.T, epilogue="relu")
    graph.launch()
    host = a.to_numpy()
    assert_same(found, [np.maximum(host @ host.T + host[:, 1], 0), np.maximum(host @ host.T, 0)])


def test_it_captures_without_fusion_and_past_the_tapes_bound():
    for fusion, steps in ((False, 5), (True, 1200)):
        x = nd.zeros(3, "int32")
        with nd.configure(fusion=fusion), Graph() as graph:
            for _ in range(steps):
                x += 1
        graph.launch(), graph.launch()
        assert x.tolist() == [2 * steps] * 3


def test_a_single_draw_is_refused_since_it_would_be_frozen():
    rng, x, seen = nd.random.default_rng(1), nd.zeros(1), set()
    with nd.cuda.Graph() as graph:
        for draw in (rng.normal, lambda: rng.integers(9), lambda: rng.choice(9), nd.random.rand):
            with pytest.raises(nd.errors.CaptureError):
                draw()
        x[...] = rng.normal(size=())
    for _ in range(3):
        graph.launch()
        seen.add(x.item())
    assert len(seen) == 3
