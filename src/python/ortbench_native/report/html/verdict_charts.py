"""Comparisons, the tuning trade-off, and what Python costs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ... import engines
from ...core.text import duration, figure
from ...records import Comparison, Report, Result
from ..labels import case_names, varying
from ..sections.comparison import interval_text, pair_names
from ..sections.tuning import latest_by_setting, tail_of
from . import plotting as p
from .plotting import Chart, Json, Panel

_VERDICTS = {
    "faster": (p.colour(0), "triangle-left"),
    "slower": (p.colour(1), "triangle-right"),
    "same": ("@text", "circle"),
    "inconclusive": ("@muted", "circle-open"),
}


def comparisons(report: Report) -> Iterator[Panel]:
    if rows := list(zip(pair_names(report), report.comparisons, strict=True)):
        titles, groups = zip(*p.pages(rows, 20), strict=True)
        note = "Lines are 95% intervals. Left of 1 is faster, and the band is the --margin."
        yield Panel([Chart("Comparisons", note, list(map(_intervals, groups)))], titles, "Pairs")


def _intervals(rows: Sequence[tuple[str, Comparison]]) -> Json:
    traces = []
    for verdict, (colour, symbol) in _VERDICTS.items():
        own = [
            (row, name, each) for row, (name, each) in enumerate(rows) if each.verdict == verdict
        ]
        ends = [each.interval or (each.ratio, each.ratio) for *_, each in own]
        ratios = [each.ratio for *_, each in own]
        errors = {
            "array": [high - ratio for ratio, (_, high) in zip(ratios, ends, strict=True)],
            "arrayminus": [ratio - low for ratio, (low, _) in zip(ratios, ends, strict=True)],
        }
        texts = (f"{name}\n{each.ratio:.3f}× ({interval_text(each)})" for _, name, each in own)
        trace = {"x": ratios, "y": [row for row, *_ in own], "name": verdict, "mode": "markers"}
        trace |= {"marker": {"color": colour, "symbol": symbol, "size": 11}, **p.hovering(texts)}
        traces += [trace | {"error_x": errors | {"color": colour}}] * bool(own)
    margin = rows[0][1].margin
    band = {"type": "rect", "x0": 1 - margin, "x1": 1 + margin, "yref": "paper", "y0": 0, "y1": 1}
    band |= {"fillcolor": "@grid", "line": {"width": 0}, "layer": "below"}
    metric = "time an item" if rows[0][1].metric == "time_per_item" else "time"
    x = p.axis(f"{metric}, over the baseline's (×)", [1, *(each.ratio for _, each in rows)])
    labels, shapes = [name for name, _ in rows], [band, p.rule(1)]
    figure = p.rows_figure(
        traces, labels, x | {"rangemode": "normal"}, shapes=shapes, showlegend=True
    )
    figure["layout"]["height"] += 30 * (len(traces) == 1)
    return figure


def tuning(report: Report) -> Iterator[Panel]:
    outcome, tried = report.tuning, latest_by_setting(report)
    if not tried:
        return
    by_throughput = outcome is not None and outcome.objective == "throughput"
    percentile = tail_of(report) if by_throughput or (outcome and outcome.bound) else "p50"
    if outcome and outcome.bound:
        percentile = outcome.bound.percentile
    unit = p.unit_for(max(getattr(each.latency_ns, percentile) for each in tried.values()))
    roles: dict[str, list[tuple[str, Result]]] = {"tried": [], "defaults": [], "chosen": []}
    for name, result in tried.items():
        is_chosen = outcome is not None and outcome.meets_bound and result.id == outcome.winner
        role = "chosen" if is_chosen else "defaults" if name == "defaults" else "tried"
        roles[role].append((name, result))
    traces: list[Json] = []
    for (role, rows), (colour, symbol, size) in zip(
        roles.items(),
        (("@muted", "circle-open", 8), (p.colour(1), "square", 11), (p.colour(0), "star", 16)),
        strict=True,
    ):
        times = [getattr(each.latency_ns, percentile) for _, each in rows]
        costs = [1e9 * (each.cpu_cores or 0) / (each.items_per_s or 1) for _, each in rows]
        texts = (
            f"{name}\n{percentile} {duration(ns)}, {figure(each.items_per_s or 0)} items/s"
            for (name, each), ns in zip(rows, times, strict=True)
        )
        y = [each.items_per_s for _, each in rows] if by_throughput else list(map(unit.of, costs))
        name = f"{role}: {rows[0][0]}" if role == "chosen" and rows else role
        trace = {"x": list(map(unit.of, times)), "y": y, "name": p.short(name), "mode": "markers"}
        marker = {"color": colour, "symbol": symbol, "size": size}
        traces += [trace | {"marker": marker, **p.hovering(texts)}] * bool(rows)
    title = "throughput (items/s)" if by_throughput else f"CPU time an item ({unit.name})"
    bound = [unit.of(outcome.bound.ns)] if outcome and outcome.bound else []
    xs, ys = ([value for trace in traces for value in trace[key]] for key in "xy")
    x = p.axis(f"{percentile} latency ({unit.name})", [*xs, *bound])
    note = f"{'Up' if by_throughput else 'Down'} and to the left is better. "
    note += "The dashed line is the bound. " * bool(bound) + "Points come from different races."
    figure_ = p.figure_of(
        traces, x, p.axis(title, ys), shapes=list(map(p.rule, bound)), showlegend=True
    )
    yield Panel([Chart("The tuning trade-off", note, [figure_])])


def overhead(report: Report) -> Iterator[Panel]:
    """From the paired ratios, as in the table."""
    ratios = {each.candidate: each for each in report.comparisons}
    by_id = {result.id: result for result in report.results}
    baselines = {each.baseline for each in report.comparisons}
    rest = [name for name in varying(report.results) if name != "engine"]
    rungs = []
    for name, result in zip(case_names(report.results, rest), report.results, strict=True):
        each = ratios.get(result.id)
        native = by_id[each.baseline].latency_ns if each else result.latency_ns
        if native and (each or result.id in baselines):
            label = engines.find(result.engine).title + f", {name}" * bool(rest)
            rungs.append((label, native.p50, (each.ratio - 1) * native.p50 if each else 0))
    if not rungs:
        return
    unit = p.unit_for(max(base + extra for _, base, extra in rungs))
    texts = [f"{label}\n{duration(base + extra)} a call" for label, base, extra in rungs]
    traces = [
        p.bars(
            [unit.of(base + min(extra, 0)) for _, base, extra in rungs],
            texts,
            p.colour(0),
            name="the C++ loop's time",
        ),
        p.bars([unit.of(max(extra, 0)) for *_, extra in rungs], texts, p.colour(1), name="extra"),
    ]
    traces[1]["marker"]["pattern"] = {"shape": "/", "fillmode": "overlay", "fgcolor": "@page"}
    labels = [f"{label}: {duration(base + extra)}" for label, base, extra in rungs]
    ladder = p.rows_figure(traces, labels, p.axis(f"time of a call ({unit.name})"), barmode="stack")
    note = "Each is the C++ loop's median, times its paired ratio."
    yield Panel([Chart("The Python overhead ladder", note, [ladder])])
