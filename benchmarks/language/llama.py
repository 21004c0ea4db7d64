"""Checks docs/examples/llama against transformers, and counts tokens a second beside it.

`check` compares float32 logits and greedy text, and raises if they differ. `speed` decodes with
random bfloat16 weights at batch 1, and gives the share of the rate that reading them allows.
"""

import argparse
import itertools
import math
import statistics
import time
from typing import Any

import torch
import transformers

import ndarray as nd
from benchmarks.language.peers import PROMPT, as_tensor, median_seconds, peer_device
from benchmarks.libraries import installed
from benchmarks.measure import BATCHES, copy_bandwidth
from docs.examples.llama.model import STRETCH, WORDS, Config, Llama

LOGIT_BOUND = 1e-3  # in float32
NARROW_BOUND = 2  # in bfloat16, on our error over that of transformers
# Words, width, inner width, layers, heads, key heads and dim. The last three are Llama 3's.
SIZES = {
    "small": Config(1000, 256, 512, 2, 8, 2, 64, rope_theta=5e4, stretch=(8.0, 1.0, 4.0, 64)),
    "1b": Config(128256, 2048, 8192, 16, 32, 8, 64, rope_theta=5e5, tie_word_embeddings=True),
    "3b": Config(128256, 3072, 8192, 28, 24, 8, 128, rope_theta=5e5, tie_word_embeddings=True),
    "8b": Config(128256, 4096, 14336, 32, 32, 8, 128, rope_theta=5e5),
}
PROMPTS = [list(PROMPT.encode()[:length]) for length in (16, 45, 1)]


def random_models(config: Config, dtype: str) -> tuple[Llama, Any]:
    """Ours, and that of transformers with the same weights."""
    given = dict(vars(config), bos_token_id=None, eos_token_id=None)
    rope = {"rope_theta": given.pop("rope_theta"), "rope_type": "default"}
    if stretch := given.pop("stretch"):
        rope |= dict(zip(STRETCH, stretch, strict=True), rope_type="llama3")
    spread = config.hidden_size**-0.5  # so that attention and the logits are far from even
    described = transformers.LlamaConfig(**given, rope_parameters=rope, initializer_range=spread)
    torch.manual_seed(0)
    with torch.device(peer_device()):
        peer = transformers.AutoModelForCausalLM.from_config(described, dtype=getattr(torch, dtype))
    weights = {}
    for name, x in peer.named_parameters():
        if x.ndim == 1:  # as initialised, the norms are all alike
            x.data += 0.2 * torch.randn_like(x)
        shared = nd.from_dlpack(x.detach())
        weights[name.removeprefix("model.")] = shared.to_device(nd.current_device())
    return Llama(Config.of(described.to_dict()), weights, dtype), peer.eval()


def _their_text(peer: Any, prompt: list[int], count: int) -> list[int]:
    tokens = torch.tensor([prompt], device=peer.device)
    options = {"max_new_tokens": count, "do_sample": False, "eos_token_id": None, "pad_token_id": 0}
    found = peer.generate(tokens, attention_mask=torch.ones_like(tokens), **options)
    return found[0, len(prompt) :].tolist()


@torch.no_grad()
def _their_logits(peer: Any, text: list[int]) -> torch.Tensor:
    return peer(torch.tensor([text], device=peer.device)).logits[0].float()


def _decoded_logits(model: Llama, prompts: list[list[int]], added: list[list[int]]) -> torch.Tensor:
    """Those after each prompt and each token `added` to it, from the paged cache."""
    first, step, cache = model.start(prompts, len(added[0]))
    cache.reserve([len(prompt) + len(added[0]) for prompt in prompts])
    later = [step(nd.asarray(tokens)) for tokens in zip(*added, strict=True)]
    return as_tensor(nd.stack([first, *later], 1).astype("float32"))


