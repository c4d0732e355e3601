"""The view of a comparison, and its verdicts in words."""

import math
from collections import Counter
from collections.abc import Iterator

from ... import engines
from ...core.metrics import is_higher_better, is_of_processes
from ...core.text import difference, factor_digits, figure, listing
from ...results.records import PERCENTILES, Change, Comparison, Report, Result
from ...stats.intervals import FEWEST_PROCESSES
from ...stats.ratios import statistic_of
from ..document import Line, Part
from ..figures import (
    amount,
    few_runs_note,
    figure_cells,
    metric_cells,
    metric_text,
    metric_title,
    metric_unit,
    percentile_title,
)
from ..html.plotting import Panel
from ..labels import case_names, labelled_table, shared_conditions, shared_folder, varying
from ..views import View
from .answers import agreement_text, answers_clause, by_output
from .engines import engine_table, loop_note, pairing_notes
from .layers import layer_parts
from .recording import by_model, effect_on_application

_USUAL_METRICS = ("median", "time_per_item")  # a headline need not name these
_METRIC_WORDS = {
    "median": "median time",
    "mean": "mean time",
    "time_per_item": "time per item",
    **{name: f"{percentile_title(name)} time" for name in PERCENTILES},
}
_METHOD_WORDS = {
    "blocks": "alternating blocks",
    "processes": "alternating whole processes",
    "unpaired": "UNPAIRED, from saved files: weaker evidence",
}

_NOTABLE_RATIO, _NOTABLE_AMOUNTS = 1.05, {"ns": 5e6, "bytes": 5e6}
_MAX_ADVISED_DURATION_S = 3600  # per side


def interval_text(comparison: Comparison) -> str:
    if comparison.interval is None:
        return "too few processes" if comparison.pairs < FEWEST_PROCESSES else "too few runs"
    return ratio_interval_text(*comparison.interval)


def ratio_interval_text(low: float, high: float, digits: int = 3) -> str:
    # The ends are rounded outwards, with enough digits that an end close to 1 is not shown as 1.
    nearest = min(abs(low - 1), abs(high - 1)) or 1
    digits = min(max(digits, math.ceil(-math.log10(nearest))), 6)
    scale = 10**digits
    low, high = math.floor(low * scale) / scale, math.ceil(high * scale) / scale
    return f"{low:.{digits}f} to {high:.{digits}f}"


def metric_words(comparison: Comparison | Change) -> str:
    return metric_phrase(comparison.metric)


def metric_phrase(metric: str) -> str:
    """Returns a metric's name as it is written in the middle of a sentence."""
    title = _METRIC_WORDS.get(metric) or metric_title(metric)
    return title[0].lower() + title[1:] if title[1:2].islower() else title


def is_decided(comparison: Comparison) -> bool:
    return comparison.verdict in ("faster", "slower")


def change_text(change: Comparison | Change) -> str:
    ratio = 1 / change.ratio if is_higher_better(change.metric) else change.ratio
    return difference(ratio, verdict_words(change.metric))


def change_with_interval(change: Comparison | Change) -> str:
    """Formats a change as "1.60× faster (1.46 to 1.76)", with the interval in the same terms."""
    if change.interval is None:
        return change_text(change)
    low, high = change.interval
    ends = (1 / high, 1 / low) if change.ratio <= 1 else (low, high)
    digits = factor_digits(max(change.ratio, 1 / change.ratio))
    return f"{change_text(change)} ({ratio_interval_text(*ends, digits)})"


def verdict_words(metric: str) -> tuple[str, str]:
    """Returns the words for the verdicts `faster` and `slower`, which suit only times and rates."""
    is_amount = metric_unit(metric) in ("bytes", "J")
    return ("smaller", "larger") if is_amount else ("faster", "slower")


def verdict_word(comparison: Comparison) -> str:
    words = dict(zip(("faster", "slower"), verdict_words(comparison.metric), strict=True))
    return words.get(comparison.verdict, comparison.verdict)


def further_changes(comparison: Comparison, baseline: Result, candidate: Result) -> str:
    """Names the figures of a process that have clearly changed, and by enough to matter."""
    text = ""
    for each in comparison.also:
        values = [statistic_of(row, each.metric) or 0 for row in (baseline, candidate)]
        unit = metric_unit(each.metric)
        low, high = each.interval or (1, 1)
        is_clear = max(low, 1 / high) >= _NOTABLE_RATIO
        if is_clear and abs(values[1] - values[0]) >= _NOTABLE_AMOUNTS.get(unit, 0):
            span = " to ".join(amount(value, unit) for value in values)
            text += f"; {metric_words(each)} {change_text(each)} ({span})"
    return text


def _negligible_note(comparison: Comparison) -> str:
    def is_small(ratio: float) -> bool:
        return abs(ratio - 1) <= comparison.margin

    if not is_small(comparison.ratio):
        return ""
    is_sure = comparison.interval is not None and all(map(is_small, comparison.interval))
    return f", {'' if is_sure else 'probably '}too small to matter"


