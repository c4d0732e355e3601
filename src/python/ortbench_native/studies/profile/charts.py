"""Charts of a profile's operators and nodes, and of the differences between two profiles."""

from collections.abc import Iterator, Sequence

from ...core.provider_names import short_name
from ...core.text import duration, plural
from ...report.html import plotting as p
from ...report.html.plotting import Chart, Json, Panel
from ...results.records import Profile, Report
from . import breakdown, differences
from .breakdown import Group
from .differences import Difference
from .view import OUTSIDE, change_text, node_name, profiler_cost_text, side_names, total_text

_MOST_BARS = 12


def panels(report: Report) -> Iterator[Panel]:
    if not any(profile.nodes for profile in report.profiles):
        return
    shares_note = "Shares are of the profiled time. "
    if len(report.profiles) == 1:
        shares_note += f"{total_text(report.profiles[0])} {profiler_cost_text(report.profiles[0])}"
    else:
        one, other = report.profiles
        note = "Right of zero, {1} takes longer than {0}. Grey bars are within the noise."
        kinds = [(d.nodes[0].operator, d) for d in differences.by_operator(one, other)]
        nodes = [(node_name(d.nodes), d) for d in differences.by_node(one, other)]
        by_kind = Chart(
            "The difference, by operator", note.format(*side_names(report)), [_changes(kinds)]
        )
        yield Panel([by_kind, Chart("The difference, by node", "", [_changes(nodes)])])
    charts = [
        Chart("Time by operator", shares_note, [_by_operator(each) for each in report.profiles]),
        Chart("The slowest nodes", "", [_by_node(each) for each in report.profiles]),
    ]
    yield Panel(charts, side_names(report), "Side")


def _by_operator(profile: Profile) -> Json:
    groups = breakdown.by_operator(profile)
    is_mixed = len({node.provider for node in profile.nodes}) > 1
    rows, muted_rows = [], [(OUTSIDE, profile.outside_ns)]
    for group in groups[:_MOST_BARS]:
        where = f" on {short_name(group.nodes[0].provider)}" if is_mixed else ""
        rows.append((group.nodes[0].operator + where, group.ns))
    if rest := groups[_MOST_BARS:]:
        muted_rows.insert(0, (plural(len(rest), "other"), sum(group.ns for group in rest)))
    return _shares(profile, rows, muted_rows)


def _by_node(profile: Profile) -> Json:
    rows = [(node_name([node]), Group([node]).ns) for node in profile.nodes[:_MOST_BARS]]
    return _shares(profile, rows, [])


def _shares(
    profile: Profile, rows: Sequence[tuple[str, float]], muted_rows: Sequence[tuple[str, float]]
) -> Json:
    all_rows, whole = [*rows, *muted_rows], breakdown.total_ns(profile)
    unit = p.unit_for(max((ns for _, ns in all_rows), default=0))
    texts = [f"{name}\n{duration(ns)}, {ns / whole:.1%}" for name, ns in all_rows]
    fills = [p.colour(0)] * len(rows) + ["@muted"] * len(muted_rows)
    trace = p.bars([unit.of(ns) for _, ns in all_rows], texts, fills)
    labels = [f"{name}: {ns / whole:.1%}" for name, ns in all_rows]
    return p.rows_figure([trace], labels, p.axis(f"time in one run ({unit.name})"))


def _changes(ranked: Sequence[tuple[str, Difference]]) -> Json:
    rows = ranked[:_MOST_BARS]
    unit = p.unit_for(max(abs(each.ns) for _, each in rows))
    labels = [f"{name}: {change_text(each)}" for name, each in rows]
    fills = [p.colour(each.ns > 0) if each.is_clear else "@muted" for _, each in rows]
    trace = p.bars([unit.of(each.ns) for _, each in rows], labels, fills)
    x = p.axis(f"change in one run ({unit.name})")
    return p.rows_figure([trace], labels, x, shapes=[p.rule(0)])
