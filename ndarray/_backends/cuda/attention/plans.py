"""Plans attention's launches for given shapes and strides, but for any pointers.

The words of a launch are the fields of the structs in kernels/attention/common.cuh.
"""

from __future__ import annotations

import itertools
import math
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ndarray._backends.cuda.attention.maps import MAP_WORDS, Boxes, can_map, mapped_strides
from ndarray._backends.cuda.attention.tiles import (
    Pass,
    Tiling,
    backward_dim,
    general_tiling,
    hopper_backward,
    hopper_forward,
    tensor_tiling,
)
from ndarray._backends.cuda.templates import Template
from ndarray._base import dtypes
from ndarray._base.dtypes import DType
from ndarray._base.layout import PACK_BYTES, Ints, dense
from ndarray._ir.opaque import AttentionOptions
from ndarray.cuda._target import Target

Grid = tuple[int, int]  # tiles of the blocks' own rows, and splits of each one's sweep
MERGE, ADD = (
    Template("attention/common", "MergeSplits", 128),
    Template("attention/common", "AddSplits"),
)
FEW_QUERIES = 64  # up to which a group's heads share a block
FEWEST_KEYS, FEWEST_QUERIES, MAX_SPLITS = 64, 1024, 256  # in one split of a sweep
SHORT_SWEEP = 256  # fewer keys gain less from a split than its merge costs
SMALLEST_SCALE = 2.0**-100  # tensor cores find a row's peak before they scale it
CACHE_SHARE = 4  # the L2 cache over the swept rows of the heads that run together
LEADS = {64: 2, 128: 2, 256: 1.5}  # the steps in which a part of the gradient of q arrives, by dim
JOB_STEPS = 4  # that a job's start and end take
TERM_ROWS = 128  # kTermRows in kernels/attention/common.cuh


