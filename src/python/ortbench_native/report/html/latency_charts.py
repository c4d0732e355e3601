"""Charts of each case's latency distribution and timeline, and of all cases side by side."""

import math
from collections.abc import Iterator, Sequence

from ...core.text import duration
from ...results.records import Process, Result
from ...stats.distribution import bin_width
from ..figures import FEWEST_RUNS_FOR_A_HISTOGRAM, is_measured, latency_of
from . import plotting as p
from .plotting import Chart, Json, Panel, Unit

_MAX_CASES = 1500  # more would make the page too large to share
_MAX_POINTS = 120_000
_MAX_OVERLAID_CASES = 4
_BINS = 40


def _measured(results: Sequence[Result], names: Sequence[str]) -> list[tuple[str, Result]]:
    return [(name, each) for name, each in zip(names, results, strict=True) if is_measured(each)]


def panels(results: Sequence[Result], names: Sequence[str], opened: str = "") -> Iterator[Panel]:
    """Yields the distribution and timeline charts. `opened` is the id of the case shown first."""
    cases = _measured(results, names)[:_MAX_CASES]
    if not cases:
        return
    points = sum(len(e.timeline) + len(e.warmup_timeline) for _, r in cases for e in r.processes)
    stride = math.ceil(points / _MAX_POINTS) or 1
    over_time = Chart(
        "Latency over time",
        "Each point is the median of a block of runs, and each line a process. Warm-up is hollow, "
        "and is not counted.",
        [_timeline(result, stride) for _, result in cases],
    )
    note = "Runs beyond the right edge are left off the chart, not out of the figures."
    names = [name for name, _ in cases]
    first = next((n for n, (_, result) in enumerate(cases) if result.id == opened), 0)
    medians = [latency_of(result).p50 for _, result in cases]
    if max(result.runs for _, result in cases) < FEWEST_RUNS_FOR_A_HISTOGRAM:
        yield Panel([over_time], names, "Case", first)
    elif len(cases) <= _MAX_OVERLAID_CASES and max(medians) < 3 * min(medians):
        yield Panel([Chart("Latency distribution", note, [_distribution(cases)])])
        yield Panel([over_time], names, "Case", first)
    else:
        each = Chart("Latency distribution", note, [_distribution([case]) for case in cases])
        yield Panel([each, over_time], names, "Case", first)


def overview(results: Sequence[Result], names: Sequence[str]) -> Iterator[Panel]:
    if len(cases := _measured(results, names)) > 1:
        titles, figures = zip(*((t, _ranges(page)) for t, page in p.pages(cases, 20)), strict=True)
        note = "The dot is the median, and the line runs from the fastest run to p90."
        yield Panel([Chart("Cases side by side", note, figures)], titles, "Cases")


def _ranges(cases: Sequence[tuple[str, Result]]) -> Json:
    latencies = [latency_of(result) for _, result in cases]
    unit = p.unit_for(max(each.p50 for each in latencies))
    spread = {
        "array": [unit.of(each.p90 - each.p50) for each in latencies],
        "arrayminus": [unit.of(each.p50 - each.min) for each in latencies],
    }
    names = [name for name, _ in cases]
    points = (
        (unit.of(each.p50), row, f"{name}\np50 {duration(each.p50)}, p90 {duration(each.p90)}")
        for row, (name, each) in enumerate(zip(names, latencies, strict=True))
    )
    dots = p.dots(points, error_x=spread | {"color": p.colour(0), "width": 0}, **p.style(0))
    return p.rows_figure([dots], names, p.axis(f"latency ({unit.name})", dots["x"]))


def _distribution(cases: Sequence[tuple[str, Result]]) -> Json:
    latencies = [latency_of(result) for _, result in cases]
    low = min(each.min for each in latencies)
    high = max(min(each.max, each.p95 + (each.p95 - each.min)) for each in latencies)
    width = bin_width((result.histogram for _, result in cases), low, high, _BINS)
    unit, traces, marks = p.unit_for(high), [], []
    for index, (name, result) in enumerate(cases):
        shares = [0.0] * ((high - low) // width + 1)
        for value, count in result.histogram:
            if (bin_index := max(value - low, 0) // width) < len(shares):
                shares[bin_index] += 100 * count / result.runs
        trace: Json = {"x0": (low + width / 2) / unit.ns, "dx": width / unit.ns}
        trace |= {"name": p.label(name), "y": [float(f"{share:.3g}") for share in shares]}
        trace["hovertemplate"] = f"%{{y}}% of runs near %{{x:.4~r}} {unit.name}<extra></extra>"
        if len(cases) == 1:
            trace |= {"type": "bar", "marker": {"color": p.colour(0)}}
            for percentile in ("p50", "p99"):
                ns = getattr(latencies[0], percentile)
                if percentile not in result.unsupported_percentiles and ns <= high:
                    marks.append(_mark(percentile, ns, unit))
        else:
            trace |= {"mode": "lines", "line": p.style(index)["line"] | {"shape": "hvh"}}
        traces.append(trace)
    room = 0.06 * (high - low) + width  # for a mark's label
    span = [unit.of(max(low - room, 0)), unit.of(high + room)]
    x = p.axis(f"latency ({unit.name})", range=span)
    y = p.axis("share of runs (%)", rangemode="tozero")
    return p.figure_of(traces, x, y, shapes=marks, bargap=0.05)


def _mark(name: str, nanoseconds: int, unit: Unit) -> Json:
    label = {"text": name, "textposition": "end", "textangle": 0, "yanchor": "bottom"}
    return p.rule(unit.of(nanoseconds)) | {"label": label, "layer": "above"}


def _timeline(result: Result, stride: int) -> Json:
    unit = p.unit_for(latency_of(result).p50)

    def points(processes: Sequence[Process], field: str) -> Json:
        series = [point for each in processes for point in getattr(each, field)[::stride]]
        return {"x": [ms / 1000 for ms, _ in series], "y": [unit.of(ns) for _, ns in series]}

    warm_up = points(result.processes, "warmup_timeline") | {"name": "warm-up", "mode": "markers"}
    traces = [warm_up | {"marker": {"symbol": "circle-open", "color": "@muted", "size": 6}}]
    # Odd and even processes each share one trace, which keeps the page small. A None between two
    # processes breaks the line.
    for parity in range(min(2, len(result.processes))):
        timed: Json = {"x": [], "y": [], "mode": "lines+markers", **p.style(parity)}
        timed["marker"]["size"], timed["line"] = 5, {"color": p.colour(parity), "width": 1}
        for process in result.processes[parity::2]:
            for name, values in points([process], "timeline").items():
                timed[name] += [*values, None]
        numbers = [str(n + 1) for n in range(parity, len(result.processes), 2)]
        name = f"process {', '.join(numbers[:2])}" + (", …" if len(numbers) > 2 else "")
        traces.append(timed | {"name": name})
    y = p.axis(f"latency ({unit.name})", rangemode="tozero", hoverformat=".4~r")
    return p.figure_of(traces, p.axis("time since the case began (s)"), y)
