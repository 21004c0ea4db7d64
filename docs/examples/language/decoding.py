"""The loop that samples a token, and runs a model on it for the next."""

from collections.abc import Callable, Iterator
from typing import Any

import ndarray as nd
from ndarray import nn

BURST = 8  # steps that a GPU is given at a time, since it is idle while the host reads


def check_room(positions: int, length: int, count: int) -> None:
    """The last token that is added needs no position of its own."""
    if not length or not 0 < count <= positions - length + 1:
        raise ValueError(
            f"a model with {positions} positions cannot add {count} tokens to a prompt of {length}"
        )


def decode(
    logits: nd.NDArray,
    step: Callable[[nd.NDArray], nd.NDArray],
    count: int,
    prepare: Callable[[int], object] = lambda added: None,
    **sampling: Any,
) -> Iterator[list[int]]:
    """`count` tokens of each sequence, the first from `logits` (batch, words).

    `step` takes the latest tokens, and gives the logits after them. All that it changes must be on
    the device, since a GPU replays it as one graph. Before each step the host calls `prepare` with
    the number of tokens so far. `sampling` is for `nn.sample`.
    """
    latest = nn.sample(logits, **sampling)
    yield latest.tolist()

    def advance() -> None:
        latest[...] = nn.sample(step(latest), **sampling)

    launch, burst = advance, 1
    if count > 1 and latest.device != "cpu":
        with nd.cuda.Graph() as graph:
            advance()
        launch, burst = graph.launch, BURST
    unread = []
    for added in range(1, count):
        prepare(added)
        launch()
        unread.append(latest.copy())
        if (added - 1) % burst == 0 or added == count - 1:
            yield from nd.stack(unread).tolist()
            unread.clear()
