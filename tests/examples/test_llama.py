"""A tiny Llama against its formula in float64, its command, and on a GPU against transformers."""

import dataclasses
import itertools
import json

import numpy as np
import pytest
from scipy import special
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

import ndarray as nd
from docs.examples.language import files
from docs.examples.language.decoding import BURST
from docs.examples.llama import generate
from docs.examples.llama.cache import PagedCache
from docs.examples.llama.model import HEAD, STRETCH, WORDS, Config, Llama
from tests.checks import counted
from tests.nn.formulas import noise, wide

TINY = Config(50, 32, 48, 2, 4, 2, 16, max_position_embeddings=40, rope_theta=100.0)
HOSTS = {
    name: noise(*shape, seed=seed, scale=0.25).astype("float32").astype(float) + ("norm" in name)
    for seed, (name, shape) in enumerate(TINY.shapes().items())
}
PROMPTS = [np.random.default_rng(n).integers(50, size=n).tolist() for n in (15, 1, 20)]
BOUNDS = {"float32": 2e-5, "bfloat16": 5e-2}  # on the relative 2-norm


def model(dtype="float32"):
    return Llama(TINY, {name: nd.asarray(x, "float32") for name, x in HOSTS.items()}, dtype)


def logits(text, head=HEAD):
    def norm(name, x):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6) * HOSTS[f"{name}.weight"]

    def linear(name, x):
        return x @ HOSTS[f"layers.{i}.{name}_proj.weight"].T

    def turned(x):
        angles = np.arange(len(text))[:, None, None] * 100 ** (-np.arange(8) / 8)
        pairs = (x[..., :8] + 1j * x[..., 8:]) * np.exp(1j * angles)
        return np.concatenate([pairs.real, pairs.imag], -1)

    x = HOSTS[WORDS][text]
    for i in range(2):
        y = norm(f"layers.{i}.input_layernorm", x)
        q, k, v = (linear(f"self_attn.{name}", y).reshape(len(text), -1, 16) for name in "qkv")
        scores = np.einsum("ihd,jhd->hij", turned(q), turned(k).repeat(2, 1)) / 4
        chances = special.softmax(np.where(np.tri(len(text)), scores, -np.inf), -1)
        y = np.einsum("hij,jhd->ihd", chances, v.repeat(2, 1))
        x = x + linear("self_attn.o", y.reshape(len(text), -1))
        y = norm(f"layers.{i}.post_attention_layernorm", x)
        gate = linear("mlp.gate", y)
        x = x + linear("mlp.down", gate * special.expit(gate) * linear("mlp.up", y))
    return norm("norm", x) @ HOSTS[head].T


def greedy(prompt, count, head=HEAD):
    text = list(prompt)
    for _ in range(count):
        text.append(int(logits(text, head)[-1].argmax()))
    return text[len(prompt) :]


@pytest.mark.exhaustive
@pytest.mark.parametrize("dtype", BOUNDS)
def test_the_logits_of_packed_texts(device, dtype):
    found, expected = wide(model(dtype).logits(PROMPTS)), np.vstack([*map(logits, PROMPTS)])
    assert np.linalg.norm(found - expected) < BOUNDS[dtype] * np.linalg.norm(expected)


def test_prompts_of_different_lengths_grow_across_pages(device):
    found = np.transpose(list(model().generate(PROMPTS, 21, temperature=0)))
    assert found.tolist() == [greedy(prompt, 21) for prompt in PROMPTS]
    assert len(np.unique(found)) > 10


def test_tokens_within_a_page_are_a_graph_and_a_copy_each_and_are_read_together():
    tokens = model().generate([[1], [2, 3]], 21, temperature=0)
    list(itertools.islice(tokens, 2))
    with counted(launches=2 * BURST, uploads=0, downloads=1):
        list(itertools.islice(tokens, BURST))


