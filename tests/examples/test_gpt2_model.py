"""A tiny GPT-2 against its formula in float64, and on a GPU the real one against its peers."""

import itertools

import numpy as np
import pytest
from scipy import special

import ndarray as nd
from docs.examples.gpt2.model import GPT2, PLACES, WORDS, Config
from docs.examples.gpt2.training import Trainer
from tests.checks import counted
from tests.nn import formulas
from tests.nn.formulas import noise, wide

TINY = Config(vocab_size=50, n_positions=16, n_embd=32, n_layer=2, n_head=2)
HOSTS = {
    name: noise(*shape, seed=seed, scale=0.25).astype("float32").astype(float) + ("ln_" in name and "weight" in name)
    for seed, (name, shape) in enumerate(TINY.shapes().items())
}  # fmt: skip
HOSTS[PLACES] *= 16  # or greedy text would repeat one word
WINDOWS = np.random.default_rng(0).integers(50, size=(2, 13))
BOUNDS = {"float32": 2e-5, "bfloat16": 5e-2}  # on the relative 2-norm


def weights():
    return {name: nd.asarray(x, "float32") for name, x in HOSTS.items()}


def logits(w, tokens):
    def layer(function, name, x):
        return function(x, w[f"{name}.weight"], w[f"{name}.bias"])

    batch, length = tokens.shape
    x = w["wte.weight"][tokens] + w["wpe.weight"][:length]
    for i in range(TINY.n_layer):
        y = layer(
            formulas.linear, f"h.{i}.attn.c_attn", layer(formulas.layer_norm, f"h.{i}.ln_1", x)
        )
        q, k, v = (part.reshape(batch, length, TINY.n_head, -1) for part in np.split(y, 3, -1))
        scores = np.einsum("bihd,bjhd->bhij", q, k) / np.sqrt(q.shape[-1])
        chances = special.softmax(np.where(np.tri(length), scores, -np.inf), -1)
        y = np.einsum("bhij,bjhd->bihd", chances, v).reshape(x.shape)
        x = x + layer(formulas.linear, f"h.{i}.attn.c_proj", y)
        y = layer(formulas.linear, f"h.{i}.mlp.c_fc", layer(formulas.layer_norm, f"h.{i}.ln_2", x))
        x = x + layer(formulas.linear, f"h.{i}.mlp.c_proj", formulas.gelu(y, "tanh"))
    return layer(formulas.layer_norm, "ln_f", x) @ w["wte.weight"].T


def loss(w):
    return formulas.cross_entropy(logits(w, WINDOWS[:, :-1]), WINDOWS[:, 1:])


def slope(name, direction, step=1e-6):
    up, down = (loss(HOSTS | {name: HOSTS[name] + each * direction}) for each in (step, -step))
    return (up - down) / (2 * step)


@pytest.mark.exhaustive
@pytest.mark.parametrize("dtype", BOUNDS)
def test_logits_loss_and_gradients(device, dtype):
    model, windows = GPT2(TINY, weights(), dtype), nd.asarray(WINDOWS)
    found, expected = wide(model.logits(windows[:, :-1])), logits(HOSTS, WINDOWS[:, :-1])
    assert np.linalg.norm(found - expected) < BOUNDS[dtype] * np.linalg.norm(expected)
    found, grads = model.loss_and_gradients(windows[:, :-1], windows[:, 1:])
    assert float(found) == pytest.approx(loss(HOSTS), BOUNDS[dtype] / 10)
    assert not grads[WORDS][50:].any()
    for name, host in HOSTS.items():
        # Along itself a gradient shows a wrong size, and along noise a missing part.
        grad = wide(grads[name])[: len(host)]
        size = np.linalg.norm(grad)
        assert slope(name, grad / size) == pytest.approx(size, BOUNDS[dtype]), name
        direction = noise(*host.shape, seed=99)
        assert abs(slope(name, direction) - (grad * direction).sum()) < 3 * BOUNDS[dtype] * size, (
            name
        )


@pytest.mark.exhaustive
@pytest.mark.parametrize(("batch", "length"), [(1, 1), (2, 5)])
def test_greedy_text_fills_the_context(device, batch, length):
    text = WINDOWS[:batch, :length]
    found = list(GPT2(TINY, weights()).generate(nd.asarray(text), 17 - length, temperature=0))
    for _ in found:
        text = np.c_[text, logits(HOSTS, text)[:, -1].argmax(-1)]
    assert found == text[:, length:].T.tolist() and len(np.unique(found)) > 3


def test_a_sampled_token_is_one_graph_and_follows_the_formula():
    options, text = {"temperature": 1.5, "top_k": 20, "top_p": 0.9}, WINDOWS[:2, :5]
    rng, twin = nd.random.default_rng(0), nd.random.default_rng(0)
    tokens = GPT2(TINY, weights()).generate(nd.asarray(text), 12, rng=rng, **options)
    found = list(itertools.islice(tokens, 2))
    with counted(launches=3 * 10, uploads=0, downloads=2):  # a seed, the graph and a copy
        found += tokens
    for drawn in found:
        last = nd.asarray(
            np.pad(logits(HOSTS, text)[:, -1], [(0, 0), (0, 78)], constant_values=-np.inf),
            device="cpu",
        )
        assert drawn == nd.nn.sample(last, rng=twin, **options).tolist()
        text = np.c_[text, drawn]


def test_what_does_not_fit_is_refused():
    model = GPT2(TINY, weights())
    for length, count in ((0, 1), (5, 13), (5, 0), (17, 1)):
        with pytest.raises(ValueError, match=f"cannot add {count} tokens to a prompt of {length}"):
            next(model.generate(nd.zeros((1, length), int), count, temperature=0))
    with pytest.raises(IndexError, match="embedding"):
        next(model.generate(nd.asarray([[50]]), 1, temperature=0))
    with pytest.raises(ValueError, match="does not divide into 5 heads"):
        Config(n_head=5)


@pytest.mark.exhaustive
@pytest.mark.parametrize("dtype", BOUNDS)
def test_training_learns_and_resumes_bit_for_bit(device, dtype):
    trainer, windows = Trainer(TINY, weights(), dtype), nd.asarray(WINDOWS)
    assert all(
        nd.array_equal(x, trainer.state()[0][name]) for name, x in list(weights().items())[:6]
    )
    with counted(uploads=0, downloads=0):
        losses = [trainer.step(windows, 0.01)[0] for _ in range(3)]
    saved, others = trainer.state()
    resumed = Trainer(TINY, saved, dtype)
    resumed.restore(others)
    for _ in range(2):
        losses.append(trainer.step(windows, 0.01)[0])
        assert resumed.step(windows, 0.01)[0] == losses[-1]
    for ours, theirs in zip(resumed.state(), trainer.state(), strict=True):
        assert all(nd.array_equal(ours[name], x) for name, x in theirs.items())
    assert float(losses[0]) == pytest.approx(loss(HOSTS), 0.01) and losses[-1] < losses[0] / 2


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", BOUNDS)
def test_losses_track_pytorch(dtype):
    pytest.importorskip("torch")
    from benchmarks import gpt2

    ours, theirs = gpt2.losses(dtype)
    np.testing.assert_allclose(ours, theirs, gpt2.LOSS_BOUNDS[dtype])
    assert len(ours) == 50 and ours[-1] < ours[0] / 2


@pytest.mark.gpu
def test_logits_and_greedy_text_match_transformers():
    pytest.importorskip("transformers")
    from benchmarks import gpt2

    assert gpt2.generation(None, Config(), 64, timed=False) < 1e-3
