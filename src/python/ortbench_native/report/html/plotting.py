"""Helpers for the charts. A figure is Plotly's JSON, in which `@name` is a theme colour."""

import html
import math
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

Json = dict[str, Any]
Point = tuple[float, float, str]  # x, y, and the text to show on hovering
Item = TypeVar("Item")

COLOURS = 7
_SYMBOLS = ("circle", "square", "diamond", "triangle-up", "x", "triangle-down", "star")
_DASHES = ("solid", "dash", "dot", "dashdot", "longdash", "longdashdot", "solid")
_LABEL_CHARACTERS = 48  # the width that fits on a phone's screen
_ROW_PIXELS, _CHARACTER_PIXELS, _NARROWEST_AXIS_PIXELS = 40, 8, 200


class Chart(NamedTuple):
    title: str
    note: str
    figures: Sequence[Json]  # one for each of the panel's choices


class Panel(NamedTuple):
    """Charts that share one drop-down list, which is shown only if there are several choices."""

    charts: Sequence[Chart]
    choices: Sequence[str] = ()
    chooser: str = "Show"
    first: int = 0  # the index of the choice that is selected at first


class Unit(NamedTuple):
    name: str
    ns: float

    def of(self, nanoseconds: float) -> float:
        return float(f"{nanoseconds / self.ns:.5g}")


def unit_for(nanoseconds: float) -> Unit:
    units = (Unit("s", 1e9), Unit("ms", 1e6), Unit("µs", 1e3))
    return next((unit for unit in units if nanoseconds >= unit.ns), Unit("ns", 1))


def plain(text: str) -> str:
    """Escapes text for Plotly, which interprets HTML tags and would turn <a> into a link."""
    return html.escape(text, quote=False)


def label(text: str) -> str:
    """Escapes and wraps a label. It is never truncated, since labels may differ only at the end."""
    return "<br>".join(map(plain, _lines_of(text)))


def _lines_of(text: str) -> list[str]:
    return textwrap.wrap(text, _LABEL_CHARACTERS, break_on_hyphens=False) or [""]


def colour(index: int) -> str:
    return f"@series{index % COLOURS}"


def style(index: int) -> Json:
    """Returns a series' style. Symbols and dashes vary too, for colour-blind readers."""
    return {
        "marker": {"color": colour(index), "symbol": _SYMBOLS[index % COLOURS], "size": 8},
        "line": {"color": colour(index), "dash": _DASHES[index % COLOURS], "width": 2},
    }


def hovering(texts: Iterable[str]) -> Json:
    return {"hovertext": [plain(text).replace("\n", "<br>") for text in texts], "hoverinfo": "text"}


def axis(title: str, values: Iterable[float] = (), **more: object) -> Json:
    """Returns an axis that starts at zero, or a logarithmic one if the values span over 30×."""
    positive = [value for value in values if value > 0]
    if positive and max(positive) > 30 * min(positive):
        return log_axis(title, positive) | more
    start = {"rangemode": "tozero"} if positive else {}
    return {"title": {"text": plain(title)}, **start, **more}


def log_axis(title: str, values: Sequence[float]) -> Json:
    low, high = (math.log10(each(values)) for each in (min, max))
    decades = range(math.floor(low) - 1, math.ceil(high) + 1)
    ticks = [float(f"{step}e{power}") for power in decades for step in (1, 2, 5)]
    if high - low > 2:
        ticks = ticks[::3]
    axis = {"title": {"text": plain(f"{title}, log scale")}, "type": "log"}
    return axis | spaced_ticks(ticks, min(values), max(values), is_log=True)


def spaced_ticks(values: Iterable[float], low: float, high: float, is_log: bool) -> Json:
    """Returns ticks at those values whose labels keep apart, even on a phone's axis."""
    place = math.log10 if is_log else float
    pixels_per_unit = _NARROWEST_AXIS_PIXELS / (place(high) - place(low) or 1)
    ticks: dict[float, str] = {}
    free_from = -math.inf
    for value in values:
        text = f"{value:,.12f}".rstrip("0").rstrip(".")
        centre, half_width = place(value) * pixels_per_unit, _CHARACTER_PIXELS * (len(text) + 1) / 2
        if centre - half_width >= free_from:
            ticks[value], free_from = text, centre + half_width
    return {"tickvals": list(ticks), "ticktext": list(ticks.values())}


def figure_of(traces: Sequence[Json], x: Json, y: Json, **layout: object) -> Json:
    return {"data": list(traces), "layout": {"xaxis": x, "yaxis": y, "height": 320, **layout}}


def rows_figure(
    traces: Sequence[Json],
    labels: Sequence[str],
    x: Json,
    shapes: Sequence[Json] = (),
    **layout: object,
) -> Json:
    """Returns a figure with one labelled row per item, with row n at y = n.

    Each label is placed above its row rather than beside it, so that both fit on a phone.
    """
    lines = max((len(_lines_of(text)) for text in labels), default=1)
    notes = [
        {"text": label(text), "x": 0, "xref": "paper", "xanchor": "left", "y": row - 0.44}
        | {"showarrow": False, "borderpad": 2, "align": "left"}
        for row, text in enumerate(labels)
    ]
    y = {"visible": False, "range": [len(labels) - 0.6, -0.8], "fixedrange": True}
    has_legend = layout.get("showlegend", len(traces) > 1)
    height = (100 if has_legend else 70) + (_ROW_PIXELS + 28 * (lines - 1)) * len(labels)
    stripe = {"type": "rect", "xref": "paper", "x0": 0, "x1": 1, "layer": "below"}
    stripe |= {"fillcolor": "@stripe", "line": {"width": 0}}
    stripes = [stripe | {"y0": row - 0.72, "y1": row + 0.28} for row in range(0, len(labels), 2)]
    return figure_of(
        traces, x, y, annotations=notes, shapes=[*stripes, *shapes], height=height, **layout
    )


def bars(values: Sequence[float], texts: Iterable[str], fill: object, **more: object) -> Json:
    rows = {"type": "bar", "orientation": "h", "x": list(values), "y": list(range(len(values)))}
    return rows | {"width": 0.36, "marker": {"color": fill}, **hovering(texts), **more}


def dots(points: Iterable[Point], **more: object) -> Json:
    x, y, texts = zip(*points, strict=True)
    return {"x": x, "y": y, "mode": "markers", **hovering(texts), **more}


def along(traces: Iterable[Json], key: str) -> list[float]:
    return [value for trace in traces for value in trace[key]]


def rule(at: float) -> Json:
    """A vertical line across the chart."""
    ends = {"x0": at, "x1": at, "y0": 0, "y1": 1}
    line = {"color": "@muted", "width": 1, "dash": "dash"}
    return {"type": "line", "yref": "paper", "line": line, "layer": "below", **ends}


def pages(items: Sequence[Item], size: int) -> Iterator[tuple[str, Sequence[Item]]]:
    for start in range(0, len(items), size):
        page = items[start : start + size]
        yield f"{start + 1:,} to {start + len(page):,} of {len(items):,}", page
