"""Finds the user's line behind a call, for warnings, errors and reports."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Iterable
from itertools import groupby
from pathlib import Path
from types import CodeType, FrameType

PACKAGE = f"{Path(__file__).parents[1]}{os.sep}"

# A frame's code and the offset of its current bytecode: unlike a line, they cost nothing to read.
Origin = tuple[CodeType, int]


def caller() -> tuple[FrameType, int]:
    """The nearest frame outside this package, and its `stacklevel` for the asking function."""
    frame, level = sys._getframe(1), 1
    while frame.f_back and frame.f_code.co_filename.startswith(PACKAGE):
        frame, level = frame.f_back, level + 1
    return frame, level


def callers_origin(depth: int = 1) -> Origin:
    """Where the user's code is. The search starts `depth` frames up."""
    frame = sys._getframe(depth)
    while (code := frame.f_code).co_filename.startswith(PACKAGE) and frame.f_back:
        frame = frame.f_back
    return code, frame.f_lasti


@functools.lru_cache(1 << 12)
def _line_number(code: CodeType, offset: int) -> int:
    return next((line for _, end, line in code.co_lines() if end > offset and line), 0)


def file_and_line(origin: Origin) -> tuple[str, int]:
    return origin[0].co_filename, _line_number(*origin)


def callers_line() -> str:
    frame, _ = caller()
    return f"{frame.f_code.co_filename}, line {frame.f_lineno}"


def listed(places: Iterable[tuple[str, int]]) -> str:
    """Files and lines, as in "grid.py:12 solve.py:4,9"."""
    files = groupby(sorted(set(places)), lambda place: place[0])
    return " ".join(f"{name}:{','.join(str(line) for _, line in own)}" for name, own in files)
