"""Convolutions on a roofline, and a profile's operators."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ...analysis.profiles import breakdown, differences
from ...analysis.profiles.breakdown import Group
from ...analysis.profiles.differences import Difference
from ...core.provider_names import short_name
from ...core.text import duration, figure, plural
from ...records import Peak, Profile, Report, Result
from ..labels import case_names, varying
from ..sections.profile import OUTSIDE, node_name, profilers_part, side_names, signed
from . import plotting as p
from .plotting import Chart, Json, Panel

_MOST_BARS = 12


def roofline(report: Report) -> Iterator[Panel]:
    rows = [result for result in report.results if result.status == "ok" and result.conv]
    rest = [name for name in varying(rows) if name not in ("model", "host")]
    by_setting: dict[str, list[Result]] = {}
    for name, result in zip(case_names(rows, rest), rows, strict=True):
        by_setting.setdefault(name if rest else "", []).append(result)
    if rows:
        note = (
            "The roof is the best that ONNX Runtime reached on this CPU, in a matrix product and "
            "in streaming from memory. A shape that stays in cache can lie above its slope."
        )
        figures = [_roofline(report, group) for group in by_setting.values()]
        chart = Chart("Convolutions on a roofline", note if report.peaks else "", figures)
        yield Panel([chart], list(by_setting), "Setting")


def _roofline(report: Report, results: Sequence[Result]) -> Json:
    tables: dict[str, Json] = {}
    for result in results:
        if (row := result.workload.conv) and (conv := result.conv):
            empty = {"x": [], "y": [], "hovertext": [], "hoverinfo": "text", "mode": "markers"}
            trace = tables.setdefault(row.table, empty | p.style(len(tables)))
            trace["name"] = p.short(row.table)
            trace["x"].append(conv.flops_per_byte)
            trace["y"].append(conv.gflops_per_s)
            lines = (
                f"{row.label} {row.name}",
                row.shape.name,
                f"{figure(conv.gflops_per_s)} GFLOP/s",
            )
            trace["hovertext"].append("<br>".join(map(p.plain, lines)))
    traces = list(tables.values())
    if results[0].settings.provider == "cpu" and (peak := breakdown.peak_for(report, results[0])):
        traces.append(_roof(peak, [x for trace in traces for x in trace["x"]]))
    x, y = p.log_axis("arithmetic intensity (FLOP/B)"), p.log_axis("speed (GFLOP/s)")
    return p.figure_of(traces, x, y, height=420, showlegend=True)


def _roof(peak: Peak, intensities: Sequence[float]) -> Json:
    ridge = peak.gflops_per_s / peak.gigabytes_per_s
    x = [min(ridge, *intensities) / 1.5, ridge, max(ridge, *intensities) * 1.5]
    return {
        "x": x,
        "y": [min(peak.gflops_per_s, each * peak.gigabytes_per_s) for each in x],
        "mode": "lines",
        "name": f"{figure(peak.gflops_per_s)} GFLOP/s and {figure(peak.gigabytes_per_s)} GB/s, "
        + plural(peak.threads, "thread"),
        "line": {"color": "@text", "width": 1.5},
        "hoverinfo": "skip",
    }


def operators(report: Report) -> Iterator[Panel]:
    if report.kind != "profile" or not any(profile.nodes for profile in report.profiles):
        return
    if not (is_alone := len(report.profiles) == 1):
        one, other = report.profiles
        note = "Right of zero, {1} takes longer than {0}. Grey bars are within the noise."
        kinds = [(d.nodes[0].operator, d) for d in differences.by_operator(one, other)]
        nodes = [(node_name(d.nodes), d) for d in differences.by_node(one, other)]
        by_kind = Chart(
            "The difference, by operator", note.format(*side_names(report)), [_changes(kinds)]
        )
        yield Panel([by_kind, Chart("The difference, by node", "", [_changes(nodes)])])
    note = "Shares are of the profiled time. " + profilers_part(report.profiles[0]) * is_alone
    charts = [
        Chart("Time by operator", note, [_by_operator(each) for each in report.profiles]),
        Chart("The slowest nodes", "", [_by_node(each) for each in report.profiles]),
    ]
    yield Panel(charts, side_names(report), "Side")


def _by_operator(profile: Profile) -> Json:
    groups = breakdown.by_operator(profile)
    is_mixed = len({node.provider for node in profile.nodes}) > 1
    rows = [
        (first.operator + f" on {short_name(first.provider)}" * is_mixed, group.ns)
        for group in groups[:_MOST_BARS]
        for first in group.nodes[:1]
    ]
    rest = (
        [(plural(len(more), "other"), sum(g.ns for g in more))]
        if (more := groups[_MOST_BARS:])
        else []
    )
    return _shares(profile, rows, [*rest, (OUTSIDE, profile.outside_ns)])


def _by_node(profile: Profile) -> Json:
    rows = [(node_name([node]), Group([node]).ns) for node in profile.nodes[:_MOST_BARS]]
    return _shares(profile, rows, [])


def _shares(
    profile: Profile, rows: Sequence[tuple[str, float]], lesser: Sequence[tuple[str, float]]
) -> Json:
    every, whole = [*rows, *lesser], breakdown.total_ns(profile)
    unit = p.unit_for(max((ns for _, ns in every), default=0))
    texts = [f"{name}\n{duration(ns)}, {ns / whole:.1%}" for name, ns in every]
    fills = [p.colour(0)] * len(rows) + ["@muted"] * len(lesser)
    trace = p.bars([unit.of(ns) for _, ns in every], texts, fills)
    labels = [f"{name}: {ns / whole:.1%}" for name, ns in every]
    return p.rows_figure([trace], labels, p.axis(f"time in one run ({unit.name})"))


def _changes(ranked: Sequence[tuple[str, Difference]]) -> Json:
    rows = ranked[:_MOST_BARS]
    unit = p.unit_for(max(abs(each.ns) for _, each in rows))
    labels = [f"{name}: {signed(each.ns)}" + "?" * (not each.is_clear) for name, each in rows]
    fills = [p.colour(each.ns > 0) if each.is_clear else "@muted" for _, each in rows]
    trace = p.bars([unit.of(each.ns) for _, each in rows], labels, fills)
    x = p.axis(f"change in one run ({unit.name})")
    return p.rows_figure([trace], labels, x, shapes=[p.rule(0)])
