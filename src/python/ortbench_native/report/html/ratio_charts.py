"""The ratio and interval of each comparison."""

from collections.abc import Iterator, Sequence

from ...core.metrics import is_higher_better
from ...results.records import Comparison, Report
from ..sections.compare import pair_names
from ..sections.verdicts import (
    change_with_interval,
    metric_words,
    verdict_word,
    verdict_words,
)
from . import plotting as p
from .plotting import Chart, Json, Panel

_VERDICTS = {
    "faster": (p.colour(0), "triangle-left"),
    "slower": (p.colour(1), "triangle-right"),
    "same": ("@text", "circle"),
    "inconclusive": ("@muted", "circle-open"),
}


def panels(report: Report) -> Iterator[Panel]:
    if rows := list(zip(pair_names(report), report.comparisons, strict=True)):
        metrics = {metric_words(each) for each in report.comparisons}
        if len(metrics) > 1:  # a generation has a ratio for each phase
            rows = [(f"{name}: {metric_words(each)}", each) for name, each in rows]
        metric = metrics.pop() if len(metrics) == 1 else "time"
        titles, groups = zip(*p.pages(rows, 20), strict=True)
        side = "Right" if is_higher_better(rows[0][1].metric) else "Left"
        better = verdict_words(rows[0][1].metric)[0]
        note = f"Lines are 95% intervals. {side} of 1 is {better}, and the band is the --margin."
        figures = [_intervals(group, metric) for group in groups]
        yield Panel([Chart("Comparisons", note, figures)], titles, "Pairs")


def _intervals(rows: Sequence[tuple[str, Comparison]], metric: str) -> Json:
    traces = []
    for verdict, (colour, symbol) in _VERDICTS.items():
        points, above, below, word = [], [], [], verdict
        for row, (name, each) in enumerate(rows):
            if each.verdict == verdict:
                word = verdict_word(each)
                low, high = each.interval or (each.ratio, each.ratio)
                text = f"{name}\n{change_with_interval(each)}"
                points.append((each.ratio, row, text))
                above.append(high - each.ratio)
                below.append(each.ratio - low)
        if points:
            marker = {"color": colour, "symbol": symbol, "size": 11}
            errors = {"array": above, "arrayminus": below, "color": colour}
            traces.append(p.dots(points, name=word, marker=marker, error_x=errors))
    margin = rows[0][1].margin
    band = {"type": "rect", "x0": 1 - margin, "x1": 1 + margin, "yref": "paper", "y0": 0, "y1": 1}
    band |= {"fillcolor": "@grid", "line": {"width": 0}, "layer": "below"}
    x = p.axis(f"{metric}, over the baseline's (×)", [1, *(each.ratio for _, each in rows)])
    labels, shapes = [name for name, _ in rows], [band, p.rule(1)]
    return p.rows_figure(traces, labels, x | {"rangemode": "normal"}, shapes, showlegend=True)
