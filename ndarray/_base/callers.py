"""Finds the user's line behind a call, for warnings, errors and reports."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Iterable
from itertools import groupby
from types import CodeType, FrameType

from ndarray import _compiled
from ndarray._base import intrinsics

PACKAGE = f"{_compiled.PACKAGE}{os.sep}"
_OWN_FRAMES = 0 if _compiled.IS_COMPILED else 1  # a compiled function has no frame

# A frame's code and the offset of its current bytecode: unlike a line, they cost nothing to read.
Origin = tuple[CodeType, int]
NOWHERE = compile("", "<unknown>", "exec"), 0
_last_outside: object = None


def caller() -> tuple[FrameType, int]:
    """The nearest frame outside this package, and its `stacklevel` for the asking function."""
    frame, level = sys._getframe(_OWN_FRAMES), 1
    while frame.f_back and frame.f_code.co_filename.startswith(PACKAGE):
        frame, level = frame.f_back, level + 1
    return frame, level


def asking_routine(helpers: tuple[str, ...]) -> str | None:
    """The package's function that led here through these files, or None if the user's code did."""
    frame: FrameType | None = sys._getframe(_OWN_FRAMES)
    while frame is not None and (path := frame.f_code.co_filename).startswith(PACKAGE):
        if os.path.basename(path) not in helpers:
            return frame.f_code.co_name.lstrip("_")
        frame = frame.f_back
    return None


def callers_frame() -> FrameType | None:
    """That of the user's code. There is none if C code called us, as `atexit` does."""
    global _last_outside
    frame = intrinsics.frame()
    while frame is not None and (code := intrinsics.code_of(frame)) is not _last_outside:
        if not (code.co_filename.startswith(PACKAGE) and frame.f_back):
            _last_outside = code
            break
        frame = frame.f_back
    return frame


def callers_origin() -> Origin:
    """Where the user's code is."""
    frame = callers_frame()
    if frame is None:
        return NOWHERE
    return intrinsics.code_of(frame), intrinsics.bytecode_offset(frame)


@functools.lru_cache(1 << 12)
def _line_number(code: CodeType, offset: int) -> int:
    return next((line for _, end, line in code.co_lines() if end > offset and line), 0)


def file_and_line(origin: Origin) -> tuple[str, int]:
    return origin[0].co_filename, _line_number(*origin)


def described(origin: Origin) -> str:
    return "{}, line {}".format(*file_and_line(origin))


def callers_line() -> str:
    return described(callers_origin())


def listed(places: Iterable[tuple[str, int]]) -> str:
    """Files and lines, as in "grid.py:12 solve.py:4,9"."""
    files = groupby(sorted(set(places)), lambda place: place[0])
    return " ".join(f"{name}:{','.join(str(line) for _, line in own)}" for name, own in files)
