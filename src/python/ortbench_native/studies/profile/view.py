"""Where the time goes, in one profile or between two."""

from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec.structs import asdict

from ...core.provider_names import short_name
from ...core.text import duration, figure, listing, plural, size
from ...report.document import Line, Pairs, Part, Table, table_of
from ...report.figures import few_runs_note, latency_of, metric_cells, percentile_text, signed
from ...report.html.plotting import Panel
from ...report.labels import case_names
from ...report.sections.answers import agreement_text
from ...report.sections.compare import CompareView
from ...report.sections.recording import models_table
from ...report.sections.verdicts import change_with_interval, is_decided, ratio_text
from ...results.records import Peak, Profile, ProfiledNode, Report, Result
from . import breakdown, differences
from .breakdown import Group
from .differences import Difference

OUTSIDE = "outside any kernel"
_TIMINGS = {
    "waiting_launches": "each launch waited for its kernel, so a node's time holds the GPU's work",
    "kernel_events": "a node's time is that of its kernels, from the GPU's own events",
}
_MOST_CHANGES = 14
_OFFSETTING_SHARE = 0.25
_BRIEF_ROWS, _TERMINAL_ROWS, _MEMORY_ROWS = 4, 12, 5
_PAGE_ROWS = 2000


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


def change_text(change: Difference) -> str:
    return signed(change.ns) + ("" if change.is_clear else "?")


def _mean_text(result: Result) -> str:
    sets = f" over {result.data_sets:,} data sets" if result.data_sets > 1 else ""
    return f"{duration(latency_of(result).mean)} on average{sets}"


def _timed_text(result: Result) -> str:
    return f"median {percentile_text(result, 'p50')}, {_mean_text(result)}"


def _headline(result: Result, profile: Profile) -> str:
    start = f"{result.model} takes {duration(latency_of(result).p50)}"
    if result.data_sets > 1:  # the breakdown is a mean over the data sets
        start = f"{result.model} takes {_mean_text(result)}"
    if not profile.nodes:
        return f"{start}, and has no kernel left to run."
    whole, by_operator = breakdown.total_ns(profile), Counter[str]()
    for each in profile.nodes:
        by_operator[each.operator] += round(each.ns)
    ((operator, ns),) = by_operator.most_common(1)
    node, time = profile.nodes[0], "host's" if breakdown.is_host_time(profile) else "profiled"
    return (
        f"{start}: {operator} has {ns / whole:.0%} of the {time} time, and the "
        f"slowest node is {node_name([node])}, with {node.ns / whole:.0%}."
    )


def _explanation(one: Profile, other: Profile, direction: int) -> str:
    operators = [each for each in differences.by_operator(one, other) if each.is_clear]
    largest = next((each for each in operators if each.ns * direction > 0), None)
    if largest is None:
        return "No operator accounts for that beyond the noise"
    operator = largest.nodes[0].operator
    # If work only moved between operators, showing just the loss or the gain would mislead.
    opposed = [each for each in operators if each.ns * direction < 0]
    if abs(offset := sum(each.ns for each in opposed)) >= _OFFSETTING_SHARE * abs(largest.ns):
        names = listing((each.nodes[0].operator for each in opposed), 2)
        moved = f"{signed(largest.ns)} per run in {operator}, against {signed(offset)} in {names}"
        return f"Time moved between operators: {moved}"
    text = f"{operator} changes most ({signed(largest.ns)} per run)"
    nodes = (each for each in differences.by_node(one, other) if each.is_clear)
    if node := next((each for each in nodes if each.ns * direction > 0), None):
        text += f", and among nodes, {node_name(node.nodes)} ({signed(node.ns)})"
    return text


def _table(rows: Sequence[dict[str, str]], title: str) -> Table:
    """Builds a table, with a provider column only if there are several providers."""
    if len({row["provider"] for row in rows if "provider" in row}) == 1:
        rows = [row | {"provider": ""} for row in rows]
    table = table_of(rows)
    texts = {"node", "operator", "provider", "shapes"}
    return table._replace(figures_from=len(texts.intersection(table.header)), title=title)


