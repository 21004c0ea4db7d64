"""The loop that samples a token, and runs a model on it for the next."""

from collections.abc import Callable, Iterator
from typing import Any

import ndarray as nd
from ndarray import nn


def check_room(positions: int, length: int, count: int) -> None:
    """The last token that is added needs no position of its own."""
    if not length or not 0 < count <= positions - length + 1:
        raise ValueError(
            f"a model with {positions} positions cannot add {count} tokens to a prompt of {length}"
        )


def decode(
    logits: nd.NDArray, step: Callable[[nd.NDArray], nd.NDArray], count: int, **sampling: Any
) -> Iterator[list[int]]:
    """`count` tokens of each sequence, the first from `logits` (batch, words).

    `step` takes the latest tokens, and gives the logits after them. All that it changes must be on
    the device, since a GPU replays it as one graph. `sampling` is for `nn.sample`.
    """
    latest = nn.sample(logits, **sampling)
    yield latest.tolist()

    def advance() -> None:
        latest[...] = nn.sample(step(latest), **sampling)

    launch = advance
    if count > 1 and latest.device != "cpu":
        with nd.cuda.Graph() as graph:
            advance()
        launch = graph.launch
    for _ in range(count - 1):
        launch()
        yield latest.tolist()
