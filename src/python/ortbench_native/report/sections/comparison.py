"""Verdicts, and what Python costs."""

from __future__ import annotations

import math
from collections.abc import Iterator

from ... import engines
from ...core.text import duration, figure, plural, size
from ...records import Agreement, Comparison, Report, Result
from ..document import Line, Part, Table
from ..labels import (
    case_names,
    column_title,
    fallback_text,
    label_columns,
    shared_conditions,
    varying,
)

METHODS = {
    "blocks": "alternating blocks",
    "processes": "alternating whole processes",
    "unpaired": "UNPAIRED, from saved files: weaker evidence",
}


def interval_text(comparison: Comparison) -> str:
    if comparison.interval is None:
        return "too few processes"
    low, high = comparison.interval
    # Rounding outwards, with enough digits that an end is never shown as 1 unless it is.
    nearest = min(abs(low - 1), abs(high - 1)) or 1
    digits = min(max(3, math.ceil(-math.log10(nearest))), 6)
    scale = 10**digits
    low, high = math.floor(low * scale) / scale, math.ceil(high * scale) / scale
    return f"{low:.{digits}f} to {high:.{digits}f}"


def agreement_text(outputs: Agreement | None) -> str:
    if outputs is None:
        return "not compared"
    if outputs.status in ("identical", "random", "incomparable") or outputs.max_abs_error is None:
        return {"random": "random by design", "incomparable": "DIFFERENT shapes"}.get(
            outputs.status, outputs.status.replace("different", "DIFFERENT")
        )
    cosine = (
        "" if outputs.cosine is None else f", cosine {math.floor(outputs.cosine * 1e5) / 1e5:.5f}"
    )
    word = "close" if outputs.status == "close" else "DIFFERENT"
    return f"{word}: error {outputs.max_abs_error:.2g}{cosine}"


def finding(comparison: Comparison, baseline: Result) -> str:
    ratio, verdict = comparison.ratio, comparison.verdict
    if verdict in ("faster", "slower"):
        factor = max(ratio, 1 / ratio)
        amount = f"{factor:.2f}×" if factor >= 1.5 else f"{abs(ratio - 1):.1%}"
        amount = f"{abs(ratio - 1):.2%}" if abs(ratio - 1) < 0.001 else amount
        differs = comparison.outputs and comparison.outputs.status in ("different", "incomparable")
        return f"{amount} {verdict}" + (", with DIFFERENT answers" if differs else "")
    if verdict == "same":
        return f"the same, within {comparison.margin * 100:g}%"
    if comparison.more_time_factor is None:
        return "inconclusive; measure with more --processes"
    seconds = comparison.more_time_factor * baseline.timed_ns / 1e9
    pairs = min(math.ceil(comparison.more_time_factor * comparison.pairs), 1000)
    return (
        f"inconclusive; about {figure(comparison.more_time_factor)}× as long should settle it "
        f"(--duration {math.ceil(seconds)} --processes {pairs})"
    )


def method_line(report: Report) -> Line:
    pairs = sorted({comparison.pairs for comparison in report.comparisons})
    count = " to ".join(map(str, dict.fromkeys([pairs[0], pairs[-1]])))
    methods = " or ".join(
        dict.fromkeys(METHODS.get(c.method, c.method) for c in report.comparisons)
    )
    processes = "process" if pairs == [1] else "processes"
    return Line(
        f"{shared_conditions(report.results)}; {count} {processes} a side, {methods}", "note"
    )


def _sides_and_rest(report: Report) -> tuple[list[str], list[str]]:
    """The labels that differ within a pair, and those that only tell pairs apart."""
    by_id = {result.id: result for result in report.results}
    pairs = [(by_id[each.baseline], by_id[each.candidate]) for each in report.comparisons]
    within = {name for pair in pairs for name in varying(pair)}
    names = varying([result for pair in pairs for result in pair])
    return [n for n in names if n in within], [n for n in names if n not in within]


