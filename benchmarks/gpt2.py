"""Checks docs/examples/gpt2 against PyTorch and transformers, and times it beside them.

`losses` trains both for 50 steps, `training` times the 124M step, and `generation` compares logits
and greedy text before it counts tokens a second. A wrong result raises.
"""

import argparse
import itertools
import math
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch.nn import functional

import ndarray as nd
from benchmarks.language.peers import PROMPT, as_tensor, median_seconds, peer_device
from docs.examples.gpt2.model import GPT2, PLACES, WORDS, Arrays, Config, padded, random_weights
from docs.examples.gpt2.training import BETAS, MAX_NORM, WEIGHT_DECAY, Trainer

SMALL = Config(vocab_size=257, n_positions=64, n_embd=128, n_layer=2, n_head=2)
LOSS_BOUNDS = {"float32": 1e-4, "bfloat16": 3e-3}  # on the relative difference at any step
LOGIT_BOUND = 1e-3


class PeerTrainer:
    """The same model in PyTorch at its best: autocast, flash attention, padding and fused AdamW."""

    def __init__(self, config: Config, weights: Arrays, dtype: str, compiled: bool = False) -> None:
        self.config, self.is_mixed = config, dtype == "bfloat16"
        self.weights = {name: as_tensor(x).requires_grad_() for name, x in padded(weights).items()}
        self.padding = torch.zeros(len(self.weights[WORDS]), device=peer_device())
        self.padding[config.vocab_size :] = -math.inf
        groups = [
            {"params": [x for x in self.weights.values() if x.ndim == rank], "weight_decay": decay}
            for rank, decay in ((1, 0.0), (2, WEIGHT_DECAY))
        ]
        self.optimizer = torch.optim.AdamW(groups, betas=BETAS, fused=True)
        self.loss = torch.compile(self._loss) if compiled else self._loss

    def _loss(self, tokens: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        w, config = self.weights, self.config

        def norm(layer: str, x: torch.Tensor) -> torch.Tensor:
            pair = w[f"{layer}.weight"], w[f"{layer}.bias"]
            return functional.layer_norm(x, x.shape[-1:], *pair, config.layer_norm_epsilon)

        def linear(layer: str, x: torch.Tensor) -> torch.Tensor:
            return functional.linear(x, w[f"{layer}.weight"].T, w[f"{layer}.bias"])

        x = functional.embedding(tokens, w[WORDS]) + w[PLACES][: tokens.shape[1]]
        for i in range(config.n_layer):
            parts = linear(f"h.{i}.attn.c_attn", norm(f"h.{i}.ln_1", x)).chunk(3, -1)
            heads = [part.unflatten(-1, (config.n_head, -1)).transpose(1, 2) for part in parts]
            y = functional.scaled_dot_product_attention(*heads, is_causal=True)
            x = x + linear(f"h.{i}.attn.c_proj", y.transpose(1, 2).flatten(2))
            y = linear(f"h.{i}.mlp.c_fc", norm(f"h.{i}.ln_2", x))
            x = x + linear(f"h.{i}.mlp.c_proj", functional.gelu(y, approximate="tanh"))
        logits = functional.linear(norm("ln_f", x), w[WORDS], self.padding)
        return functional.cross_entropy(logits.flatten(0, 1), targets.flatten())

    def step(self, windows: torch.Tensor, lr: float) -> torch.Tensor:
        with torch.autocast(windows.device.type, torch.bfloat16, enabled=self.is_mixed):
            loss = self.loss(windows[:, :-1], windows[:, 1:])
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.weights.values(), MAX_NORM)
        for group in self.optimizer.param_groups:
            group["lr"] = lr
        self.optimizer.step()
        self.optimizer.zero_grad()
        return loss.detach()


