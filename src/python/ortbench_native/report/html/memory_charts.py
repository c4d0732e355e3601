"""Charts of memory against runs."""

from collections.abc import Iterator, Sequence

from ...core.text import size
from ...results.records import Memory, Result
from ..sections.memory import cause_text, growth_text, has_growth
from . import plotting as p
from .plotting import Chart, Json, Panel

_MOST_CASES = 50


def panels(results: Sequence[Result], names: Sequence[str]) -> Iterator[Panel]:
    named = zip(names, results, strict=True)
    shown = [(name, r.memory) for name, r in named if r.memory and has_growth(r)][:_MOST_CASES]
    if shown:
        note = growth_text(shown[0][1]) if len(shown) == 1 else "Each point is after one run."
        chart = Chart("Memory against runs", note, [_figure(memory) for _, memory in shown])
        yield Panel([chart], [name for name, _ in shown], "Case")


def _figure(memory: Memory) -> Json:
    points = (
        (each.run, each.bytes / 1e6, f"run {each.run:,}: {size(each.bytes)}\n{cause_text(each)}")
        for each in memory.growth
    )
    line = p.dots(points, mode="lines+markers", **p.style(0))
    line["marker"]["size"] = 5
    if not memory.leak_bytes_per_run:
        line["line"]["shape"] = "hv"
    return p.figure_of([line], p.axis("run"), p.axis("resident memory (MB)", rangemode="tozero"))
