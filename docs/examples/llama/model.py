"""A Llama-style model: its weights, a pass over packed prompts, and decoding from a paged cache."""

import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

import ndarray as nd
from ndarray import nn

from ..language.decoding import check_room, decode
from .cache import PagedCache

Texts = Sequence[Sequence[int]]
WORDS, HEAD = "embed_tokens.weight", "lm_head.weight"
# What a config.json may vary, and this model does not.
ARCHITECTURE = {
    "model_type": "llama",
    "hidden_act": "silu",
    "attention_bias": False,
    "mlp_bias": False,
}
STRETCH = "factor", "low_freq_factor", "high_freq_factor", "original_max_position_embeddings"


@dataclasses.dataclass(frozen=True)
class Config:
    """The sizes, under the names that config.json has. `stretch` has the values of STRETCH."""

    vocab_size: int
    hidden_size: int
    intermediate_size: int
    num_hidden_layers: int
    num_attention_heads: int
    num_key_value_heads: int
    head_dim: int
    max_position_embeddings: int = 2048
    rms_norm_eps: float = 1e-6
    rope_theta: float = 10000.0
    tie_word_embeddings: bool = False
    stretch: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if field.type in (int, float) and not (type(value) in (int, field.type) and value > 0):
                raise ValueError(
                    f"{field.name} must be a positive {field.type.__name__}: {value!r}"
                )

    @classmethod
    def of(cls, given: dict[str, Any]) -> "Config":
        """From what a config.json holds, as either transformers 4 or 5 writes it."""
        rope = given.get("rope_scaling") or given.get("rope_parameters") or {}
        if (kind := rope.get("rope_type", rope.get("type", "default"))) not in (
            "default",
            "llama3",
        ):
            raise ValueError(f"its rope_type is {kind!r}, and this has 'default' and 'llama3'")
        known = {name: value for name, value in (given | rope).items() if value is not None}
        if missing := {"hidden_size", "num_attention_heads"} - known.keys():
            raise ValueError(f"it has no {min(missing)}")
        known.setdefault("num_key_value_heads", known["num_attention_heads"])
        known.setdefault("head_dim", known["hidden_size"] // known["num_attention_heads"])
        known["stretch"] = tuple(rope[name] for name in STRETCH if kind == "llama3")
        return cls(**{f.name: known[f.name] for f in dataclasses.fields(cls) if f.name in known})

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of each weight, under its name in Hugging Face's files."""
        n, inner = self.hidden_size, self.intermediate_size
        queries = self.num_attention_heads * self.head_dim
        keys = self.num_key_value_heads * self.head_dim
        block = {
            "input_layernorm": (n,),
            "self_attn.q_proj": (queries, n),
            "self_attn.k_proj": (keys, n),
            "self_attn.v_proj": (keys, n),
            "self_attn.o_proj": (n, queries),
            "post_attention_layernorm": (n,),
            "mlp.gate_proj": (inner, n),
            "mlp.up_proj": (inner, n),
            "mlp.down_proj": (n, inner),
        }
        shapes = {WORDS: (self.vocab_size, n), "norm.weight": (n,)}
        for i in range(self.num_hidden_layers):
            shapes |= {f"layers.{i}.{name}.weight": shape for name, shape in block.items()}
        return shapes if self.tie_word_embeddings else shapes | {HEAD: shapes[WORDS]}

    def frequencies(self) -> np.ndarray:
        """The angle of each rotary pair for one position. Llama 3 slows the slowest further."""
        angles = self.rope_theta ** (-np.arange(0, self.head_dim, 2) / self.head_dim)
        if not self.stretch:
            return angles
        factor, few, many, positions = self.stretch
        turns = angles * positions / (2 * math.pi)  # over the context that it first learnt
        return angles * np.interp(turns, [few, many], [1 / factor, 1])


class Block(NamedTuple):
    """One layer's weights. Matrices are (out, in), and those with one input are joined."""

    attention_norm: nd.NDArray
    qkv: nd.NDArray
    attention_out: nd.NDArray
    mlp_norm: nd.NDArray
    gate_and_up: nd.NDArray
    down: nd.NDArray


class Llama:
    """A copy of `weights` in `dtype`, and the passes through them, with a row for each token."""

    def __init__(
        self, config: Config, weights: dict[str, nd.NDArray], dtype: str = "float32"
    ) -> None:
        def joined(i: int, *names: str) -> nd.NDArray:
            return nd.concatenate([weights[f"layers.{i}.{x}.weight"].astype(dtype) for x in names])

        self.config, self.dtype = config, dtype
        self.words, self.norm = weights[WORDS].astype(dtype), weights["norm.weight"].astype(dtype)
        self.head = self.words if config.tie_word_embeddings else weights[HEAD].astype(dtype)
        self.blocks = [
            Block(
                joined(i, "input_layernorm"),
                joined(i, "self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
                joined(i, "self_attn.o_proj"),
                joined(i, "post_attention_layernorm"),
                joined(i, "mlp.gate_proj", "mlp.up_proj"),
                joined(i, "mlp.down_proj"),
            )
            for i in range(config.num_hidden_layers)
        ]
        self._frequencies = nd.asarray(config.frequencies())

    def _rotation(self, positions: nd.NDArray) -> Callable[[nd.NDArray], nd.NDArray]:
        """What makes rotated heads of a projection. `nn.rope` would redo the sines in each layer.

        The values stay at position 0, where nothing turns, so that one kernel serves all the heads.
        """
        heads, key_heads = self.config.num_attention_heads, self.config.num_key_value_heads
        places = positions[:, None] * (nd.arange(heads + 2 * key_heads) < heads + key_heads)
        angles = places[:, :, None, None] * self._frequencies * nd.arange(-1, 2, 2)[:, None]
        cosines, sines = nd.cos(angles).astype("float32"), nd.sin(angles).astype("float32")

        def rotated(qkv: nd.NDArray) -> nd.NDArray:
            halves = qkv.reshape(cosines.shape)
            turned = halves * cosines + halves[:, :, ::-1] * sines
            return turned.astype(self.dtype).reshape(*places.shape, -1)

        return rotated

    def _hidden(
        self,
        tokens: nd.NDArray,
        positions: nd.NDArray,
        attend: Callable[[int, nd.NDArray, nd.NDArray], nd.NDArray],
    ) -> nd.NDArray:
        """The transformer. `attend` takes a layer, its queries, and its keys and values as one."""
        config, eps = self.config, self.config.rms_norm_eps
        heads, rotated = config.num_attention_heads, self._rotation(positions)
        x = nn.embedding(tokens, self.words)
        for i, block in enumerate(self.blocks):
            qkv = rotated(nn.rms_norm(x, block.attention_norm, eps=eps) @ block.qkv.T)
            y = attend(i, qkv[:, :heads], qkv[:, heads:]).reshape(len(x), -1)
            x = y @ block.attention_out.T + x
            y = nn.swiglu(nn.rms_norm(x, block.mlp_norm, eps=eps) @ block.gate_and_up.T)
            x = y @ block.down.T + x
        return x

    def _scores(self, hidden: nd.NDArray) -> nd.NDArray:
        return nn.rms_norm(hidden, self.norm, eps=self.config.rms_norm_eps) @ self.head.T

    def _read(self, texts: Texts, cache: PagedCache | None = None) -> nd.NDArray:
        """The hidden states of texts of any lengths, one after another. It fills any `cache`."""
        lengths = [len(text) for text in texts]
        starts = nd.asarray(np.cumsum([0, *lengths]))
        positions = nd.asarray(np.concatenate([np.arange(length) for length in lengths]))
        if cache:
            cache.reserve(lengths)
            slots = cache.slots(nd.asarray(np.repeat(np.arange(len(texts)), lengths)), positions)

        def attend(layer: int, q: nd.NDArray, rows: nd.NDArray) -> nd.NDArray:
            if cache:
                cache.store(layer, slots, rows)
            return nn.attention_packed(q, *nd.split(rows, 2, 1), starts, starts, causal=True)

        return self._hidden(nd.asarray(np.concatenate(texts)), positions, attend)

    def logits(self, texts: Texts) -> nd.NDArray:
        """The logits (tokens, words) of what follows each token of one text after another."""
        return self._scores(self._read(texts))

    def start(
        self, prompts: Texts, room: int
    ) -> tuple[nd.NDArray, Callable[[nd.NDArray], nd.NDArray], PagedCache]:
        """The logits after each prompt, a step for `decode`, and its cache for `room` more tokens.

        The caller reserves the pages that each step needs.
        """
        config, lengths = self.config, np.array([len(prompt) for prompt in prompts])
        sizes = config.num_hidden_layers, config.num_key_value_heads, config.head_dim
        cache, positions = (
            PagedCache(lengths + room, *sizes, self.dtype),
            nd.asarray(lengths, copy=True),
        )

        def step(latest: nd.NDArray) -> nd.NDArray:
            slots, seen = cache.slots(nd.arange(len(prompts)), positions), positions + 1

            def attend(layer: int, q: nd.NDArray, rows: nd.NDArray) -> nd.NDArray:
                cache.store(layer, slots, rows)
                return cache.attend(layer, q, seen)

            logits = self._scores(self._hidden(latest, positions, attend))
            positions[...] = seen
            return logits

        return self._scores(self._read(prompts, cache)[positions.cumsum() - 1]), step, cache

    def generate(self, prompts: Texts, count: int, **sampling: Any) -> Iterator[list[int]]:
        """`count` times, the next token of each of `prompts`. `sampling` is for `nn.sample`."""
        for prompt in prompts:
            check_room(self.config.max_position_embeddings, len(prompt), count)
        logits, step, cache = self.start(prompts, count - 1)

        def reserve(added: int) -> None:
            cache.reserve([len(prompt) + added for prompt in prompts])

        yield from decode(logits, step, count, reserve, **sampling)