def _windows_of_text(batch: int, length: int) -> Iterator[nd.NDArray]:
    """Random windows of a text of invented words, whose frequencies follow Zipf's law."""
    rng = np.random.default_rng(0)
    words = [[*rng.integers(97, 123, rng.integers(2, 8)), 32] for _ in range(200)]
    text = np.concatenate([words[rank % 200] for rank in rng.zipf(1.3, 20000)])
    while True:
        starts = rng.integers(len(text) - length, size=(batch, 1))
        yield nd.asarray(text[starts + np.arange(length + 1)], "int64")


def _check_losses(ours: Any, theirs: Any, dtype: str) -> float:
    error = float(np.max(abs(np.divide(ours, theirs) - 1)))
    if not error <= LOSS_BOUNDS[dtype]:
        raise AssertionError(f"in {dtype}, our losses are {ours}, and PyTorch's {theirs}")
    return error


def losses(dtype: str, steps: int = 50) -> tuple[list[float], list[float]]:
    """Our losses and PyTorch's, from the same weights and on the same windows."""
    weights = random_weights(SMALL, nd.random.default_rng(0))
    trainer, peer = Trainer(SMALL, weights, dtype), PeerTrainer(SMALL, weights, dtype)
    ours, theirs = [], []
    for step, windows in enumerate(itertools.islice(_windows_of_text(8, 64), steps), 1):
        rate = 6e-4 * min(step / 10, 1)
        ours.append(float(trainer.step(windows, rate)[0]))
        theirs.append(float(peer.step(as_tensor(windows), rate)))
    error = _check_losses(ours, theirs, dtype)
    print(
        f"{dtype}, {steps} steps: from {ours[0]:.4f} to {ours[-1]:.4f}, and PyTorch from "
        f"{theirs[0]:.4f} to {theirs[-1]:.4f}; they differ by at most {error:.1e} of the loss"
    )
    return ours, theirs


def training(config: Config, batch: int, compiles: bool, profiles: bool) -> None:
    """The whole step in bfloat16: both passes, clipping and AdamW."""
    rng, rate = nd.random.default_rng(0), 1e-4
    weights = random_weights(config, rng)
    windows = rng.integers(config.vocab_size, size=(batch, config.n_positions + 1))
    trainer, tensor = Trainer(config, weights), as_tensor(windows)
    steps = {"ndarray": lambda: trainer.step(windows, rate)[0]}
    for name in ("torch", "torch.compile")[: 1 + compiles]:
        peer = PeerTrainer(config, weights, "bfloat16", compiled=name != "torch")
        steps[name] = lambda peer=peer: peer.step(tensor, rate)
    ours, *others = ([float(step()) for _ in range(3)] for step in steps.values())
    for theirs in others:
        _check_losses(ours, theirs, "bfloat16")

    before, start = nd.stats(), time.perf_counter()
    nd.eval(steps["ndarray"]())
    host, launches = time.perf_counter() - start, (nd.stats() - before).launches
    print(
        f"{batch} x {config.n_positions} tokens: {launches} launches, queued in {host * 1e3:.1f} ms"
    )
    seconds = median_seconds(steps, 5)
    for name, each in seconds.items():
        print(f"{name:16}{each * 1e3:9.2f} ms ({each / seconds['ndarray']:.2f}x)", flush=True)
    if profiles:
        with nd.profile():
            steps["ndarray"]()


def _models(name: str | None, config: Config) -> tuple[GPT2, Any, list[int]]:
    """Our model, that of transformers with the same weights, and a prompt."""
    import transformers

    if name:
        from docs.examples.gpt2 import files

        folder = files.locate(name)
        peer = transformers.GPT2LMHeadModel.from_pretrained(folder, dtype=torch.float32)
        model, prompt = (
            GPT2(*files.load_model(folder)),
            files.load_tokenizer(folder).encode(PROMPT).ids,
        )
    else:
        torch.manual_seed(0)
        ends = {"bos_token_id": None, "eos_token_id": None}
        peer = transformers.GPT2LMHeadModel(transformers.GPT2Config(**vars(config), **ends))
        for x in peer.parameters():  # as initialised, it has no biases and repeats one word
            x.data += 0.04 * torch.randn_like(x)
        state = peer.transformer.state_dict()
        model = GPT2(config, {key: nd.asarray(state[key].numpy()) for key in config.shapes()})
        prompt = list(PROMPT.encode()[:16])
    return model, peer.eval().to(peer_device()), prompt


