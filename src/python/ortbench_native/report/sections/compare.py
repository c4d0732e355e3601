"""The view of a comparison."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from ...core.metrics import is_of_processes
from ...core.text import listing
from ...results.records import PERCENTILES, Comparison, Report, Result
from ...stats.ratios import statistic_of
from ...stats.verdicts import as_cost
from ..document import Line, Part, Table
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
from ..labels import case_names, labelled_table, labels_of, varying
from ..views import View
from .answers import NO_DATA_NOTE, agreement_text, answers_clause, by_output, worst_samples
from .engines import engine_table, loop_note, pairing_notes
from .layers import layer_parts
from .recording import by_model, effect_on_application
from .results import folder_note
from .verdicts import (
    affected_binaries_text,
    binaries_note,
    change_with_interval,
    further_changes,
    how_to_settle,
    is_decided,
    metric_phrase,
    metric_words,
    verdict_text,
    verdict_word,
)

_USUAL_METRICS = ("median", "time_per_item")  # a headline need not name these
_METHOD_WORDS = {
    "blocks": "alternating blocks",
    "processes": "alternating whole processes",
    "unpaired": "UNPAIRED, from saved files: weaker evidence",
}
_MOST_FINDINGS = 12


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

    def findings(self) -> list[str]:
        """Returns a sentence for each pair."""
        named = zip(pair_names(self.report), self.report.comparisons, strict=True)
        return [f"{name}{self.unpaired_mark()}: {self.finding(each)}" for name, each in named]

    def subject(self) -> str:
        """Returns the start of a headline, which names the model unless the sides' names do."""
        if "model" in varying(self.results):
            return ""
        return f"On {labels_of(self.results[0])['model']}, "

    def summary(self) -> str:
        if not (comparisons := self.report.comparisons):
            return super().summary()
        if len(comparisons) == 1:
            clauses = self.findings()[0], affected_binaries_text(comparisons[0])
            return self.subject() + "; ".join(filter(None, clauses))
        if len(self.baselines) == 1 and (best := self._best_side_text()):
            return self.subject() + best
        counts = Counter(verdict_word(each) for each in comparisons)
        tally = listing(f"{count:,} {verdict}" for verdict, count in counts.most_common())
        text = f"{self.subject()}{len(comparisons):,} comparisons{self.unpaired_mark()}: {tally}"
        if differing := sum(bool(each.outputs and each.outputs.differs) for each in comparisons):
            text += f"; {differing:,} with DIFFERENT answers"
        named = zip(pair_names(self.report), comparisons, strict=True)
        if decided := [pair for pair in named if is_decided(pair[1])]:
            name, largest = max(decided, key=lambda pair: max(pair[1].ratio, 1 / pair[1].ratio))
            text += f". The largest is {name}: {self.finding(largest)}"
        return text

    def _best_side_text(self) -> str:
        """Names the best side of one group, or returns "" if there is none."""
        comparisons = self.report.comparisons
        if len(comparisons) > len(self.by_candidate):
            return ""
        names = dict(zip(self.by_id, self.case_names(), strict=True))
        best = min(comparisons, key=lambda each: as_cost(each).ratio)
        by = "" if best.metric in _USUAL_METRICS else f" by {metric_words(best)}"
        count = f"of {len(comparisons) + 1}{by}{self.unpaired_mark()}"
        if all(each.verdict == "slower" for each in comparisons):
            return f"{names[best.baseline]} is the best {count}"
        if best.verdict != "faster":
            return f"{names[best.baseline]} is the best {count}, or as good within the noise"
        finding = verdict_text(best) + answers_clause(best.outputs)
        winner, baseline = names[best.candidate], names[best.baseline]
        return f"{winner} measures best {count}. Against {baseline}: {finding}"

    def further_answers(self) -> Iterator[Line]:
        if not self.report.comparisons:
            yield from super().further_answers()
        elif len(findings := self.findings()) > 1:
            yield from (Line(f"{text}.") for text in findings[:_MOST_FINDINGS])

    def brief(self) -> Iterable[Part]:
        return self._brief_comparison() if type(self) is CompareView else self.parts()

    def _brief_comparison(self) -> Iterator[Part]:
        comparisons = self.report.comparisons
        yield from self._pair_notes()
        if len(comparisons) == 1:
            yield from worst_samples(comparisons[0].outputs)
        yield self._speed_table("load", "memory", has_verdicts=len(comparisons) > _MOST_FINDINGS)
        yield from few_runs_note(self.measured, *self._shown_statistics())
        yield from loop_note(self.measured)
        losses = [c.outputs.loss for c in comparisons if c.outputs and c.outputs.differs]
        if any(loss and not loss.is_on_data for loss in losses):
            yield NO_DATA_NOTE

    def parts(self) -> Iterator[Part]:
        yield from self._pair_notes()
        yield self._speed_table("runs/s", has_verdicts=True)
        yield from folder_note(self.results)
        yield from few_runs_note(self.measured, *self._shown_statistics())
        costs = []
        for result in self.measured:
            pair = self.by_candidate.get(result.id)
            costs.append(
                figure_cells(result, "load", "memory", "file", "nodes on CPU")
                | metric_cells(result, every=True)
                | {"outputs": agreement_text(pair.outputs) if pair else ""}
            )
        yield labelled_table(self.measured, self._row_labels(), costs).titled("Costs and answers")
        yield from engine_table(self.measured)
        yield from loop_note(self.measured)
        yield from by_model(self.measured)
        has_data = any(result.data_sets or result.recording for result in self.measured)
        yield from by_output(pair_names(self.report), self.report.comparisons, has_data)

    def advice(self) -> Iterator[Line]:
        """Says how to settle the first inconclusive pair. A gate's own reasons say that too."""
        unsettled = [c for c in self.report.comparisons if c.verdict == "inconclusive"]
        if unsettled and not unsettled[0].unchanged and not self.report.gate:
            text = how_to_settle(unsettled[0], self.by_id[unsettled[0].baseline])
            yield Line(f"Next: {text}.", "advice")

    def _pair_notes(self) -> Iterator[Part]:
        for name, each in zip(pair_names(self.report), self.report.comparisons, strict=True):
            baseline, candidate = self.by_id[each.baseline], self.by_id[each.candidate]
            yield from binaries_note(each)
            yield from pairing_notes(name, [baseline, candidate], each)
            yield from layer_parts(each.outputs)
            if is_decided(each) and not is_of_processes(each.metric):
                yield from effect_on_application(baseline, each.ratio)

    def _row_labels(self) -> list[str]:
        side_labels, _ = _side_and_pair_labels(self.report)
        names = varying(self.results) or ["model"]
        return sorted(names, key=lambda name: name in side_labels or name == "model")

    def _shown_statistics(self) -> list[str]:
        return [*(each.metric for each in self.report.comparisons), *self.time_titles()]

    def _speed_table(self, *further_titles: str, has_verdicts: bool) -> Table:
        """The verdicts come first, so that a narrow screen shows them."""
        rows = [
            (self.verdict_cells(result) if has_verdicts else {})
            | self._compared_cells(result, further_titles)
            for result in self.measured
        ]
        return labelled_table(self.measured, self._row_labels(), rows).titled("Verdicts")

    def charts(self) -> Iterator[Panel]:
        for view in self.related:
            yield from view.charts()

    def _compared_cells(self, result: Result, further_titles: Sequence[str]) -> dict[str, str]:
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
        return figure_cells(result, *self.time_titles(), *further_titles)

    def time_titles(self) -> list[str]:
        """Returns the titles of the time columns, including the statistic that was compared."""
        names = dict.fromkeys(each.metric for each in self.report.comparisons)
        others = [percentile_title(n) for n in names if n == "mean" or n in PERCENTILES]
        return others if list(names) == ["mean"] else ["p50", *others]

    def finding(self, comparison: Comparison) -> str:
        rows = self.by_id[comparison.baseline], self.by_id[comparison.candidate]
        text = verdict_text(comparison) + answers_clause(comparison.outputs)
        text += further_changes(comparison, *rows)
        if comparison.unchanged:
            text += "; the model and settings are unchanged, so any difference is the machine's"
        if comparison.metric in _USUAL_METRICS:
            return text
        return f"by {metric_words(comparison)}, {text}"

    def unpaired_mark(self) -> str:
        is_unpaired = any(each.method == "unpaired" for each in self.report.comparisons)
        return ", unpaired" if is_unpaired else ""

    def methods(self) -> str:
        used = (_METHOD_WORDS.get(each.method, each.method) for each in self.report.comparisons)
        return " or ".join(dict.fromkeys(used))

    def conditions(self) -> str:
        text = super().conditions()
        if pairs := sorted({comparison.pairs for comparison in self.report.comparisons}):
            count = " to ".join(map(str, dict.fromkeys([pairs[0], pairs[-1]])))
            processes = "process" if pairs == [1] else "processes"
            text += f"; {count} {processes} per side, {self.methods()}"
        return text

    def verdict_cells(self, result: Result) -> dict[str, str]:
        if (each := self.by_candidate.get(result.id)) is None:
            return {"change": "", "verdict": "baseline" if result.id in self.baselines else ""}
        return {"change": change_with_interval(each), "verdict": verdict_word(each)}
