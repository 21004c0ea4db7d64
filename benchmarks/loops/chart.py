"""Draws ratios of speed as bars on a logarithmic scale, in SVG.

The same figures give the same text, so a test can tell that a checked-in chart is current. There is
no background, and the colours are midway between white and black, so it reads on either.
"""

import math
import statistics
from collections.abc import Iterator
from html import escape
from typing import NamedTuple

GREY, BLUE, ORANGE = "#747c87", "#2f81e0", "#d1600f"
WIDTH, NAMES_WIDTH, LABEL_WIDTH, GAP = 820, 112, 38, 22
TOP, ROW, BAR = 98, 20, 13
MEAN = "geometric mean"


class Panel(NamedTuple):
    title: str
    subtitle: str
    ratios: dict[str, float]  # by row; above 1, ndarray is ahead


def bar_chart(title: str, rows: list[str], panels: list[Panel]) -> str:
    """Panels side by side on one scale. Bars start at a ratio of 1, and the last is the mean."""
    heights = {name: TOP + number * ROW for number, name in enumerate(rows)}
    heights[MEAN] = TOP + len(rows) * ROW + 8
    bottom = heights[MEAN] + ROW
    parts = [
        f"<title>{escape(title)}</title>",
        _text(0, 16, title, 'font-size="15" font-weight="bold"'),
        _text(0, 36, "ndarray is ahead", f'fill="{BLUE}" font-weight="bold"'),
        _text(126, 36, "the peer is ahead", f'fill="{ORANGE}" font-weight="bold"'),
        _text(256, 36, "Bars start at equal speed, on a logarithmic scale."),
        _line(0, heights[MEAN] - ROW + 2, WIDTH, heights[MEAN] - ROW + 2),
        *(_text(0, y, name) for name, y in heights.items()),
    ]
    # In decades: how far each panel's bars reach to the left and to the right. Its title needs one.
    logarithms = [[math.log10(ratio) for ratio in panel.ratios.values()] for panel in panels]
    reaches = [(-min(0, *each), max(1, *each)) for each in logarithms]
    room = WIDTH - NAMES_WIDTH - len(panels) * (LABEL_WIDTH + GAP) + GAP
    decade, x = room / sum(map(sum, reaches)), float(NAMES_WIDTH)
    for panel, (left, right) in zip(panels, reaches, strict=True):
        origin = x + left * decade
        parts.append(_text(origin, TOP - 35, panel.title, 'font-weight="bold"'))
        parts.append(_text(origin, TOP - 20, panel.subtitle))
        parts.append(_line(origin, TOP - 13, origin, bottom - 14))
        parts.extend(_bars(panel.ratios, heights, origin, decade))
        x = origin + right * decade + LABEL_WIDTH + GAP
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom}" width="{WIDTH}" '
        f'role="img" font-family="Helvetica, Arial, sans-serif" font-size="13" fill="{GREY}">'
    )
    return "\n".join([opening, *parts, "</svg>\n"])


def _bars(
    ratios: dict[str, float], heights: dict[str, int], origin: float, decade: float
) -> Iterator[str]:
    for name, ratio in (ratios | {MEAN: statistics.geometric_mean(ratios.values())}).items():
        length, y = math.log10(ratio) * decade, heights[name]
        colour = f'fill="{BLUE if ratio >= 1 else ORANGE}"'
        yield (
            f'<rect x="{origin + min(length, 0):.0f}" y="{y - BAR + 2}" '
            f'width="{abs(length):.0f}" height="{BAR}" {colour}/>'
        )
        label = f"{ratio:.{2 if ratio < 1 else 1 if ratio < 10 else 0}f}"
        style = 'font-weight="bold"' if name == MEAN else ""
        yield _text(origin + max(length, 0) + 5, y, label, style)


def _text(x: float, y: int, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y}"{style and " " + style}>{escape(words)}</text>'


def _line(x1: float, y1: int, x2: float, y2: int) -> str:
    return f'<path d="M{x1:.0f} {y1}L{x2:.0f} {y2}" stroke="{GREY}" stroke-opacity="0.6"/>'
