"""A chart of one metric over a series of releases, commits or result files."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ..figures import amount
from . import plotting as p
from .plotting import Json

_MAX_TICKS = 30


class SeriesPoint(NamedTuple):
    name: str
    value: float
    change: str = ""  # since the previous point


def series_figure(points: Sequence[SeriesPoint], title: str, unit: str) -> Json:
    scale = p.Unit("MB", 1e6) if unit == "bytes" else p.Unit(unit, 1)
    if unit == "ns":
        scale = p.unit_for(max(each.value for each in points))
    dots = (
        (index, scale.of(each.value), f"{each.name}\n{amount(each.value, unit)}")
        for index, each in enumerate(points)
    )
    line = p.dots(dots, mode="lines+markers", **p.style(0))
    ticks = range(0, len(points), math.ceil(len(points) / _MAX_TICKS))
    x = p.axis("", tickvals=list(ticks), ticktext=[p.label(points[n].name) for n in ticks])
    y = p.axis(f"{title} ({scale.name or 'ratio'})", line["y"])
    label = {"textposition": "end", "textangle": 0, "yanchor": "bottom"}
    marks = [
        p.rule(index - 0.5) | {"label": label | {"text": each.change}}
        for index, each in enumerate(points)
        if each.change
    ]
    return p.figure_of([line], x, y, shapes=marks, height=360)
