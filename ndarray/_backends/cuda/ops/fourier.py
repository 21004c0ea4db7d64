"""Fourier transforms, as batches of cuFFT's."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from typing import Any

from ndarray._backends.cuda.launches import Launcher
from ndarray._backends.cuda.templates import Dense, Template
from ndarray._base.layout import Ints
from ndarray._base.lifetimes import when_freed
from ndarray.cuda._context import Prepared
from ndarray.cuda._nvidia.cufft import Problem, Signals, plan_for

HERMITIAN = Template("primitives/fourier", "MakeHermitian")
MAX_BATCHED = 1 << 30  # elements; from twice as many, cuFFT refuses some lengths


def transform(
    launcher: Launcher, source: Dense, target: Dense, axes: Ints, inverse: bool
) -> Iterator[Prepared]:
    """The unscaled transform along consecutive axes. If either array is real, the last is halved.

    Complex arrays may be one and the same. A real target may cost the source its contents.
    """
    run, to_real = slice(axes[0], axes[-1] + 1), target.dtype.kind == "f"
    lengths = (target if to_real else source).shape[run]
    outer, inner = math.prod(source.shape[: run.start]), math.prod(source.shape[run.stop :])
    if to_real:
        yield _make_hermitian(launcher, source, lengths, outer, inner)

    # A plan has one batch axis: the inner elements if there are any, and otherwise the outer.
    # An even step keeps real signals aligned.
    step = 1 if inner > 1 else MAX_BATCHED // math.prod(lengths) // 2 * 2 or 2
    sides = [
        Signals(x.type, x.shape[run], inner, 1 if inner > 1 else math.prod(x.shape[run]))
        for x in (source, target)
    ]

    def execute(start: int, done: list[Any]) -> None:
        problem = Problem(lengths, min(step, outer - start) * inner, *sides)
        read, written = (x.pointer + x.nbytes // outer * start for x in (source, target))
        plan = plan_for(launcher.context, launcher.pool, problem)
        if (capture := launcher.capture) and id(capture) not in plan.graphs:
            plan.graphs.add(id(capture))
            when_freed(capture, plan.graphs.discard, id(capture))
        plan.execute(read, written, inverse, launcher.context.stream, done)

    for start in range(0, outer, step):
        yield functools.partial(execute, start)


def _make_hermitian(
    launcher: Launcher, x: Dense, lengths: Ints, outer: int, inner: int
) -> Prepared:
    """NumPy ignores what no real signal could have given, where cuFFT's result is undefined."""
    height, width, length = (1, 1, *lengths)[-3:]
    count = outer * height * width * (2 - length % 2) * inner
    blocks = -(-count // HERMITIAN.threads)
    words = [x.pointer, count, height, width, length, inner]
    return HERMITIAN.bound(launcher, (x.type,), blocks, words)
