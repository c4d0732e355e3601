"""A report's answer, in a sentence."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from .. import engines
from ..core.text import duration, figure, listing, plural
from ..records import Report, Result
from .labels import case_names, name_of, varying
from .sections import profile as profile_view
from .sections import tuning as tuning_view
from .sections.comparison import finding, pair_names
from .sections.results import percentile_text


def headline(report: Report) -> str:
    measured = [result for result in report.results if result.status == "ok" and result.latency_ns]
    if report.kind == "profile" and report.profiles:
        return profile_view.headline(report)
    if report.tuning:
        return f"{report.results[0].model}: {tuning_view.headline(report, report.tuning)}"
    if not measured:
        failed = plural(len(report.results), "case")
        return f"Nothing was measured: {failed} failed." if report.results else "Nothing was timed."
    if report.kind == "tune":
        return f"Tuning {measured[0].model} did not finish, so no setting is recommended."
    if report.kind == "overhead" and report.comparisons:
        text = _overhead(report)
    elif report.comparisons:
        text = _verdicts(report)
    elif report.kind == "conv":
        text = _convolutions(measured)
    else:
        text = _one(measured[0]) if len(measured) == 1 else _sweep(measured)
    failures = sum(result.status != "ok" for result in report.results)
    return text + (f"; {plural(failures, 'case')} failed." if failures else ".")


def _median(result: Result) -> int:
    return result.latency_ns.p50 if result.latency_ns else 0


def _one(result: Result) -> str:
    precision = result.median_precision
    margin = "" if precision is None else f" ± {precision:.1%}"
    name = result.workload.label if result.workload.transformer else result.model
    if result.load:
        state = ", which overloads it" * result.load.overloaded
        rate = f"at {result.settings.rate:g} arrivals a second{state}"
        return f"{name} answers in {duration(_median(result))}{margin} (median) {rate}"
    throughput = figure(result.throughput_per_s or 0)
    return (
        f"{name} takes {duration(_median(result))}{margin} a run (median), at {throughput} runs/s"
    )


def _sweep(results: Sequence[Result]) -> str:
    named = sorted(zip(case_names(results), results, strict=True), key=lambda e: _median(e[1]))
    fastest, slowest = (f"{duration(_median(r))} ({name})" for name, r in (named[0], named[-1]))
    subject = "" if "model" in varying(results) else f" of {named[0][1].workload.label}"
    return (
        f"Over {plural(len(results), 'case')}{subject}, the median runs from {fastest} to {slowest}"
    )


def _verdicts(report: Report) -> str:
    by_id, names = {result.id: result for result in report.results}, pair_names(report)
    unpaired = ", unpaired" * any(each.method == "unpaired" for each in report.comparisons)
    pairs = list(zip(names, report.comparisons, strict=True))
    if len(pairs) == 1:
        return f"{names[0]}{unpaired}: {finding(pairs[0][1], by_id[pairs[0][1].baseline])}"
    counts = Counter(each.verdict for each in report.comparisons)
    tally = listing(f"{count:,} {verdict}" for verdict, count in counts.most_common())
    text = f"Of {len(pairs):,} comparisons{unpaired}: {tally}"
    if decided := [pair for pair in pairs if pair[1].verdict in ("faster", "slower")]:
        name, most = max(decided, key=lambda pair: max(pair[1].ratio, 1 / pair[1].ratio))
        text += f". The largest is {name}: {finding(most, by_id[most.baseline])}"
    return text


def _overhead(report: Report) -> str:
    by_id = {result.id: result for result in report.results}
    most = max(report.comparisons, key=lambda each: (each.verdict == "slower", each.ratio))
    native, call = by_id[most.baseline], engines.find(by_id[most.candidate].engine).title
    if most.verdict != "slower":
        return f"On {native.model}, no cost of Python shows beyond the noise"
    rest = [name for name in varying(report.results) if name != "engine"]
    case = native.model + f" at {name_of(native, rest)}" * bool(rest)
    return (
        f"On {case}, {call} adds {duration((most.ratio - 1) * _median(native))} to the C++ "
        f"loop's {percentile_text(native, 'p50')}, which is {1 - 1 / most.ratio:.0%} of a call"
    )


def _convolutions(results: Sequence[Result]) -> str:
    rates = [result.conv.gflops_per_s for result in results if result.conv]
    shapes = len({result.workload.conv for result in results})
    span = " to ".join(dict.fromkeys(map(figure, (min(rates), max(rates)))))
    return f"{plural(shapes, 'convolution')} ran at {span} GFLOP/s in float32"