def verdict_text(comparison: Comparison) -> str:
    verdict = comparison.verdict
    if is_decided(comparison):
        return change_text(comparison) + _negligible_note(comparison)
    return f"the same, within {comparison.margin * 100:g}%" if verdict == "same" else verdict


def _how_to_settle(comparison: Comparison, baseline: Result) -> str:
    if comparison.interval is None and comparison.pairs < FEWEST_PROCESSES:
        return "too few processes for an interval, so measure with more --processes"
    if comparison.interval is None:
        return "too few runs for an interval, so measure with a longer --duration"
    if comparison.more_time_factor is None:
        return "compare the models themselves to settle it"
    return longer_run_text(comparison.more_time_factor, comparison, baseline, "--margin")


def longer_run_text(factor: float, comparison: Comparison, baseline: Result, limit: str) -> str:
    """Advises how much longer to measure to reach a verdict.

    If that would take too long, it advises raising the flag named by `limit` instead.
    """
    seconds = factor * baseline.timed_ns / 1e9
    if seconds > _MAX_ADVISED_DURATION_S:
        return f"this much noise would take hours to settle, so stop other work or raise {limit}"
    pairs = min(math.ceil(factor * comparison.pairs), 1000)
    return (
        f"about {figure(factor)}× as long should settle it "
        f"(--duration {math.ceil(seconds)} --processes {pairs})"
    )


def affected_binaries_text(comparison: Comparison) -> str:
    """Says which of ONNX Runtime's two binaries a change between releases affects.

    The text is empty if only one binary was measured.
    """
    if (other := comparison.other_binary) is None:
        return ""
    engine = engines.find(other.engine)
    measured, remeasured = engines.find(engine.other_binary or "").binary, engine.binary
    if other.shares_change is None:
        return f"it affects {measured}, and perhaps {remeasured}"
    if other.shares_change:
        return f"it affects both {measured} and {remeasured}"
    return f"it affects {measured}, and not {remeasured}"


def binaries_note(comparison: Comparison) -> Iterator[Line]:
    if other := comparison.other_binary:
        ends = f" ({ratio_interval_text(*other.interval)})" if other.interval else ""
        binary = engines.find(other.engine).binary
        yield Line(
            f"ONNX Runtime has two binaries, and {affected_binaries_text(comparison)}: "
            f"in {binary}, the ratio "
            f"is {other.ratio:.3f}{ends}."
        )


def _side_and_pair_labels(report: Report) -> tuple[list[str], list[str]]:
    """Splits the labels into those that differ within a pair and those that tell pairs apart."""
    by_id = {result.id: result for result in report.results}
    pairs = [(by_id[each.baseline], by_id[each.candidate]) for each in report.comparisons]
    within = {name for pair in pairs for name in varying(pair)}
    names = varying([result for pair in pairs for result in pair])
    return [n for n in names if n in within], [n for n in names if n not in within]


def pair_names(report: Report) -> list[str]:
    side_labels, pair_labels = _side_and_pair_labels(report)
    ids = [result.id for result in report.results]
    side_name = dict(zip(ids, case_names(report.results, side_labels), strict=True))
    pair_name = dict(zip(ids, case_names(report.results, pair_labels), strict=True))
    return [
        (f"{pair_name[each.candidate]}: " if pair_labels else "")
        + f"{side_name[each.candidate]} against {side_name[each.baseline]}"
        for each in report.comparisons
    ]