def check(name: str | None, count: int) -> float:
    """Three prompts of different lengths as one batch. Returns the logits' largest error."""
    if name:
        from docs.examples.language import files
        from docs.examples.llama.generate import load_model

        folder = files.locate(name)
        peer = transformers.LlamaForCausalLM.from_pretrained(folder, dtype=torch.float32)
        model, peer = load_model(folder), peer.eval().to(peer_device())
        words = files.load_tokenizer(folder).encode(PROMPT).ids
        prompts = [words, 3 * words, words[:1]]
    else:
        (model, peer), prompts = random_models(SIZES["small"], "float32"), PROMPTS
    added = [
        list(each) for each in zip(*model.generate(prompts, count, temperature=0), strict=True)
    ]
    if added != (expected := [_their_text(peer, prompt, count) for prompt in prompts]):
        raise AssertionError(f"our greedy tokens are {added}, and those of transformers {expected}")
    texts = [prompt + more for prompt, more in zip(prompts, added, strict=True)]
    theirs = [_their_logits(peer, text) for text in texts]
    packed = as_tensor(model.logits(texts)) - torch.cat(theirs)
    paged = _decoded_logits(model, prompts, added) - torch.stack([x[-count - 1 :] for x in theirs])
    errors = [float(x.abs().max()) for x in (packed, paged)]
    summary = f"logits within {errors[0]:.1e} packed, and {errors[1]:.1e} from the paged cache"
    if not all(error <= LOGIT_BOUND for error in errors):
        raise AssertionError(f"{summary}; the bound is {LOGIT_BOUND}")
    distinct = len(set(itertools.chain(*added)))
    print(
        f"{name or 'random weights'}: the same 3 x {count} tokens ({distinct} distinct); {summary}"
    )
    return max(errors)


def check_narrow(model: Llama, peer: Any) -> float:
    """Our error in bfloat16 over that of transformers, from its float32. The peer is left so."""
    prompt, added = PROMPTS[0], PROMPTS[1][-20:]
    ours = _decoded_logits(model, [prompt], [added])[0]
    theirs = _their_logits(peer, prompt + added)[-len(ours) :]
    exact = _their_logits(peer.float(), prompt + added)[-len(ours) :]
    errors = [float((x - exact).norm() / exact.norm()) for x in (ours, theirs)]
    summary = f"bfloat16 logits are off by {errors[0]:.1e}, and transformers' by {errors[1]:.1e}"
    if not errors[0] <= NARROW_BOUND * errors[1]:
        raise AssertionError(summary)
    print(summary)
    return errors[0] / errors[1]


def _step_seconds(model: Llama, count: int) -> float:
    """Of a token, once the prompt has been read and the graph captured."""
    times = [time.perf_counter() for _ in model.generate(PROMPTS[:1], count, temperature=0)]
    return (times[-1] - times[1]) / (count - 2)


def speed(size: str, count: int, profiles: bool = False) -> None:
    config, bandwidth = SIZES[size], copy_bandwidth(installed([]), 1 << 26)
    model, peer = random_models(config, "bfloat16")
    sizes = {name: math.prod(shape) for name, shape in config.shapes().items()}
    read = sum(sizes.values()) - sizes[WORDS] * (not config.tie_word_embeddings)
    ceiling = bandwidth / (2 * read)
    print(
        f"{sum(sizes.values()) / 1e9:.2f} billion parameters; a token reads {2 * read / 1e9:.2f} "
        f"GB. A copy's {bandwidth / 1e12:.2f} TB/s allow {ceiling:,.0f} tokens a second"
    )
    whole = median_seconds(
        {
            "ndarray": lambda: list(model.generate(PROMPTS[:1], count, temperature=0)),
            "transformers": lambda: _their_text(peer, PROMPTS[0], count),
        },
        1,
    )
    rates = {name: count / each for name, each in whole.items()}
    steps = statistics.median(_step_seconds(model, count) for _ in range(BATCHES))
    for name, rate in (rates | {"ndarray, steps alone": 1 / steps}).items():
        ratio = rate / rates["transformers"]
        print(f"{name:22}{rate:9,.1f} tokens a second, {rate / ceiling:4.0%} ({ratio:.2f}x)")
    if profiles:
        logits, step, cache = model.start(PROMPTS[:1], 1)
        cache.reserve([len(PROMPTS[0]) + 1])
        nd.eval(latest := logits.argmax(-1))
        with nd.profile():
            nd.eval(step(latest))
    check_narrow(model, peer)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.language.llama", description=__doc__)
    add = parser.add_argument
    add("part", choices=["check", "speed"])
    add("--model", help="real weights to check: a name on Hugging Face, or a folder")
    add("--size", choices=SIZES, default="1b", help="of the model that is timed")
    add("--tokens", type=int, help="to generate (default: 40 to check, and 256 to time)")
    add("--profile", action="store_true", help="also time each kernel of a step")
    options = parser.parse_args()
    if options.tokens is not None and options.tokens < 3:
        parser.error("--tokens must be 3 or more")
    print(
        f"ndarray on {nd.current_device()}; transformers {transformers.__version__} and PyTorch "
        f"{torch.__version__} on {peer_device()}"
    )
    if options.part == "check":
        check(options.model, options.tokens or 40)
    else:
        speed(options.size, options.tokens or 256, options.profile)


if __name__ == "__main__":
    main()
