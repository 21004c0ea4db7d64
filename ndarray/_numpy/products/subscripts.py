"""Parses einsum's subscripts, so that every axis has a label of one character."""

from __future__ import annotations

import functools
import operator
import re
import string
from collections.abc import Sequence
from typing import Any, NamedTuple

from ndarray._base.layout import Ints
from ndarray.errors import ArgumentError, DTypeError, ShapeError

LETTERS = string.ascii_uppercase + string.ascii_lowercase
FIRST_BROADCAST = ord("\N{GREEK SMALL LETTER ALPHA}")  # labels the last axis of an ellipsis
_TERM = re.compile(r"([a-zA-Z ]*)(\.\.\.)?([a-zA-Z ]*)")


class Equation(NamedTuple):
    """The labels of each operand and of the result, and each label's length after broadcasting."""

    inputs: tuple[str, ...]
    output: str
    lengths: dict[str, int]


def split_arguments(arguments: Sequence[Any]) -> tuple[str, Sequence[Any]]:
    """The subscripts and the operands, from either of einsum's two forms."""
    if len(arguments) < 2:
        raise ArgumentError("einsum needs subscripts and at least one operand")
    first = arguments[0]
    if isinstance(first, str | bytes):
        return first if isinstance(first, str) else first.decode(), arguments[1:]
    paired = len(arguments) // 2 * 2
    subscripts = ",".join(map(_spelled, arguments[1::2]))
    if paired < len(arguments):
        subscripts += f"->{_spelled(arguments[-1])}"
    return subscripts, arguments[:paired:2]


def _spelled(sublist: Any) -> str:
    try:
        labels = [each if each is ... else operator.index(each) for each in sublist]
    except TypeError:
        raise DTypeError(
            f"subscripts must be a list of integers and ..., not {sublist!r}"
        ) from None
    if not all(each is ... or 0 <= each < len(LETTERS) for each in labels):
        raise ArgumentError(f"subscripts must be in range({len(LETTERS)}), not {sublist!r}")
    return "".join("..." if each is ... else LETTERS[each] for each in labels)


def _parts(term: str, subscripts: str) -> tuple[str, str, str]:
    """The labels before the ellipsis, the ellipsis if there is one, and the labels after it."""
    match = _TERM.fullmatch(term)
    if not match:
        raise ArgumentError(f"{term!r} in {subscripts!r} must be letters with at most one '...'")
    before, dots, after = (part.replace(" ", "") for part in match.groups(""))
    return before, dots, after


def _broadcast_labels(count: int) -> str:
    return "".join(chr(FIRST_BROADCAST + n) for n in reversed(range(count)))


@functools.lru_cache(1 << 10)
def parse(subscripts: str, shapes: tuple[Ints, ...], may_sum_ellipsis: bool) -> Equation:
    """What `subscripts` mean for operands of these shapes."""
    given, arrow, wanted = subscripts.partition("->")
    terms = given.split(",")
    if len(terms) != len(shapes):
        raise ArgumentError(f"{subscripts!r} is for {len(terms)} operands, not {len(shapes)}")
    inputs, widest = [], 0
    for term, shape in zip(terms, shapes, strict=True):
        before, dots, after = _parts(term, subscripts)
        extra = len(shape) - len(before + after)
        if extra < 0 or (extra and not dots):
            raise ShapeError(f"the subscripts {term!r} do not fit an operand of shape {shape}")
        inputs.append(before + _broadcast_labels(extra) + after)
        widest = max(widest, extra)
    lengths = _lengths(inputs, shapes)
    if not arrow:
        wanted = "..." + "".join(label for label in LETTERS if given.count(label) == 1)
    before, dots, after = _parts(wanted, subscripts)
    if widest and not dots and not may_sum_ellipsis:
        raise ShapeError(f"the output of {subscripts!r} needs a '...' for the broadcast axes")
    output = before + _broadcast_labels(widest if dots else 0) + after
    if len(set(output)) < len(output) or not lengths.keys() >= set(output):
        raise ArgumentError(
            f"the output labels of {subscripts!r} must differ, and each appear in an operand"
        )
    return Equation(tuple(inputs), output, lengths)


def _lengths(inputs: Sequence[str], shapes: Sequence[Ints]) -> dict[str, int]:
    lengths: dict[str, int] = {}
    for labels, shape in zip(inputs, shapes, strict=True):
        for label, length in zip(labels, shape, strict=True):
            known = lengths.get(label, 1)
            if length != shape[labels.index(label)]:
                raise ShapeError(f"the axes labelled {label!r} in shape {shape} differ in length")
            if length != known and 1 not in (length, known):
                raise ShapeError(
                    f"the axes labelled {label if label in LETTERS else '...'!r} have lengths "
                    f"{known} and {length}, which do not broadcast; the shapes are {shapes}"
                )
            lengths[label] = length if known == 1 else known
    return lengths
