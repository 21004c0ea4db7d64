"""The layers for images: see convolution.cuh and pooling.cuh in kernels/nn/."""

from __future__ import annotations

import functools
import itertools
import math
from typing import Any, NamedTuple

from ndarray._backends.cuda.launches import Launcher
from ndarray._backends.cuda.templates import Dense, Template
from ndarray._base.layout import PACK_BYTES
from ndarray._ir.opaque import OCTET, Sweep
from ndarray.cuda._target import Target

SLICE, STAGES = 64, 2  # as in kernels/nn/tiles.cuh
SPOT_BYTES, RESERVED_BYTES = 16, 1 << 10  # the second is the shared memory that any block costs
MAX_ELEMENTS, MAX_REACH, MAX_GROUPS = 1 << 33, 1 << 28, 65535  # for the kernels' 32-bit indices
MAX_WEIGHTS = 1 << 30
SPLIT_COST = 8  # what a block spends on its start and its partial sums, in slices
JOIN_TAPS = Template("nn/convolution", "JoinTaps")
MAX_POOL, MAX_POOL_BACKWARD = (Template("nn/pooling", x) for x in ("MaxPool", "MaxPoolBackward"))


class Tiles(NamedTuple):
    """The parameters of a `TileProduct`, and the blocks whose registers fit a multiprocessor."""

    warps: int
    rows: int
    columns: int
    is_hopper: bool
    resident: int

    @property
    def shared_bytes(self) -> int:
        spots = max(self.rows, STAGES * SLICE)
        return STAGES * (self.rows + self.columns) * 2 * SLICE + spots * SPOT_BYTES

    def template(self, name: str) -> Template:
        return Template("nn/convolution", name, 32 * self.warps, self.resident)

    def over(self, rows: int, columns: int) -> int:
        return -(-rows // self.rows) * -(-columns // self.columns)


# The quickest on an H200, by whether they are for a kernel's gradient, and by their columns.
HOPPER_TILES = {
    (False, 64): Tiles(4, 192, 64, True, 3),
    (False, 128): Tiles(4, 128, 128, True, 3),
    (True, 64): Tiles(4, 192, 64, True, 2),
    (True, 128): Tiles(8, 128, 128, True, 2),
}


def tiles_for(card: Target, outputs: int, is_gradient: bool) -> Tiles:
    """Narrow ones, if a last wide tile would be half empty."""
    columns = 64 if -outputs % 128 >= 64 else 128
    if card.compute_capability == (9, 0):
        return HOPPER_TILES[is_gradient, columns]
    return Tiles(4, 128, columns, False, 3 if columns == 64 else 2)


@functools.lru_cache(1 << 10)
def _splits(card: Target, tiles: Tiles, blocks: int, slices: int) -> int:
    """Among how many blocks to share each one's slices, so that the last wave ends soonest."""
    fitting = (card.max_shared_memory + RESERVED_BYTES) // (tiles.shared_bytes + RESERVED_BYTES)
    wave = card.multiprocessors * min(tiles.resident, fitting)
    choices = [min(max(waves * wave // blocks, 1), slices) for waves in range(1, 5)]
    return min(choices, key=lambda n: -(-blocks * n // wave) * (slices / n + SPLIT_COST))


def fit(
    launcher: Launcher, hooks: object, *, batch: int, kernel: Any, sweeps: tuple[Sweep, ...]
) -> int | None:
    """The splits of the gradient of a kernel of this shape; None if these kernels cannot serve."""
    card, (groups, outputs, *_, channels) = launcher.context.target, kernel
    pixels = batch * math.prod(each.places for each in sweeps)
    padded = batch * math.prod(each.size + each.stride for each in sweeps)
    reach = max(x.size + x.before + x.places * x.stride + x.width * x.dilation for x in sweeps)
    if (
        card.compute_capability < (8, 0)
        or groups * max(pixels * outputs, padded * channels) > MAX_ELEMENTS
        or math.prod(kernel) > MAX_WEIGHTS
        or groups > MAX_GROUPS
        or reach > MAX_REACH
        or any(math.gcd(each.stride, each.dilation) > 1 for each in sweeps)
    ):
        return None
    tiles = tiles_for(card, outputs, True)
    blocks = groups * tiles.over(math.prod(kernel[2:]), outputs)
    return _splits(card, tiles, blocks, -(-pixels // SLICE))


def convolve(
    launcher: Launcher,
    source: Dense,
    kernel: Dense,
    bias: Dense | None,
    result: Dense,
    sweeps: tuple[Sweep, ...],
    is_transposed: bool,
    activation: str | None,
) -> None:
    """`activation` names a device function."""
    batch, (groups, outputs, *_, channels) = source.shape[0], kernel.shape
    tiles = tiles_for(launcher.context.target, outputs, False)
    if is_transposed and sweeps[0].stride == sweeps[1].stride == 1:  # it is a convolution too
        sweeps = tuple(
            [Sweep(x.places, x.width, 1, -x.dilation, -x.before, x.size) for x in sweeps]
        )
        is_transposed = False
    counts = [-(-x.size // x.stride) if is_transposed else x.places for x in sweeps]
    phases = math.prod(each.stride for each in sweeps) if is_transposed else 1
    function = f"{activation}<float>" if activation else "unchanged"
    tiles.template("Convolve").launch(
        launcher,
        (source.type, *tiles[:-1], is_transposed, function),
        (phases * tiles.over(batch * math.prod(counts), outputs), groups),
        *(source, kernel, bias, result, batch, channels // OCTET, outputs // OCTET),
        *itertools.chain(*sweeps),
        shared_bytes=tiles.shared_bytes,
    )


def kernel_gradient(
    launcher: Launcher, image: Dense, gradient: Dense, partials: Dense, sweeps: tuple[Sweep, ...]
) -> None:
    """The sum of `partials` along its first axis is the gradient."""
    splits, groups, outputs, *patch = partials.shape
    tiles = tiles_for(launcher.context.target, outputs, True)
    tiles.template("KernelGradient").launch(
        launcher,
        (image.type, *tiles[:-1]),
        (splits * tiles.over(math.prod(patch), outputs), groups),
        *(image, gradient, partials, splits, image.shape[0], patch[-1] // OCTET, outputs // OCTET),
        *itertools.chain(*sweeps),
        shared_bytes=tiles.shared_bytes,
    )


def join_taps(launcher: Launcher, image: Dense, result: Dense, sweep: Sweep) -> None:
    blocks, lines = -(-result.size // (OCTET * JOIN_TAPS.threads)), math.prod(image.shape[:-3])
    JOIN_TAPS.launch(launcher, (image.shape[-1], sweep.width), blocks, image, result, lines, *sweep)


def _pool(
    template: Template,
    launcher: Launcher,
    sweeps: tuple[Sweep, ...],
    pixels: int,
    arrays: tuple[Any, ...],
    *more: bool,
) -> None:
    """A thread for each pack of so many pixels of an image. Only the source can be misaligned."""
    source = arrays[0]
    batch, channels, itemsize = (
        math.prod(source.shape[:-3]),
        source.shape[-1],
        source.dtype.itemsize,
    )
    width = math.gcd(channels * itemsize, source.pointer, PACK_BYTES) // itemsize
    taps = [f"Taps<{each.width}, {each.stride}, {each.dilation}>" for each in sweeps]
    template.launch(
        launcher,
        (source.type, width, *taps, *more),
        -(-batch * pixels * channels // (width * template.threads)),
        *(*arrays, batch, channels // width),
        *(word for each in sweeps for word in (each.size, each.before, each.places)),
    )


def max_pool(
    launcher: Launcher,
    image: Dense,
    result: Dense,
    winners: Dense | None,
    sweeps: tuple[Sweep, ...],
) -> None:
    places = math.prod(each.places for each in sweeps)
    _pool(MAX_POOL, launcher, sweeps, places, (image, result, winners), winners is not None)


def max_pool_backward(
    launcher: Launcher, gradient: Dense, winners: Dense, result: Dense, sweeps: tuple[Sweep, ...]
) -> None:
    runs = math.prod(-(-(each.size + each.before) // each.stride) for each in sweeps)
    _pool(MAX_POOL_BACKWARD, launcher, sweeps, runs, (gradient, winners, result))