def pair_names(report: Report) -> list[str]:
    sides, rest = _sides_and_rest(report)
    ids = [result.id for result in report.results]
    called, where = (
        dict(zip(ids, case_names(report.results, each), strict=True)) for each in (sides, rest)
    )
    return [
        f"{where[each.candidate]}: " * bool(rest)
        + f"{called[each.candidate]} against {called[each.baseline]}"
        for each in report.comparisons
    ]


def comparisons(report: Report) -> Iterator[Part]:
    by_id = {result.id: result for result in report.results}
    names = varying(report.results) or ["model"]
    sides = _sides_and_rest(report)[0]
    rest = [name for name in names if name not in sides and name != "model"]
    cells, folder = label_columns(report.results, names)
    labels = {
        r.id: dict(zip(names, row, strict=True))
        for r, row in zip(report.results, cells, strict=True)
    }
    subject = folder if "model" in names else report.results[0].model
    yield Line(f"Comparison{': ' + subject if subject else ''}", "title")
    yield method_line(report)
    for name, comparison in zip(pair_names(report), report.comparisons, strict=True):
        yield Line(f"{name}: {finding(comparison, by_id[comparison.baseline])}")
    baselines = {comparison.baseline for comparison in report.comparisons}
    verdicts = {each.candidate: each for each in report.comparisons}
    columns = [*rest, *(name for name in names if name not in rest)]
    speed, beside = [], []
    has_devices = any(map(fallback_text, report.results))
    for result in report.results:
        if result.status != "ok" or not result.latency_ns:
            continue
        label, each = [labels[result.id][name] for name in columns], verdicts.get(result.id)
        judged = [f"{each.ratio:.3f}", interval_text(each), each.verdict] if each else ["", "", ""]
        judged[2] = judged[2] or "baseline" * (result.id in baselines)
        speed.append(
            [*label, duration(result.latency_ns.p50), figure(result.throughput_per_s or 0), *judged]
        )
        beside.append([
            *label,
            duration(result.load_ns or 0),
            size(result.peak_memory_bytes or 0),
            size(result.model_bytes or 0),
            *[fallback_text(result)] * has_devices,
            agreement_text(each.outputs) if each else "",
        ])  # fmt: skip
    titles = [*map(column_title, columns)]
    yield Table([*titles, "p50", "runs/s", "ratio", "95% interval", "verdict"], speed, len(titles))
    yield Line("The ratio is a side's time over the baseline's: below 1 is faster.", "note")
    facts = ["load", "memory", "file", *["nodes on CPU"] * has_devices, "outputs"]
    yield Table([*titles, *facts], beside, len(titles))


def overhead(report: Report) -> Iterator[Part]:
    rest = [name for name in varying(report.results) if name != "engine"]
    by_id, verdicts = (
        {r.id: r for r in report.results},
        {c.candidate: c for c in report.comparisons},
    )
    results = [result for result in report.results if result.status == "ok" and result.latency_ns]
    rows = []
    for result, label in zip(results, label_columns(results, rest)[0], strict=True):
        assert result.latency_ns is not None
        row = [*label, engines.find(result.engine).title, duration(result.latency_ns.p50)]
        if (each := verdicts.get(result.id)) and (native := by_id[each.baseline].latency_ns):
            extra = (each.ratio - 1) * native.p50
            found = each.verdict in ("faster", "slower")
            row += [
                f"{'+' if extra >= 0 else '-'}{duration(abs(extra))}" + "?" * (not found),
                f"{1 - 1 / each.ratio:.1%}" + "?" * (not found),
                f"{each.ratio:.3f}",
                interval_text(each),
            ]
        rows.append(row + [""] * (len(rest) + 6 - len(row)))
    yield Line(f"What Python costs: {report.results[0].model}", "title")
    yield method_line(report)
    header = [*map(column_title, rest), "caller", "p50", "extra", "share", "ratio", "95% interval"]
    yield Table(header, rows, len(rest) + 1)
    yield Line(
        "Extra is a call's time beyond the C++ loop's; share is that part of the call.", "note"
    )
    if unsure := sum(each.verdict not in ("faster", "slower") for each in report.comparisons):
        yield Line(f"? Within the noise: {plural(unsure, 'interval')} with 1 inside.", "note")