@torch.no_grad()
def _check_logits(model: GPT2, peer: Any, tokens: nd.NDArray) -> float:
    both = as_tensor(model.logits(tokens)), peer(as_tensor(tokens)).logits
    error = float((both[0] - both[1]).abs().max())
    if not error <= LOGIT_BOUND:
        exact = peer.double()(as_tensor(tokens)).logits
        ours, theirs = (float((each - exact).abs().max()) for each in both)
        raise AssertionError(
            f"the logits differ by {error:.1e}, and the bound is {LOGIT_BOUND}. From float64, ours "
            f"are off by {ours:.1e}, and those of transformers by {theirs:.1e}"
        )
    return error


def generation(name: str | None, config: Config, count: int, timed: bool = True) -> float:
    """Batch 1 in float32. A time covers the prompt and any capture. Returns the logits' error."""
    model, peer, prompt = _models(name, config)
    prompts = nd.asarray([prompt])
    tensor = as_tensor(prompts)
    peer.generation_config.eos_token_id = None

    def ours(**options: Any) -> list[int]:
        rng = nd.random.default_rng(0)
        return [token for (token,) in model.generate(prompts, count, rng=rng, **options)]

    def theirs(temperature: float, **options: Any) -> list[int]:
        options |= {"do_sample": True, "temperature": temperature} if temperature else {}
        seen = torch.ones_like(tensor)
        found = peer.generate(tensor, attention_mask=seen, max_new_tokens=count, **options)
        return found[0, len(prompt) :].tolist()

    if (text := ours(temperature=0)) != (expected := theirs(temperature=0)):
        raise AssertionError(f"our greedy tokens are {text}, and those of transformers {expected}")
    whole = nd.asarray([prompt + text[:-1]])
    error = _check_logits(model, peer, whole)
    print(
        f"{name or 'random weights'}: the same {count} greedy tokens ({len(set(text))} distinct), "
        f"and logits within {error:.1e}"
    )
    cases = [{"temperature": 0}, {"temperature": 0.8, "top_k": 50, "top_p": 0.9}]
    for options in cases if timed else ():
        functions = {"ndarray": ours, "transformers": theirs}
        seconds = median_seconds(
            {n: lambda f=f, o=options: f(**o) for n, f in functions.items()}, 1
        )
        rates = ", ".join(f"{n} {count / each:,.1f}" for n, each in seconds.items())
        ratio = seconds["transformers"] / seconds["ndarray"]
        print(f"tokens a second with {options}: {rates} ({ratio:.2f}x)", flush=True)
    return error


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpt2", description=__doc__)
    add, parts = parser.add_argument, ["losses", "generation", "training"]
    add("parts", nargs="*", metavar="PART", help=f"any of {', '.join(parts)}; by default all")
    add("--model", help="real weights for generation: a name on Hugging Face, or a folder")
    add("--tokens", type=int, help="to generate (default: 256)")
    add("--small", action="store_true", help="a small model in place of the 124M one")
    add("--untimed", action="store_true", help="only check the generation")
    add("--no-compile", action="store_true", help="leave out torch.compile, which takes a minute")
    add("--profile", action="store_true", help="also time each kernel of our training step")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"{unknown.pop()} is none of {', '.join(parts)}")
    config, chosen = SMALL if options.small else Config(), options.parts or parts
    print(f"ndarray on {nd.current_device()}, and PyTorch {torch.__version__} on {peer_device()}")
    print("A ratio above 1 means that ndarray is faster.")
    if "losses" in chosen:
        for dtype in LOSS_BOUNDS:
            losses(dtype)
    if "generation" in chosen:
        count = options.tokens or config.n_positions // 4
        generation(options.model, config, count, not options.untimed)
    if "training" in chosen:
        training(config, 16, not options.no_compile, options.profile)


if __name__ == "__main__":
    main()
