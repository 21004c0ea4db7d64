"""The saved times of the whole programs, and the manual's table and chart that are made of them."""

import json
import re
import statistics
from pathlib import Path
from typing import TypedDict

from benchmarks.loops.chart import Panel, bar_chart

ROOT = Path(__file__).parents[2]
FILE = Path(__file__).with_name("results.json")
PAGE = ROOT / "docs" / "measurements" / "programs.md"
CHART = PAGE.with_suffix(".svg")
GENERATED = re.compile(r"(?<=writes this table\. -->\n).*?(?=<!-- End)", re.DOTALL)

RUNS = {"small": "Small", "large": "Large", "first": "First run"}
NAMES = {"ndarray": "ndarray", "numpy": "NumPy", "cupy": "CuPy"}

Times = dict[str, dict[str, float]]  # by program, then by library


class Run(TypedDict):
    card: str
    milliseconds: Times


Results = dict[str, Run]  # by the keys of RUNS


def load() -> Results:
    return json.loads(FILE.read_text())


def save(measured: Results) -> None:
    """Replace these runs in the file, keep the others, and make the table and the chart again."""
    FILE.write_text(json.dumps(load() | measured, indent=2) + "\n")
    draw()


def draw() -> None:
    results = load()
    CHART.write_text(chart(results))
    PAGE.write_text(GENERATED.sub(lambda _: table(results), PAGE.read_text()))


def speedups(run: Run, peer: str) -> dict[str, float]:
    """By program, the peer's time over ndarray's."""
    return {name: times[peer] / times["ndarray"] for name, times in run["milliseconds"].items()}


def chart(results: Results) -> str:
    panels = [
        Panel(RUNS[run], f"over {NAMES[library]}", speedups(results[run], library))
        for run, library in _columns(results)
        if library != "ndarray"
    ]
    title = f"How many times as fast ndarray runs whole programs ({_cards(results)})"
    return bar_chart(title, _programs(results), panels)


def table(results: Results) -> str:
    columns = _columns(results)
    heads = [f"{RUNS[run]}: ndarray" if each == "ndarray" else NAMES[each] for run, each in columns]
    rows = [["Program", *heads], ["---", *["--:"] * len(columns)]]
    for name in _programs(results):
        times = [results[run]["milliseconds"].get(name, {}).get(each) for run, each in columns]
        rows.append([name, *map(_figure, times)])
    means = [
        f"{statistics.geometric_mean(speedups(results[run], library).values()):.1f}"
        if library != "ndarray"
        else ""
        for run, library in columns
    ]
    rows.append(["Time over ndarray's, geometric mean", *means])
    lines = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    return f"\nMilliseconds, on an {_cards(results)}:\n\n{lines}\n"


def _columns(results: Results) -> list[tuple[str, str]]:
    """Each run, with each library that it timed."""
    return [
        (run, library)
        for run in RUNS
        for library in NAMES
        if all(library in times for times in results[run]["milliseconds"].values())
    ]


def _programs(results: Results) -> list[str]:
    return list(dict.fromkeys(name for run in RUNS for name in results[run]["milliseconds"]))


def _cards(results: Results) -> str:
    if len(cards := {run["card"] for run in results.values()}) == 1:
        return cards.pop()
    return ", ".join(f"{results[run]['card']} for {RUNS[run].lower()}" for run in RUNS)


def _figure(milliseconds: float | None) -> str:
    if milliseconds is None:
        return ""
    return f"{milliseconds:,.0f}" if milliseconds >= 100 else f"{milliseconds:.1f}"