def _figures(group: Group, whole: float, peak: Peak | None, cost: float) -> dict[str, str]:
    rate, mark = group.gflops_per_s, "*" if breakdown.is_brief(group, cost) else ""
    return {
        "calls": f"{group.calls:,.0f}" if group.calls.is_integer() else figure(group.calls),
        "time": duration(group.ns),
        "share": f"{group.ns / whole:.1%}",
        "GFLOP/s": figure(rate) + mark if rate else "",
        "of peak": f"{rate / peak.gflops_per_s:.0%}" if rate and peak and group.is_float32 else "",
    }


def _shapes(node: ProfiledNode) -> str:
    shapes = f"{listing(node.inputs, 3)} → {listing(node.outputs, 2)}"
    return f"{shapes} (varies)" if node.shapes_vary else shapes


def _truncation_note(max_rows: int, count: int) -> Iterator[Line]:
    if count > max_rows:
        yield Line(f"The first {max_rows:,} of {count:,}; --html and --csv have more.", "note")


def _slowdown_text(profile: Profile) -> str:
    processes = plural(profile.processes, "process", "processes")
    return (
        f"{ratio_text(profile.slowdown, profile.slowdown_interval)}, in "
        f"{plural(profile.runs, 'run')} of its own over {processes}, after warm-up"
    )


def total_text(profile: Profile) -> str:
    return (
        f"The parts add up to {duration(breakdown.total_ns(profile))}. That is a run with the "
        "profiler on, measured later than the headline's time."
    )


def profiler_cost_text(profile: Profile) -> str:
    parts = []
    if breakdown.is_outside_the_profilers(profile):
        parts.append("most of the time outside any kernel")
    if (cost := breakdown.call_cost_ns(profile)) >= 1000:
        parts.append(f"up to {duration(cost)} of each call")
    return f"The profiler causes {', and '.join(parts)}." if parts else ""


def _operator_table(profile: Profile, peak: Peak | None, max_rows: int) -> Table:
    """Returns the time of each operator in one run, in rows that add up to the last one."""
    groups, cost = breakdown.by_operator(profile), breakdown.call_cost_ns(profile)
    whole = breakdown.total_ns(profile)
    rows = [
        {"operator": group.nodes[0].operator, "provider": short_name(group.nodes[0].provider)}
        | {"nodes": f"{len(group.nodes):,}", **_figures(group, whole, peak, cost)}
        for group in groups[:max_rows]
    ]
    others = groups[max_rows:]
    sums = {plural(len(others), "other"): sum(each.ns for each in others)} if others else {}
    for name, ns in (sums | {OUTSIDE: profile.outside_ns, "total": whole}).items():
        rows.append({"operator": name, "time": duration(ns), "share": f"{ns / whole:.1%}"})
    return _table(rows, "Time by operator, in one run")


def _single_profile_parts(
    report: Report, result: Result, profile: Profile, max_rows: int
) -> Iterator[Part]:
    whole, peak = breakdown.total_ns(profile), breakdown.peak_for(report, result)
    facts = [("Not profiled", _timed_text(result)), *metric_cells(result).items()]
    facts.append(("Profiled", _slowdown_text(profile)))
    if profile.timing in _TIMINGS:
        facts.append(("GPU times", _TIMINGS[profile.timing]))
    if peak:
        threads = plural(peak.threads, "thread")
        facts.append(("Peak", f"{figure(peak.gflops_per_s)} GFLOP/s in float32, on {threads}"))
    yield Pairs(facts)
    if result.recording:
        yield models_table(result)
    yield from few_runs_note(report.results, "p50")
    if not profile.nodes:
        return
    cost = breakdown.call_cost_ns(profile)
    yield _operator_table(profile, peak, max_rows)
    yield Line(f"{total_text(profile)} {profiler_cost_text(profile)}".strip(), "note")
    if result.settings.execution_mode == "parallel":
        yield Line("Kernels overlap in parallel mode, so they add up to more than a run.", "note")
    rows = [
        {"node": node_name([node]), "operator": node.operator}
        | {"provider": short_name(node.provider), "shapes": _shapes(node)}
        | _figures(Group([node]), whole, peak, cost)
        for node in profile.nodes[:max_rows]
    ]
    yield _table(rows, "The slowest nodes")
    yield from _truncation_note(max_rows, len(profile.nodes))
    if any(row["GFLOP/s"].endswith("*") for row in rows):
        yield Line("* Too brief for the profiler: the true rate is higher.", "note")
    if any(node.within for node in profile.nodes):
        yield Line("A node that holds a subgraph shows only its own time.", "note")
    yield from _memory(profile, _MEMORY_ROWS if max_rows == _TERMINAL_ROWS else max_rows)


