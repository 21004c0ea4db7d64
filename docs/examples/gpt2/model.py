"""GPT-2: its weights, the forward pass with a key-value cache, and the gradients."""

import copy
import dataclasses
import math
from collections.abc import Callable, Iterator
from typing import Any

import ndarray as nd
from ndarray import nn

from ..language.decoding import check_room, decode

Arrays = dict[str, nd.NDArray]
Attend = Callable[[int, nd.NDArray], nd.NDArray]
WORDS, PLACES = "wte.weight", "wpe.weight"


@dataclasses.dataclass(frozen=True)
class Config:
    """The sizes, under the names that config.json has. The defaults give 124M parameters."""

    vocab_size: int = 50257
    n_positions: int = 1024
    n_embd: int = 768
    n_layer: int = 12
    n_head: int = 12
    layer_norm_epsilon: float = 1e-5

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if type(value) is not field.type or not value > 0:
                raise ValueError(
                    f"{field.name} must be a positive {field.type.__name__}: {value!r}"
                )
        if self.n_embd % self.n_head:
            raise ValueError(f"a width of {self.n_embd} does not divide into {self.n_head} heads")

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of each weight, under its name in Hugging Face's files."""
        n = self.n_embd
        block = {
            "ln_1": (n,),
            "attn.c_attn": (n, 3 * n),
            "attn.c_proj": (n, n),
            "ln_2": (n,),
            "mlp.c_fc": (n, 4 * n),
            "mlp.c_proj": (4 * n, n),
        }
        layers = {f"h.{i}.{name}": x for i in range(self.n_layer) for name, x in block.items()}
        shapes = {WORDS: (self.vocab_size, n), PLACES: (self.n_positions, n)}
        for name, shape in (layers | {"ln_f": (n,)}).items():
            shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
        return shapes


def random_weights(config: Config, rng: nd.random.Generator) -> Arrays:
    """GPT-2's initial weights, in float32."""

    def initial(name: str, shape: tuple[int, ...]) -> nd.NDArray:
        if len(shape) == 1:
            return nd.full(shape, name.endswith("weight"), "float32")
        depth = 2 * config.n_layer if "c_proj" in name else 1
        return rng.standard_normal(shape, "float32") * (0.02 / math.sqrt(depth))

    return {name: initial(name, shape) for name, shape in config.shapes().items()}


def padded(weights: Arrays) -> Arrays:
    """The vocabulary filled up to a multiple of 128, since tensor cores need aligned rows."""
    return weights | {WORDS: nd.pad(weights[WORDS], [(0, -len(weights[WORDS]) % 128), (0, 0)])}


def _causal(_: int, qkv: nd.NDArray) -> nd.NDArray:
    return nn.attention(*qkv, causal=True)


class GPT2:
    """A copy of `weights`, in `dtype` but for the norms, and the passes through them."""

    def __init__(self, config: Config, weights: Arrays, dtype: str = "float32") -> None:
        self.config, self.dtype = config, dtype
        # A norm's weights stay near 1, where bfloat16 would round their changes away.
        self.weights = {
            name: x.astype("float32" if "ln_" in name else dtype)
            for name, x in padded(weights).items()
        }
        # As the bias of the last product, this rules out the padding at no cost.
        is_word = nd.arange(len(self.weights[WORDS])) < config.vocab_size
        self._padding = nd.where(is_word, 0, -math.inf).astype(dtype)

    def _heads(self, qkv: nd.NDArray) -> nd.NDArray:
        """A view of a packed projection as (3, batch, heads, length, dim)."""
        return qkv.reshape(*qkv.shape[:2], 3, self.config.n_head, -1).transpose(2, 0, 3, 1, 4)

    def _apply(self, layer: str, op: Callable[..., Any], x: nd.NDArray, **options: Any) -> Any:
        return op(x, self.weights[f"{layer}.weight"], self.weights[f"{layer}.bias"], **options)

    def _hidden(self, x: nd.NDArray, attend: Attend = _causal) -> nd.NDArray:
        """The transformer. `attend` runs the attention of the block with some number."""
        apply = self._apply

        def norm(layer: str, x: nd.NDArray) -> nd.NDArray:
            return apply(layer, nn.layer_norm, x, eps=self.config.layer_norm_epsilon)

        for i in range(self.config.n_layer):
            y = apply(f"h.{i}.attn.c_attn", nn.linear, norm(f"h.{i}.ln_1", x))
            y = attend(i, self._heads(y)).swapaxes(1, 2).reshape(x.shape)
            x = apply(f"h.{i}.attn.c_proj", nn.linear, y) + x
            y = apply(f"h.{i}.mlp.c_fc", nn.linear, norm(f"h.{i}.ln_2", x), activation="gelu_tanh")
            x = apply(f"h.{i}.mlp.c_proj", nn.linear, y) + x
        return norm("ln_f", x)

    def _scores(self, hidden: nd.NDArray) -> nd.NDArray:
        return nn.linear(hidden, self.weights[WORDS].T, self._padding)

    def _embedded(self, tokens: nd.NDArray, start: int | nd.NDArray = 0) -> nd.NDArray:
        places = nn.embedding(start + nd.arange(tokens.shape[1]), self.weights[PLACES])
        return nn.embedding(tokens, self.weights[WORDS][: self.config.vocab_size]) + places

    def logits(self, tokens: nd.NDArray) -> nd.NDArray:
        """The logits (batch, length, words) of what follows each of `tokens` (batch, length)."""
        return self._scores(self._hidden(self._embedded(tokens)))[..., : self.config.vocab_size]

    def generate(self, prompts: Any, count: int, **sampling: Any) -> Iterator[list[int]]:
        """`count` times, the next token of each of `prompts`. `sampling` is for `nn.sample`."""
        prompts = nd.asarray(prompts)
        config, (batch, length) = self.config, prompts.shape
        check_room(config.n_positions, length, count)
        shape = 2, batch, config.n_head, length + count - 1, config.n_embd // config.n_head
        caches = [nd.zeros(shape, self.dtype) for _ in range(config.n_layer)]

        def following(x: nd.NDArray, attend: Attend) -> nd.NDArray:
            return self._scores(self._hidden(x, attend)[:, -1])

        def attend_to_prompt(i: int, qkv: nd.NDArray) -> nd.NDArray:
            caches[i][:, :, :, :length] = qkv[1:]
            return nn.attention(*qkv, causal=True)

        def attend_to_cache(i: int, qkv: nd.NDArray) -> nd.NDArray:
            caches[i][:, :, :, position] = qkv[1:]
            return nn.attention(qkv[0], *caches[i], key_lengths=lengths)

        def step(latest: nd.NDArray) -> nd.NDArray:
            logits = following(self._embedded(latest[:, None], position), attend_to_cache)
            position[...] += 1
            lengths[...] += 1
            return logits

        position, lengths = nd.full(1, length), nd.full(batch, length + 1)
        logits = following(self._embedded(prompts), attend_to_prompt)
        yield from decode(logits, step, count, **sampling)

    def loss_and_gradients(
        self, tokens: nd.NDArray, targets: nd.NDArray
    ) -> tuple[nd.NDArray, Arrays]:
        """The mean cross entropy of `targets` after `tokens`, and its gradient by each weight."""

        def loss(weights: Arrays) -> nd.NDArray:
            model = copy.copy(self)
            model.weights = weights
            rows = model._hidden(model._embedded(tokens)).reshape(tokens.size, -1)
            return nn.cross_entropy(model._scores(rows), targets.ravel(), dtype=float)

        return nd.value_and_grad(loss)(self.weights)