class CompareView(View):
    """The view of a comparison, and the base of any view whose report may hold comparisons."""

    needs = "comparisons"

    def parts(self) -> Iterator[Part]:
        names = varying(self.results) or ["model"]
        side_labels, _ = _side_and_pair_labels(self.report)
        subject = shared_folder(self.results) if "model" in names else self.results[0].model
        yield Line(f"Comparison{': ' + subject if subject else ''}", "title")
        yield self.conditions()
        for name, each in zip(pair_names(self.report), self.report.comparisons, strict=True):
            yield Line(f"{name}: {self.finding(each)}")
            yield from binaries_note(each)
            yield from pairing_notes(
                name, [self.by_id[each.baseline], self.by_id[each.candidate]], each
            )
            yield from layer_parts(each.outputs)
            if is_decided(each) and not is_of_processes(each.metric):
                yield from effect_on_application(self.by_id[each.baseline], each.ratio)
        names.sort(key=lambda name: name in side_labels or name == "model")
        titles, speed, costs = self.time_titles(), [], []
        for result in self.measured:
            pair = self.by_candidate.get(result.id)
            speed.append(self._compared_cells(result) | self.verdict_cells(result))
            costs.append(
                figure_cells(result, "load", "memory", "file", "nodes on CPU")
                | metric_cells(result, every=True)
                | {"outputs": agreement_text(pair.outputs) if pair else ""}
            )
        yield labelled_table(self.measured, names, speed)
        yield self.ratio_note()
        yield from few_runs_note(
            self.measured, *(each.metric for each in self.report.comparisons), *titles
        )
        yield labelled_table(self.measured, names, costs)
        yield from engine_table(self.measured)
        yield from loop_note(self.measured)
        yield from by_model(self.measured)
        has_data = any(result.data_sets or result.recording for result in self.measured)
        yield from by_output(pair_names(self.report), self.report.comparisons, has_data)

    def summary(self) -> str:
        if not (comparisons := self.report.comparisons):
            return super().summary()
        pairs = list(zip(pair_names(self.report), comparisons, strict=True))
        if len(pairs) == 1:
            text = f"{pairs[0][0]}{self.unpaired_mark()}: {self.finding(comparisons[0])}"
            return "; ".join(filter(None, (text, affected_binaries_text(comparisons[0]))))
        counts = Counter(verdict_word(each) for each in comparisons)
        tally = listing(f"{count:,} {verdict}" for verdict, count in counts.most_common())
        text = f"Of {len(pairs):,} comparisons{self.unpaired_mark()}: {tally}"
        if differing := sum(bool(each.outputs and each.outputs.differs) for each in comparisons):
            text += f"; {differing:,} with DIFFERENT answers"
        if decided := [pair for pair in pairs if is_decided(pair[1])]:
            name, largest = max(decided, key=lambda pair: max(pair[1].ratio, 1 / pair[1].ratio))
            text += f". The largest is {name}: {self.finding(largest)}"
        return text

    def charts(self) -> Iterator[Panel]:
        for view in self.related:
            yield from view.charts()

    def _compared_cells(self, result: Result) -> dict[str, str]:
        """Returns the cells of the figures that the ratio was computed from.

        A comparison by another metric leaves out the wall times, which could contradict it.
        """
        names = dict.fromkeys(each.metric for each in self.report.comparisons)
        if all(map(is_of_processes, names)):
            return {
                metric_phrase(name): amount(statistic_of(result, name) or 0, metric_unit(name))
                for name in names
            }
        metrics = {name: result.metrics[name] for name in names if name in result.metrics}
        if metrics and len(metrics) == len(names):
            return {metric_title(name): metric_text(each) for name, each in metrics.items()}
        return figure_cells(result, *self.time_titles(), "runs/s")

    def time_titles(self) -> list[str]:
        """Returns the titles of the time columns, including the statistic that was compared."""
        names = dict.fromkeys(each.metric for each in self.report.comparisons)
        others = [percentile_title(n) for n in names if n == "mean" or n in PERCENTILES]
        return others if list(names) == ["mean"] else ["p50", *others]

    def finding(self, comparison: Comparison) -> str:
        rows = self.by_id[comparison.baseline], self.by_id[comparison.candidate]
        text = verdict_text(comparison) + further_changes(comparison, *rows)
        text += answers_clause(comparison.outputs)
        if comparison.unchanged:
            text += "; the model and settings are unchanged, so any difference is the machine's"
        elif comparison.verdict == "inconclusive":
            text += f"; {_how_to_settle(comparison, self.by_id[comparison.baseline])}"
        if comparison.metric in _USUAL_METRICS:
            return text
        return f"by {metric_words(comparison)}, {text}"

    def unpaired_mark(self) -> str:
        is_unpaired = any(each.method == "unpaired" for each in self.report.comparisons)
        return ", unpaired" if is_unpaired else ""

    def methods(self) -> str:
        used = (_METHOD_WORDS.get(each.method, each.method) for each in self.report.comparisons)
        return " or ".join(dict.fromkeys(used))

    def conditions(self) -> Line:
        text = shared_conditions(self.results)
        if pairs := sorted({comparison.pairs for comparison in self.report.comparisons}):
            count = " to ".join(map(str, dict.fromkeys([pairs[0], pairs[-1]])))
            processes = "process" if pairs == [1] else "processes"
            text += f"; {count} {processes} per side, {self.methods()}"
        return Line(text, "note")

    def verdict_cells(self, result: Result) -> dict[str, str]:
        if (each := self.by_candidate.get(result.id)) is None:
            return {"verdict": "baseline" if result.id in self.baselines else ""}
        interval = interval_text(each)
        return {
            "ratio": f"{each.ratio:.3f}",
            "95% interval": interval,
            "verdict": verdict_word(each),
        }

    def ratio_note(self) -> Line:
        first = self.report.comparisons[0]
        words = " or ".join(dict.fromkeys(map(metric_words, self.report.comparisons)))
        side = "above" if is_higher_better(first.metric) else "below"
        better = verdict_words(first.metric)[0]
        text = f"The ratio is a side's {words} over the baseline's: {side} 1 is {better}."
        return Line(text, "note")