def _memory(profile: Profile, max_rows: int) -> Iterator[Part]:
    nodes = sorted(profile.nodes, key=lambda n: (-(n.peak_bytes or 0), -(n.added_bytes or 0)))
    rows = [
        {"node": node_name([node]), "operator": node.operator, "shapes": _shapes(node)}
        | {"peak memory": size(node.peak_bytes), "added": size(node.added_bytes or 0)}
        for node in nodes[:max_rows]
        if node.peak_bytes
    ]
    if rows:
        yield _table(rows, "The nodes that hold most memory")
        yield Line("The memory that the runtime's arena had in use, in a first run.", "note")


def _optimization(profile: Profile, prefix: str = "") -> Iterator[Part]:
    before, after = profile.operators_before, profile.operators_after
    if before is None or after is None:
        yield Line(f"{prefix}The optimised graph could not be read, so fusions are not known.")
        return
    changes = {name: after.get(name, 0) - before.get(name, 0) for name in before | after}
    ranked = sorted(filter(lambda item: item[1], changes.items()), key=lambda item: -abs(item[1]))
    if not ranked and not profile.fusions:
        yield Line(f"{prefix}Graph optimisation changed no operator.")
        return
    counts = f"{plural(sum(before.values()), 'node')} into {sum(after.values()):,}"
    listed = listing((f"{change:+,} {name}" for name, change in ranked), _MOST_CHANGES)
    yield Line(f"{prefix}Graph optimisation turned {counts}: {listed or 'the same operators'}.")
    if profile.fusions:
        rows = [(each.operator, each.parts, f"{each.count:,}") for each in profile.fusions]
        yield Table(("fused into", "from", "nodes"), rows, 2, f"{prefix}Fusions")


def _difference_cells(change: Difference) -> dict[str, str]:
    one, other = change
    return {
        "nodes": f"{len(one.nodes):,} → {len(other.nodes):,}",
        "A": duration(one.ns) if one.nodes else "-",
        "B": duration(other.ns) if other.nodes else "-",
        "B - A": change_text(change),
    }


def _operator_differences(one: Profile, other: Profile, max_rows: int) -> Iterator[Part]:
    """Yields each operator's times on both sides, in rows that add up to the last one."""
    operators = differences.by_operator(one, other)
    rows = [{"operator": d.nodes[0].operator} | _difference_cells(d) for d in operators[:max_rows]]
    sums = {}
    if others := operators[max_rows:]:
        sums[plural(len(others), "other")] = [sum(each[n].ns for each in others) for n in (0, 1)]
    sums[OUTSIDE] = [one.outside_ns, other.outside_ns]
    sums["total"] = [breakdown.total_ns(one), breakdown.total_ns(other)]
    for name, (a, b) in sums.items():
        rows.append({"operator": name, "A": duration(a), "B": duration(b), "B - A": signed(b - a)})
    yield _table(rows, "The difference, by operator")
    yield Line("Times are means for one profiled run. A ? is within the noise.", "note")


