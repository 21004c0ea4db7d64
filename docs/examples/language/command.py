"""The command that continues a text, for any model."""

import argparse
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

import ndarray as nd

from .files import locate


class Writer(NamedTuple):
    """A model's `generate`, and what goes with it. `start` stands in for an empty prompt."""

    generate: Callable[..., Iterator[list[int]]]
    tokenizer: Tokenizer
    positions: int
    start: list[int]
    ends: list[int]


def parse(arguments: list[str] | None, name: str, default_model: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        f"python -m docs.examples.{name}.generate", description="Continues a text."
    )
    add = parser.add_argument
    add("prompt", nargs="?", default="", help="without one, the model starts a new text")
    add("--model", default=default_model, help="a name on Hugging Face, or a folder")
    add("--tokens", type=int, help="the most to add (default: 100, or as many as fit)")
    add("--temperature", type=float, default=0.8, help="0 always takes the likeliest token")
    add("--top-k", type=int, default=50, help="draw from this many tokens; 0 for all")
    add("--top-p", type=float, help="draw from the fewest tokens that have this probability")
    add("--seed", type=int, help="makes the text repeatable")
    add("--dtype", choices=["float32", "bfloat16", "float16"], default="float32")
    return parser.parse_args(arguments)


def write(writer: Writer, options: argparse.Namespace) -> None:
    tokenizer = writer.tokenizer
    prompt = tokenizer.encode(options.prompt).ids or writer.start
    room = max(writer.positions - len(prompt) + 1, 1)
    tokens = writer.generate(
        [prompt],
        min(100, room) if options.tokens is None else options.tokens,
        temperature=options.temperature,
        top_k=options.top_k or None,
        top_p=options.top_p,
        rng=nd.random.default_rng(options.seed),
    )
    # A character may span tokens, so the stream holds text back until it is whole.
    stream, times, waiting = DecodeStream(), [], options.prompt
    for token in prompt:  # some tokenizers drop the space before the first word that they see
        stream.step(tokenizer, token)
    for (token,) in tokens:
        times.append(time.perf_counter())
        has_ended = token in writer.ends
        print(waiting + (stream.step(tokenizer, token) or "") * (not has_ended), end="", flush=True)
        waiting = ""
        if has_ended:
            break
    print()
    if len(times) > 2:  # the first two include the prompt and any compilation
        rate = (len(times) - 2) / (times[-1] - times[1])
        print(
            f"{len(times)} tokens, {rate:,.1f} a second on {nd.current_device()}", file=sys.stderr
        )


def run(load: Callable[[Path, str], Writer], options: argparse.Namespace) -> None:
    """`load` takes the model's folder and a dtype."""
    try:
        write(load(locate(options.model), options.dtype), options)
    except (OSError, ValueError, nd.errors.Error) as error:
        sys.exit(str(error))
