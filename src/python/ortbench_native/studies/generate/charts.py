"""The charts of token generation."""

from collections.abc import Sequence

from ...core.text import duration
from ...report.figures import latency_of
from ...report.html import plotting as p
from ...report.html.plotting import Json
from ...results.records import Result


def phase_bars(cases: Sequence[tuple[str, Result]]) -> Json:
    unit, traces = p.unit_for(max(latency_of(result).mean for _, result in cases)), []
    firsts = [result.metrics["ttft_ns"].value for _, result in cases]
    rests = [max(latency_of(r).mean - ns, 0) for (_, r), ns in zip(cases, firsts, strict=True)]
    for index, (title, times) in enumerate((("first token", firsts), ("later tokens", rests))):
        texts = (
            f"{name}\n{title}: {duration(ns)}" for (name, _), ns in zip(cases, times, strict=True)
        )
        traces.append(p.bars(list(map(unit.of, times)), texts, p.colour(index), name=title))
    traces[1]["marker"]["pattern"] = {"shape": "/", "fillmode": "overlay", "fgcolor": "@page"}
    labels = [name for name, _ in cases]
    return p.rows_figure(traces, labels, p.axis(f"time ({unit.name})"), barmode="stack")


def step_curves(cases: Sequence[tuple[str, Result]]) -> Json:
    curves = [(name, r.generation.step_curve) for name, r in cases if r.generation]
    curves = [(name, curve) for name, curve in curves if curve]
    unit = p.unit_for(max((ns for _, curve in curves for _, ns in curve), default=1))
    traces = [
        p.dots(
            ((n, unit.of(ns), f"{name}\n{duration(ns)} at {n:,} tokens") for n, ns in curve),
            name=p.label(name),
            **p.style(index),
        )
        | {"mode": "lines+markers"}
        for index, (name, curve) in enumerate(curves)
    ]
    y = p.axis(f"time of a step ({unit.name})", p.along(traces, "y"))
    return p.figure_of(traces, p.axis("tokens in the cache"), y)