class Array(NamedTuple):
    """An argument or scratch memory. Among a launch's words, it stands for its pointer."""

    slot: int
    shape: Ints
    dtype: DType
    strides: Ints  # in bytes

    @property
    def steps(self) -> list[int]:
        return [stride // self.dtype.itemsize for stride in self.strides]

    @property
    def heads(self) -> list[Array | int]:
        """The words of a `Heads`. Splits, if there are any, count as more of the batch."""
        return [self, *self.steps[-4:-1]]


COUNTER = Array(-1, (), dtypes.UINT32, ())  # of tickets, which follows the scratch memory


class Formula(NamedTuple):
    """Asks for the formula's NaNs. Where a boolean mask is not `shown`, a score is `hidden`."""

    hidden: float
    shown: bool


class Variants(NamedTuple):
    """Those that a kernel is compiled for, under their names in kernels/attention/common.cuh."""

    kWindow: bool
    kCap: bool
    kDropout: bool
    kRagged: bool
    kPaged: bool
    kMaskGradient: bool

    def __str__(self) -> str:
        return " | ".join(itertools.compress(self._fields, self))


def _doubles(*values: float) -> tuple[int, ...]:
    return struct.unpack(f"{len(values)}q", struct.pack(f"{len(values)}d", *values))


def _floats(first: float, second: float) -> int:
    with np.errstate(over="ignore"):
        return int(np.array([first, second], np.float32).view(np.int64)[0])


class TemplateLaunch(NamedTuple):
    """`places` has the position of each pointer among the words, and its slot.

    The words begin with room for the `maps`.
    """

    template: Template
    parameters: tuple[object, ...]
    grid: Grid
    shared_bytes: int
    words: list[int]
    places: list[tuple[int, int]]
    maps: Sequence[Boxes]


class AttentionLaunches:
    """`arrays` are those of `ATTENTION` or of `ATTENTION_BACKWARD`, whose last may be missing.

    The slots of the scratch memory come after those of the arrays.
    """

    def __init__(
        self,
        card: Target,
        arrays: Sequence[Any],
        is_aligned: bool,
        is_mask_aligned: bool,
        may_redo: bool,
        options: AttentionOptions,
        formula: Formula | None,
    ) -> None:
        self.launches: list[TemplateLaunch] = []
        self.scratch_bytes: list[int] = []
        self._card, self._slots = card, len(arrays)
        seeds, query_starts, key_starts, table, statistics, mask, lengths, *rest = arrays
        operands, for_mask = rest[:8], rest[8] if rest[8:] else None
        q, k, v, out, *gradients = operands
        self._dtype, self._wide, self._is_masked = q.dtype, dtypes.widened(q.dtype), bool(mask)
        self._batch, self._heads, self._queries, dim = q.shape
        _, self._key_heads, self._keys, value_dim = v.shape
        self._group, self._dim = self._heads // self._key_heads, max(dim, value_dim)
        self._sequences = query_starts.shape[0] - 1 if query_starts else 0  # if they are ragged
        page, width = (self._keys, table.shape[1]) if table else (0, 0)
        self._keys, self._page = page * width or self._keys, page
        left, right = options.window or (self._keys, self._queries)
        left, right = min(left, self._keys), min(right, self._queries)
        self._is_causal = options.causal
        # The keys that a tile of queries sweeps; of ragged sequences, in one of the mean length.
        self._span = min(left + right + TERM_ROWS, -(-self._keys // (self._sequences or 1)))
        self._seen_keys = min(left + self._queries, self._keys)

        given = options.window, options.softcap, seeds, query_starts, table, for_mask
        self._variants = variants = Variants(*map(bool, given))
        self._is_literal, (hidden, shown) = bool(formula), formula or (0.0, True)
        types = dtypes.name(q.dtype), dtypes.name(mask.dtype) if mask else "NoMask"
        more = f", false, {variants}, {page}" if any(variants) else ", true" * bool(formula)
        self._type = f"Attention<{', '.join(types)}, {dim}, {value_dim}{more}>"
        cap = options.softcap or 1.0
        variant_words = [
            *(left, right, *_doubles(cap, options.scale / cap)),
            *(seeds, options.threshold, *_doubles(options.boost)),
            *(query_starts, key_starts, self._sequences, table, width),
            *(for_mask.heads if for_mask else [0] * 4),
        ]
        self._base = variant_words if any(variants) else []  # they come before the statistics
        self._words = [
            *((mask, *mask.steps) if mask else [0] * 5),
            *((lengths, *lengths.strides, lengths.dtype.itemsize) if lengths else [0] * 3),
            *self._heads_of(q, k, v),
            *(self._batch, self._heads, self._group, self._queries, self._keys, options.causal),
            *_doubles(options.scale, hidden),
            _floats(options.softcap or options.scale, options.scale / cap),
            shown,
            may_redo,
        ]
        spans = [2 * dim, 2 * value_dim, *(stride for x in operands for stride in x.strides[:3])]
        self._on_tensor_cores = (
            q.dtype.itemsize == 2
            and card.compute_capability >= (8, 0)
            and is_aligned
            and not any(span % PACK_BYTES for span in spans)
            and all(abs(x.strides[2]) < 1 << 31 for x in operands)
            and options.scale >= SMALLEST_SCALE
        )
        self._fetched = q, k, v, *gradients[:1]
        self._on_hopper = (
            self._on_tensor_cores
            and card.compute_capability == (9, 0)
            and self._dim > 32
            and all(can_map(x.shape, x.strides) for x in self._fetched)
        )
        # A box of the mask must start at a whole pack, which a window would not keep to.
        is_mapped = mask and is_mask_aligned and mask.steps[3] == 1 and not options.window
        is_mapped = is_mapped and self._keys * mask.dtype.itemsize % 2 == 0
        self._mapped_mask = mask if is_mapped and can_map(q.shape, mask.strides) else None
        if gradients and self._on_hopper and not for_mask:
            self._backward_in_order(statistics, out, *gradients)
        elif gradients:
            self._backward(statistics, out, *gradients)
        else:
            self._forward(statistics, out)

    def _forward(self, statistics: Array | None, out: Array) -> None:
        is_packed = self._queries <= FEW_QUERIES and not self._sequences
        pack = self._group if is_packed else 1
        rows, mapped = self._queries * pack, self._mapped_mask
        if is_persistent := self._on_hopper and not is_packed:
            mask_bytes = mapped.dtype.itemsize if mapped else 0
            tiling = hopper_forward(self._dim, self._is_masked, mask_bytes)
        else:
            tiling = self._tiling("", min(rows, FEW_QUERIES) if is_packed else 0)
        blocks = self._batch * self._heads // pack * self._tiles(rows, tiling.rows)
        most = self._seen_keys // max(FEWEST_KEYS, 4 * rows) * (self._seen_keys >= SHORT_SWEEP)
        splits = self._splits(tiling, blocks, most)
        *shape, dim = out.shape
        parts, found = out, statistics
        if splits > 1:
            parts, found = self._scratch(splits, *shape, dim), self._scratch(splits, *shape, 2)
        section = self._section(self._span) * self._group // pack
        words = [found, *self._words, section, blocks, splits, *self._heads_of(parts)]
        if is_persistent:
            box = max(math.gcd(tiling.columns, self._page), 8)
            maps = self._maps(tiling.rows, box, box)
            maps.append(self._mask_map(mapped, tiling.rows) if mapped else maps[0])
            self._persist(tiling, "Forward", (blocks, splits), words, maps)
        else:
            self._sweep(tiling, "Forward", (blocks, splits), words, is_packed)
        if splits > 1:
            parameters = dtypes.name(out.dtype), MERGE.threads // 32, self._is_literal
            words = [parts, found, statistics, *out.heads, splits, *shape[1:], dim]
            self._launch(MERGE, parameters, (math.prod(shape), -(-dim // 32)), words)

    def _backward(self, statistics: Array, *arrays: Array) -> None:
        """In seven products. The arrays are `out`, `grad` and the gradients of q, k and v."""
        by_queries, by_keys = self._tiling("ForQueries"), self._tiling("ForKeys")
        # The first kernel writes the terms of whole tiles, which the second reads in smaller ones.
        terms = self._terms(TERM_ROWS if self._sequences else by_queries.rows)
        grid, words = self._by_queries(by_queries, statistics, terms, arrays)
        self._sweep(by_queries, "Backward", grid, words)
        grid, words, parts = self._by_keys(by_keys, statistics, terms, arrays)
        self._sweep(by_keys, "Backward", grid, words)
        self._add_splits(parts, arrays[3:])

    def _backward_in_order(self, statistics: Array, *arrays: Array) -> None:
        """The same in five: see kernels/attention/hopper_backward.cuh."""
        variants = self._variants
        dim = backward_dim(self._dim, self._is_masked or (variants.kCap and variants.kDropout))
        for_terms, by_keys, rounding = hopper_backward(dim)
        terms = self._terms(TERM_ROWS)
        rows = self._batch * self._heads * terms.shape[-1]
        sums = self._scratch(rows, dim), self._scratch(rows // by_keys.columns)
        grid, words = self._by_queries(for_terms, statistics, terms, arrays)
        self._sweep(for_terms, "Backward", grid, words, first=sums)
        # So many heads take turns that a tile of keys starts when the one before is far enough on.
        # With any more, the sums would leave the L2 cache between one tile's part and the next's.
        steps = self._group * -(-self._queries // (by_keys.columns * (self._sequences or 1)))
        lead = LEADS[dim] * (2 if self._is_causal else 1)
        heads = round(self._wave(by_keys) * lead / (steps + JOB_STEPS))
        grid, words, parts = self._by_keys(by_keys, statistics, terms, arrays, max(heads, 1))
        maps = self._maps(by_keys.columns, by_keys.rows, by_keys.rows, by_keys.columns)
        self._persist(by_keys, "Backward", grid, words, maps, sums)
        grid, words = self._by_queries(rounding, statistics, terms, arrays)
        self._sweep(rounding, "Backward", grid, words, first=sums)
        self._add_splits(parts, arrays[3:])

    def _terms(self, padding: int) -> Array:
        padded = self._tiles(self._queries, padding) * padding
        return self._scratch(self._batch, self._heads, 3 + self._variants.kDropout, padded)

    def _backward_words(
        self, statistics: Array, terms: Array, arrays: Sequence[Array], *order: int
    ) -> list[Any]:
        of_terms = [terms, 1, *terms.steps[1:3]] if self._sequences else terms.heads
        return [statistics, *self._words, *order, *self._heads_of(*arrays), *of_terms]

    def _by_queries(
        self, tiling: Tiling, statistics: Array, terms: Array, arrays: Sequence[Array]
    ) -> tuple[Grid, list[Any]]:
        grid = self._batch * self._heads * self._tiles(self._queries, tiling.rows), 1
        section = self._section(self._keys) * self._group
        return grid, self._backward_words(statistics, terms, arrays, section, *grid)

    def _by_keys(
        self,
        tiling: Tiling,
        statistics: Array,
        terms: Array,
        arrays: Sequence[Array],
        fewest_heads: int = 1,
    ) -> tuple[Grid, list[Any], list[Array]]:
        """Also where it leaves the gradients of k and v."""
        swept = self._queries * self._group
        blocks = self._batch * self._key_heads * self._tiles(self._keys, tiling.rows)
        most = swept // FEWEST_QUERIES if blocks < self._wave(tiling) else 1
        splits = self._splits(tiling, blocks, most)
        parts = [self._scratch(splits, *x.shape) if splits > 1 else x for x in arrays[3:]]
        order = self._section(swept, fewest_heads), blocks, splits
        words = self._backward_words(statistics, terms, [*arrays[:3], *parts], *order)
        return (blocks, splits), words, parts

    def _add_splits(self, parts: Sequence[Array], results: Sequence[Array]) -> None:
        for x, part in zip(results, parts, strict=True):
            if part is not x:
                size = math.prod(x.shape)
                grid, sizes = (-(-size // ADD.threads), 1), (part.shape[0], *x.shape[1:], size)
                self._launch(ADD, (dtypes.name(x.dtype),), grid, [part, *x.heads, *sizes])

    def _heads_of(self, *arrays: Array) -> list[Array | int]:
        """Their words. A ragged sequence is found by its first token, with the stride of those."""
        words: list[Array | int] = []
        for x in arrays:
            words += [x, x.steps[2], *x.steps[1:3]] if self._sequences else x.heads
        return words

    def _tiles(self, rows: int, size: int) -> int:
        """How many a head has. `first_tile` in the kernels counts those of ragged sequences."""
        return rows // size + self._sequences if self._sequences else -(-rows // size)

    def _tiling(self, which: Pass, few_rows: int = 0) -> Tiling:
        if not self._on_tensor_cores:
            return general_tiling(which, self._wide.itemsize, self._dim, few_rows)
        return tensor_tiling(which, self._card, self._dim, self._is_masked, few_rows)

    def _wave(self, tiling: Tiling) -> int:
        """The blocks that run at once."""
        return self._card.multiprocessors * tiling.template.resident

    def _splits(self, tiling: Tiling, blocks: int, most: int) -> int:
        """Among how many blocks to share each one's sweep.

        They fill either one wave, or so many that the last matters little.
        """
        if self._variants.kRagged or self._variants.kMaskGradient:
            return 1  # their results have no room for parts
        wave = self._wave(tiling)
        wanted = wave // blocks if 4 * blocks <= wave else -(-3 * wave // blocks)
        return max(min(wanted, most, MAX_SPLITS), 1)

    def _section(self, swept_rows: int, fewest: int = 1) -> int:
        """How many key heads may run together, when each sweeps so many rows of two arrays."""
        fitting = (
            self._card.l2_cache
            // CACHE_SHARE
            // (swept_rows * 2 * self._dim * self._dtype.itemsize)
        )
        return min(max(fitting, fewest), self._batch * self._key_heads)

    def _scratch(self, *shape: int) -> Array:
        layout = dense(shape, self._wide)
        self.scratch_bytes.append(layout.nbytes)
        return Array(self._slots + len(self.scratch_bytes) - 1, shape, self._wide, layout.strides)

    def _maps(self, *box_rows: int) -> list[Boxes]:
        """Those of q, k, v and, in the backward pass, `grad`."""
        return [
            Boxes(x.slot, x.shape, mapped_strides(x.shape, x.strides), rows)
            for x, rows in zip(self._fetched, box_rows, strict=True)
        ]

    def _mask_map(self, x: Array, rows: int) -> Boxes:
        """Its rows count as 16-bit elements, whatever their dtype."""
        shape = self._batch, self._heads, self._queries, self._keys * x.dtype.itemsize // 2
        return Boxes(x.slot, shape, mapped_strides(shape, x.strides), rows)

    def _parameters(self, tiling: Tiling, direction: str, splits: int) -> tuple[object, ...]:
        """A kernel that is split gives wide results."""
        result = dtypes.name(self._wide if splits > 1 else self._dtype)
        return f"{direction}<{self._type}, {result}>", *tiling.parameters

    def _sweep(
        self,
        tiling: Tiling,
        direction: str,
        grid: Grid,
        words: list[Any],
        *more: object,
        first: Sequence[Array] = (),
    ) -> None:
        """With a block for each place in the grid."""
        parameters = *self._parameters(tiling, direction, grid[1]), *more
        words = [*first, *self._base, *words]
        self._launch(tiling.template, parameters, grid, words, tiling.shared_bytes)

    def _persist(
        self,
        tiling: Tiling,
        direction: str,
        grid: Grid,
        words: list[Any],
        maps: Sequence[Boxes],
        first: Sequence[Array] = (),
    ) -> None:
        """With one wave of blocks, which draw those places as tickets."""
        jobs = math.prod(grid)
        tickets = COUNTER, self._scratch(jobs, 2)
        words = [*[0] * (MAP_WORDS * len(maps)), *tickets, *first, *self._base, *words]
        words += [0] * (-len(words) % 8)  # the maps align the struct to 64 bytes
        parameters = self._parameters(tiling, direction, grid[1])
        wave = min(jobs, self._wave(tiling)), 1
        self._launch(tiling.template, parameters, wave, words, tiling.shared_bytes, maps)

    def _launch(
        self,
        template: Template,
        parameters: tuple[object, ...],
        grid: Grid,
        words: Sequence[Array | int | None],
        shared_bytes: int = 0,
        maps: Sequence[Boxes] = (),
    ) -> None:
        places = [(at, word.slot) for at, word in enumerate(words) if isinstance(word, Array)]
        numbers = [word if isinstance(word, int) else 0 for word in words]
        self.launches.append(
            TemplateLaunch(template, parameters, grid, shared_bytes, numbers, places, maps)
        )