def test_pages_are_handed_out_as_they_are_needed():
    cache = PagedCache([40, 17], 1, 1, 8, "float32")
    cache.reserve([16, 1])
    assert cache.table.tolist() == [[4, -1, -1], [3, -1, -1]]
    cache.reserve([33, 17])
    assert cache.table.tolist() == [[4, 2, 1], [3, 0, -1]]


def test_the_forms_of_a_description():
    sizes = {"vocab_size": 9, "hidden_size": 64, "intermediate_size": 8, "num_hidden_layers": 1}
    sizes |= {"num_attention_heads": 4, "head_dim": None}
    plain = Config.of(sizes | {"rope_theta": 500, "rope_scaling": None})
    assert (plain.num_key_value_heads, plain.head_dim, plain.rope_theta) == (4, 16, 500)
    stretch = dict(zip(STRETCH, (8.0, 1.0, 4.0, 64), strict=True), rope_type="llama3")
    older = Config.of(sizes | {"rope_theta": 500, "rope_scaling": stretch})
    assert older == Config.of(sizes | {"rope_parameters": stretch | {"rope_theta": 500}})
    ratios = older.frequencies() / plain.frequencies()
    assert ratios[:2].tolist() == [1, 1] and 1 / 8 < ratios[2] < 1 and (ratios[3:] == 1 / 8).all()


@pytest.fixture
def folder(tmp_path):
    """A model with tied embeddings, whose words are their own numbers."""
    described = dataclasses.asdict(TINY) | {"tie_word_embeddings": True, "bos_token_id": 7}
    (tmp_path / files.CONFIG).write_text(json.dumps(described))
    weights = {f"model.{name}": x for name, x in HOSTS.items() if name != HEAD}
    nd.save_safetensors(tmp_path / files.WEIGHTS, weights)
    tokenizer = Tokenizer(models.WordLevel({f"▁{n}": n for n in range(50)}))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    tokenizer.save(str(tmp_path / files.TOKENIZER))
    with nd.Device("cpu"):
        yield tmp_path


def describe(folder, **changes):
    path = folder / files.CONFIG
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_the_command_continues_a_text_until_an_end(folder, capsys):
    def printed(prompt):
        generate.main([prompt, "--model", str(folder), "--temperature", "0", "--tokens", "12"])
        return [int(word) for word in capsys.readouterr().out.split()]

    added = greedy([3, 4], 12, WORDS)
    assert printed("3 4") == [3, 4, *added] and printed("") == greedy([7], 12, WORDS)
    describe(folder, eos_token_id=[99, added[-1]])
    assert printed("3 4") == [3, 4, *added[: added.index(added[-1])]]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"model_type": "gpt2"}, "its model_type is 'gpt2', and Llama's is 'llama'"),
        ({"attention_bias": True}, "attention_bias"),
        ({"rope_scaling": {"type": "yarn"}}, "rope_type is 'yarn'"),
        ({"hidden_size": None}, "it has no hidden_size"),
        ({"num_hidden_layers": 0}, "num_hidden_layers must be a positive int"),
        ({"tie_word_embeddings": False}, "with the weight lm_head.weight"),
        ({"num_key_value_heads": 4}, r"k_proj.weight .* is \(32, 32\)"),
        ({"max_position_embeddings": 5}, "5 positions cannot add 9 tokens to a prompt of 1"),
    ],
)
def test_a_bad_model_is_explained(folder, change, words):
    describe(folder, **change)
    with pytest.raises(SystemExit, match=words):
        generate.main(["--model", str(folder), "--tokens", "9"])


@pytest.mark.gpu
def test_logits_and_greedy_text_match_transformers():
    pytest.importorskip("transformers")
    from benchmarks.language import llama

    assert llama.check(None, 40) < 1e-3


@pytest.mark.gpu
def test_the_error_in_bfloat16_is_at_most_twice_that_of_transformers():
    pytest.importorskip("transformers")
    from benchmarks.language import llama

    assert llama.check_narrow(*llama.random_models(llama.SIZES["small"], "bfloat16")) <= 2
