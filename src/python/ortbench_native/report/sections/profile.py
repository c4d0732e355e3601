"""Where the time goes, in one profile or between two."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from ...analysis.profiles import breakdown, differences
from ...analysis.profiles.breakdown import Group
from ...analysis.profiles.differences import Difference
from ...core.provider_names import short_name
from ...core.text import duration, figure, listing, plural
from ...records import Peak, Profile, ProfiledNode, Report, Result
from ..document import Line, Pairs, Part, Table
from ..labels import case_names, shared_conditions
from .comparison import agreement_text, finding, interval_text, method_line
from .results import UNSUPPORTED_NOTE, percentile_text

OUTSIDE = "outside any kernel"
_MOST_CHANGES = 14
_OFFSETTING = 0.25


def sides_of(report: Report) -> list[tuple[Result, Profile]]:
    by_id = {result.id: result for result in report.results}
    return [(by_id[profile.result], profile) for profile in report.profiles]


def side_names(report: Report) -> list[str]:
    names = case_names([result for result, _ in sides_of(report)])
    return names if len(set(names)) == len(names) else [f"{names[0]} ({n})" for n in "AB"]


def node_name(nodes: Sequence[ProfiledNode]) -> str:
    name = nodes[0].name + (f" in {nodes[0].within}" if nodes[0].within else "")
    others = len({node.name for node in nodes}) - 1
    return f"{name} and {others:,} like it" if others else name


def signed(nanoseconds: float) -> str:
    return ("-" if nanoseconds < 0 else "+") + duration(abs(nanoseconds))


def _mean_text(result: Result) -> str:
    assert result.latency_ns is not None
    sets = f" over {result.data_sets:,} data sets" * (result.data_sets > 1)
    return f"{duration(result.latency_ns.mean)} on average{sets}"


def _timed_text(result: Result) -> str:
    return f"median {percentile_text(result, 'p50')}, {_mean_text(result)}"


def headline(report: Report) -> str:
    (result, profile), *others = sides_of(report)
    if others:
        return _difference_headline(report, profile, others[0][1])
    assert result.latency_ns is not None
    start = f"{result.model} takes {duration(result.latency_ns.p50)}"
    if result.data_sets > 1:  # the breakdown is of their mean
        start = f"{result.model} takes {_mean_text(result)}"
    if not profile.nodes:
        return f"{start}, and has no kernel left to run."
    whole, by_operator = breakdown.total_ns(profile), Counter[str]()
    for each in profile.nodes:
        by_operator[each.operator] += round(each.ns)
    ((operator, ns),) = by_operator.most_common(1)
    node, time = profile.nodes[0], "profiled" if breakdown.is_on_cpu(profile) else "host's"
    return (
        f"{start}: {operator} has {ns / whole:.0%} of the {time} time, and the "
        f"slowest node is {node_name([node])}, with {node.ns / whole:.0%}."
    )


def _difference_headline(report: Report, one: Profile, other: Profile) -> str:
    baseline, candidate = side_names(report)
    if not report.comparisons:
        return f"{candidate} against {baseline}."
    comparison = report.comparisons[0]
    unpaired = ", unpaired" * (comparison.method == "unpaired")
    text = (
        f"{candidate} against {baseline}{unpaired}: {finding(comparison, sides_of(report)[0][0])}."
    )
    if comparison.verdict not in ("faster", "slower"):
        return text
    return f"{text} {_explanation(one, other, 1 if comparison.verdict == 'slower' else -1)}."


def _explanation(one: Profile, other: Profile, direction: int) -> str:
    operators = [each for each in differences.by_operator(one, other) if each.is_clear]
    most = next((each for each in operators if each.ns * direction > 0), None)
    if most is None:
        return "No operator accounts for that beyond the noise"
    operator = most.nodes[0].operator
    # Work may only have moved to other operators, and then one half of that would mislead.
    opposed = [each for each in operators if each.ns * direction < 0]
    if abs(offset := sum(each.ns for each in opposed)) >= _OFFSETTING * abs(most.ns):
        names = listing((each.nodes[0].operator for each in opposed), 2)
        moved = f"{signed(most.ns)} a run in {operator}, against {signed(offset)} in {names}"
        return f"Time moved between operators: {moved}"
    text = f"{operator} changes most ({signed(most.ns)} a run)"
    nodes = (each for each in differences.by_node(one, other) if each.is_clear)
    if node := next((each for each in nodes if each.ns * direction > 0), None):
        text += f", and among nodes, {node_name(node.nodes)} ({signed(node.ns)})"
    return text


def _table(rows: Sequence[dict[str, str]], figures_from: str) -> Table:
    """Without the columns that say nothing."""
    titles = [title for title in rows[0] if any(row.get(title) for row in rows)]
    if len({row["provider"] for row in rows if "provider" in row}) == 1:
        titles.remove("provider")
    figures = list(rows[0])[list(rows[0]).index(figures_from) :]
    first = next(place for place, title in enumerate(titles) if title in figures)
    return Table(titles, [[row.get(title, "") for title in titles] for row in rows], first)


def _figures(group: Group, whole: float, peak: Peak | None, cost: float) -> dict[str, str]:
    rate = group.gflops_per_s
    return {
        "calls": f"{group.calls:,.0f}" if group.calls.is_integer() else figure(group.calls),
        "time": duration(group.ns),
        "share": f"{group.ns / whole:.1%}",
        "GFLOP/s": figure(rate) + "*" * breakdown.is_brief(group, cost) if rate else "",
        "of peak": f"{rate / peak.gflops_per_s:.0%}" if rate and peak and group.is_float32 else "",
    }


def _shapes(node: ProfiledNode) -> str:
    return (
        f"{listing(node.inputs, 3)} → {listing(node.outputs, 2)}" + " (varies)" * node.shapes_vary
    )


def _more(shown: int, count: int) -> Iterator[Line]:
    if count > shown:
        yield Line(f"The first {shown:,} of {count:,}; --html and --csv have more.", "note")


def _slowdown_text(profile: Profile) -> str:
    interval = profile.slowdown_interval
    within = f" ({interval[0]:.2f} to {interval[1]:.2f})" if interval else ""
    processes = plural(profile.processes, "process", "processes")
    return (
        f"{profile.slowdown:.2f}× as long{within}, in {plural(profile.runs, 'run')} of its own "
        f"over {processes}, after warm-up"
    )


def profilers_part(profile: Profile) -> str:
    parts = ["most of the time outside any kernel"] * breakdown.is_outside_the_profilers(profile)
    if (cost := breakdown.call_cost_ns(profile)) >= 1000:
        parts.append(f"up to {duration(cost)} of each call")
    return f"The profiler causes {', and '.join(parts)}." if parts else ""


def _few_runs(report: Report) -> list[Line]:
    return [UNSUPPORTED_NOTE] * any("p50" in r.unsupported_percentiles for r in report.results)


def _one(report: Report, result: Result, profile: Profile, most: int) -> Iterator[Part]:
    whole, peak = breakdown.total_ns(profile), breakdown.peak_for(report, result)
    facts = [("Not profiled", _timed_text(result))]
    facts.append(("Profiled", _slowdown_text(profile)))
    if peak:
        threads = plural(peak.threads, "thread")
        facts.append(("Peak", f"{figure(peak.gflops_per_s)} GFLOP/s in float32, on {threads}"))
    yield Pairs(facts)
    yield from _few_runs(report)
    if not profile.nodes:
        return
    groups, cost = breakdown.by_operator(profile), breakdown.call_cost_ns(profile)
    rows = [
        {"operator": first.operator, "provider": short_name(first.provider)}
        | {"nodes": f"{len(group.nodes):,}", **_figures(group, whole, peak, cost)}
        for group in groups[:most]
        for first in group.nodes[:1]
    ]
    share = f"{profile.outside_ns / whole:.1%}"
    rows.append({"operator": OUTSIDE, "time": duration(profile.outside_ns), "share": share})
    yield _table(rows, "nodes")
    yield from _more(most, len(groups))
    yield Line(f"Times are means for one run. {profilers_part(profile)}".strip(), "note")
    if result.settings.execution_mode == "parallel":
        yield Line("Kernels overlap in parallel mode, so they add up to more than a run.", "note")
    rows = [
        {"node": node_name([node]), "operator": node.operator}
        | {"provider": short_name(node.provider), "shapes": _shapes(node)}
        | _figures(Group([node]), whole, peak, cost)
        for node in profile.nodes[:most]
    ]
    yield _table(rows, "calls")
    yield from _more(most, len(profile.nodes))
    if any(row["GFLOP/s"].endswith("*") for row in rows):
        yield Line("* Too brief for the profiler: the true rate is higher.", "note")
    if any(node.within for node in profile.nodes):
        yield Line("A node that holds a subgraph shows only its own time.", "note")


def _optimization(profile: Profile, whose: str = "") -> Iterator[Part]:
    before, after = profile.operators_before, profile.operators_after
    if before is None or after is None:
        yield Line(f"{whose}The optimised graph could not be read, so fusions are not known.")
        return
    changes = {name: after.get(name, 0) - before.get(name, 0) for name in before | after}
    ranked = sorted(filter(lambda item: item[1], changes.items()), key=lambda item: -abs(item[1]))
    if not ranked and not profile.fusions:
        yield Line(f"{whose}Graph optimisation changed no operator.")
        return
    counts = f"{plural(sum(before.values()), 'node')} into {sum(after.values()):,}"
    listed = listing((f"{change:+,} {name}" for name, change in ranked), _MOST_CHANGES)
    yield Line(f"{whose}Graph optimisation turned {counts}: {listed or 'the same operators'}.")
    if profile.fusions:
        rows = [(each.operator, each.parts, f"{each.count:,}") for each in profile.fusions]
        yield Table(("fused into", "from", "nodes"), rows, 2)


def _difference_cells(difference: Difference) -> dict[str, str]:
    one, other = difference
    return {
        "nodes": f"{len(one.nodes):,} → {len(other.nodes):,}",
        "A": duration(one.ns) if one.nodes else "-",
        "B": duration(other.ns) if other.nodes else "-",
        "B - A": signed(difference.ns) + "?" * (not difference.is_clear),
    }


def _two(report: Report, most: int) -> Iterator[Part]:
    sides, facts = sides_of(report), []
    for letter, name, (result, profile) in zip("AB", side_names(report), sides, strict=True):
        facts.append((letter, f"{name}: {_timed_text(result)}"))
        facts.append((f"{letter} profiled", _slowdown_text(profile)))
    for each in report.comparisons:
        facts.append(("B over A", f"{each.ratio:.3f} (95% interval {interval_text(each)})"))
        facts.append(("Outputs", agreement_text(each.outputs)))
    yield Pairs(facts)
    yield from _few_runs(report)
    one, other = report.profiles
    operators, nodes = (
        differences.by_operator(one, other),
        differences.by_node(one, other),
    )
    if not operators:
        return
    rows = [{"operator": d.nodes[0].operator} | _difference_cells(d) for d in operators[:most]]
    outside = {"A": duration(one.outside_ns), "B": duration(other.outside_ns)}
    outside["B - A"] = signed(other.outside_ns - one.outside_ns)
    yield _table([*rows, {"operator": OUTSIDE} | outside], "nodes")
    yield from _more(most, len(operators))
    yield Line("Times are means for one profiled run. A ? is within the noise.", "note")
    rows = [
        {"node": node_name(each.nodes), "operator": each.nodes[0].operator}
        | {"shapes": _shapes(each.nodes[0])}
        | _difference_cells(each)
        for each in nodes[:most]
    ]
    yield _table(rows, "nodes")
    yield from _more(most, len(nodes))


def advice_lines(report: Report) -> Iterator[Line]:
    for name, profile in zip(side_names(report), report.profiles, strict=True):
        whose = f"{name}: " if len(report.profiles) > 1 else ""
        for each in profile.advice:
            yield Line(f"{whose}{each.message}. Try {each.flag}", "advice")


def details(report: Report, most: int) -> Iterator[Part]:
    sides = sides_of(report)
    yield from _one(report, *sides[0], most) if len(sides) == 1 else _two(report, most)
    for letter, profile in zip("AB", report.profiles, strict=False):
        yield from _optimization(profile, f"{letter}: " * (len(sides) > 1))
    traces = list(dict.fromkeys(profile.trace for profile in report.profiles))
    for letter, trace in zip("AB", traces, strict=False):
        if trace:
            yield Line(
                f"{letter}: " * (len(traces) > 1) + f"The trace, for ui.perfetto.dev: {trace}"
            )


def parts(report: Report, most: int = 12) -> Iterator[Part]:
    models = dict.fromkeys(result.model for result in report.results)
    yield Line(f"Profile: {listing(models)}", "title")
    is_paired = bool(report.comparisons)
    yield method_line(report) if is_paired else Line(shared_conditions(report.results), "note")
    yield Line(headline(report))
    yield from details(report, most)
    yield from advice_lines(report)