def _two_profile_parts(report: Report, max_rows: int) -> Iterator[Part]:
    sides, facts = sides_of(report), []
    for letter, name, (result, profile) in zip("AB", side_names(report), sides, strict=True):
        facts.append((letter, f"{name}: {_timed_text(result)}"))
        facts.append((f"{letter} profiled", _slowdown_text(profile)))
        if profile.timing in _TIMINGS:
            facts.append((f"{letter} GPU times", _TIMINGS[profile.timing]))
    for each in report.comparisons:
        facts.append(("B against A", change_with_interval(each)))
        facts.append(("Outputs", agreement_text(each.outputs)))
    yield Pairs(facts)
    yield from few_runs_note(report.results, "p50")
    one, other = report.profiles
    nodes = differences.by_node(one, other)
    if not nodes:
        return
    yield from _operator_differences(one, other, max_rows)
    rows = [
        {"node": node_name(each.nodes), "operator": each.nodes[0].operator}
        | {"shapes": _shapes(each.nodes[0])}
        | _difference_cells(each)
        for each in nodes[:max_rows]
    ]
    yield _table(rows, "The difference, by node")
    yield from _truncation_note(max_rows, len(nodes))


class ProfileView(CompareView):
    needs = "profiles"
    # Columns are only ever added, at the end.
    csv_columns = (
        "id", "model", "side", "node", "within", "operator", "provider", "dtype", "inputs",
        "outputs", "calls", "ns", "error_ns", "share", "flops", "gflops_per_s", "peak_bytes",
        "added_bytes",
    )  # fmt: skip

    def further_answers(self) -> Iterator[Line]:
        return iter(())

    def brief(self) -> Iterator[Part]:
        (result, first), *others = sides_of(self.report)
        if others and first.nodes:
            names = side_names(self.report)
            yield from _operator_differences(first, others[0][1], _BRIEF_ROWS)
            yield Line(f"A is {names[0]}, and B is {names[1]}.", "note")
        elif first.nodes:
            yield _operator_table(first, breakdown.peak_for(self.report, result), _BRIEF_ROWS)
            yield Line(total_text(first), "note")

    def parts(self) -> Iterator[Part]:
        return self._tables(_TERMINAL_ROWS)

    def page_parts(self) -> Iterator[Part]:
        return self._tables(_PAGE_ROWS)

    def headline(self) -> str:
        report = self.report
        if len(report.profiles) == 1:
            return _headline(*sides_of(report)[0])
        (baseline, candidate), (one, other) = side_names(report), report.profiles
        if not report.comparisons:
            return f"{candidate} against {baseline}."
        comparison = report.comparisons[0]
        pair = f"{self.subject()}{candidate} against {baseline}{self.unpaired_mark()}"
        text = f"{pair}: {self.finding(comparison)}."
        if not is_decided(comparison):
            return text
        return f"{text} {_explanation(one, other, 1 if comparison.verdict == 'slower' else -1)}."

    def _tables(self, most: int) -> Iterator[Part]:
        report, sides = self.report, sides_of(self.report)
        if len(sides) == 1:
            yield from _single_profile_parts(report, *sides[0], most)
        else:
            yield from _two_profile_parts(report, most)
        for letter, profile in zip("AB", report.profiles, strict=False):
            yield from _optimization(profile, f"{letter}: " if len(sides) > 1 else "")
        traces = list(dict.fromkeys(profile.trace for profile in report.profiles))
        for letter, trace in zip("AB", traces, strict=False):
            if trace:
                prefix = f"{letter}: " if len(traces) > 1 else ""
                yield Line(f"{prefix}The trace, for ui.perfetto.dev: {trace}")

    def advice(self) -> Iterator[Line]:
        for name, profile in zip(side_names(self.report), self.report.profiles, strict=True):
            prefix = f"{name}: " if len(self.report.profiles) > 1 else ""
            for each in profile.advice:
                yield Line(f"{prefix}{each.message}. Try {each.flag}", "advice")

    def charts(self) -> Iterator[Panel]:
        from . import charts  # imported here, since it imports this module

        return charts.panels(self.report)

    def csv_rows(self) -> Iterator[dict[str, object]]:
        for side, profile in zip(side_names(self.report), self.report.profiles, strict=True):
            whole = breakdown.total_ns(profile)
            for node in profile.nodes:
                yield asdict(node) | {
                    "id": profile.result,
                    "model": self.by_id[profile.result].model,
                    "side": side,
                    "node": node.name,
                    "inputs": " ".join(node.inputs),
                    "outputs": " ".join(node.outputs),
                    "share": node.ns / whole,
                    "gflops_per_s": Group([node]).gflops_per_s,
                }
