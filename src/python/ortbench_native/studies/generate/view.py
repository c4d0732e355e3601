"""The view of token generation."""

import math
from collections.abc import Iterable, Iterator, Sequence

from ...core.text import duration, plural, size
from ...report.document import Line, Pairs, Part, Table
from ...report.figures import NO_INTERVAL, amount, figure_cells, latency_of, metric_text
from ...report.html import plotting as p
from ...report.html.plotting import Chart, Panel
from ...report.labels import case_names, labelled_table, varying
from ...report.sections.answers import agreement_text, answers_clause, by_output
from ...report.sections.compare import CompareView, pair_names
from ...report.sections.detail import inputs_table, sampled_text
from ...report.sections.memory import memory_figures
from ...report.sections.results import folder_note
from ...report.sections.verdicts import change_with_interval, is_decided, verdict_text
from ...results.records import Comparison, GenerationFigures, MetricValue, Result
from ...stats.generation import crossover
from ...stats.intervals import mean_interval
from .charts import phase_bars, step_curves

_FEWEST_STEPS_FOR_P99 = 1000
_CACHES = {
    "shared": "in one shared buffer, of which each step writes only its own part",
    "growing": "growing: the model copies it whole in each step",
    "fixed": "of states with a fixed size",
    "none": "none: each step takes all the tokens again",
}
_PHASES = {"ttft_ns": "to the first token", "decode_step_ns": "to decode"}
_COLUMNS = {
    "ttft_ns": "first token",
    "encoder_ns": "encoder",
    "prefill_tokens_per_s": "prefill tokens/s",
    "decode_step_ns": "step",
    "decode_tokens_per_s": "decode tokens/s",
    "real_time_factor": "real-time factor",
}
_MAIN_COLUMNS = ("ttft_ns", "decode_tokens_per_s", "real_time_factor")
_MAIN_FIGURES = (
    "Generated", "Encoder", "Prefill", "Real-time factor", "In all", "Peak memory", "Load time",
    "Text",
)  # fmt: skip


def _figures(result: Result) -> GenerationFigures:
    assert result.generation is not None
    return result.generation


def _request_text(result: Result) -> str:
    figures = _figures(result)
    source = "its encoder's input"
    if figures.prompt or figures.audio_seconds:
        source = (
            f"a prompt of {figures.prompt:,}"
            if figures.prompt
            else f"{figures.audio_seconds:.3g} s of audio"
        )
    depth = f" at depth {figures.depth:,}" if figures.depth else ""
    batch = f", batch {result.batch}" if (result.batch or 1) > 1 else ""
    return f"{plural(figures.tokens, 'token')} after {source}{depth}{batch}"


def _step_text(result: Result, name: str) -> str:
    is_unsure = name == "p99" and _figures(result).steps_timed < _FEWEST_STEPS_FOR_P99
    metric = result.metrics.get(f"decode_step_{name}_ns")
    return metric_text(metric) + ("*" if is_unsure else "") if metric else ""


def _asked_tokens(result: Result) -> int | None:
    return result.workload.generation.tokens if result.workload.generation else None


def _logits_text(result: Result) -> str:
    return {True: "every position", False: "last position", None: ""}[_figures(result).all_logits]


def _cache_text(figures: GenerationFigures, kind: str) -> str:
    growing = figures.cache_bytes - figures.fixed_cache_bytes
    if figures.cache == "none":
        return kind
    if not (growing and figures.fixed_cache_bytes):
        return f"{size(figures.cache_bytes)} {kind}"
    return f"{size(figures.fixed_cache_bytes)} of a fixed size, and {size(growing)} {kind}"


class GenerateView(CompareView):
    needs = "results"
    shows_scaling = False

    @property
    def _generated(self) -> list[Result]:
        return [result for result in self.measured if result.generation]

    def further_answers(self) -> Iterator[Line]:
        if len({each.candidate for each in self.report.comparisons}) > 1:
            yield from (Line(f"{text}.") for text in self.findings())
        yield from (Line(f"{text}.") for text in self._crossovers())

    def brief(self) -> Iterator[Part]:
        rows = self._generated
        if len(self.results) == 1 and rows:
            yield Pairs([each for each in self._pairs(rows[0]) if each[0] in _MAIN_FIGURES])
        elif rows:
            yield self._times_table(rows)
            yield from self._request_note(rows)
        yield from self._audio_note(rows)

    def parts(self) -> Iterator[Part]:
        if not (rows := self._generated):
            return
        if len(self.results) == 1:
            yield inputs_table(rows[0].inputs)
            yield Pairs(list(self._pairs(rows[0])))
        else:
            yield from self._tables(rows)
        yield from self._notes(rows)

    def _pairs(self, result: Result) -> Iterator[tuple[str, str]]:
        figures, metrics = _figures(result), result.metrics

        def text(name: str) -> str:
            return metric_text(metrics[name]) if name in metrics else ""

        yield "Generated", _request_text(result)
        logits = f"; logits for the {_logits_text(result)}".replace("the every", "every")
        yield "First token", text("ttft_ns") + ("" if figures.all_logits is None else logits)
        rows = {
            "Encoder": text("encoder_ns"),
            "Prefill": text("prefill_tokens_per_s"),
            "Decode": text("decode_tokens_per_s"),
            "Real-time factor": text("real_time_factor"),
        }
        yield from ((title, value) for title, value in rows.items() if value)
        if curve := figures.step_curve:
            p50, p99 = _step_text(result, "p50"), _step_text(result, "p99")
            yield "Step", f"mean {text('decode_step_ns')}, p50 {p50}, p99 {p99}"
            points = dict.fromkeys((curve[0], curve[len(curve) // 2], curve[-1]))
            yield (
                "By context",
                ", ".join(f"{duration(ns)} at {plural(n, 'token')}" for n, ns in points),
            )
        means = [process.mean_ns or process.median_ns for process in result.processes]
        whole = MetricValue(value=latency_of(result).mean, unit="ns", interval=mean_interval(means))
        yield "In all", metric_text(whole)
        yield "Cache", _cache_text(figures, _CACHES.get(figures.cache, figures.cache))
        yield from memory_figures(result)
        yield "Load time", duration(result.load_ns or 0)
        yield "Our own work", f"{figures.own_share:.2%} of the time, between the calls"
        yield "Sampled", sampled_text(result)
        if figures.text is not None:
            yield "Text", figures.text

    def _table(self, rows: Sequence[Result], cells: Iterable[dict[str, str]], title: str) -> Table:
        return labelled_table(rows, varying(self.results) or ["model"], cells).titled(title)

    def _times_table(self, rows: Sequence[Result], names: Iterable[str] = _MAIN_COLUMNS) -> Table:
        cells = (
            {
                _COLUMNS[n]: metric_text(r.metrics[n], with_unit=False)
                for n in names
                if n in r.metrics
            }
            for r in rows
        )
        return self._table(rows, cells, "Speed")

    def _tables(self, rows: Sequence[Result]) -> Iterator[Part]:
        costs = []
        for result in rows:
            figures, pair = _figures(result), self.by_candidate.get(result.id)
            costs.append(
                {f"step {name}": _step_text(result, name) for name in ("p50", "p99")}
                | {"logits": _logits_text(result)}
                | {"cache": _cache_text(figures, figures.cache)}
                | figure_cells(result, "memory")
                | {"answers": agreement_text(pair.outputs) if pair else ""}
            )
        yield self._times_table(rows, _COLUMNS)
        yield from folder_note(self.results)
        yield self._table(rows, costs, "Steps, memory and answers")
        if comparisons := self.report.comparisons:
            cells = [
                (name, self._phase(each), change_with_interval(each), each.verdict)
                for name, each in zip(pair_names(self.report), comparisons, strict=True)
            ]
            yield Table(("pair", "time", "change", "verdict"), cells, 2, "Verdicts")
            losses = [c.outputs.loss for c in comparisons if c.outputs and c.outputs.loss]
            has_text = all(loss.is_on_data for loss in losses)
            yield from by_output(pair_names(self.report), comparisons, has_text)
        named = zip(case_names(rows), map(_figures, rows), strict=True)
        if texts := [(name, each.text) for name, each in named if each.text is not None]:
            yield Pairs(texts)

    def _request_note(self, rows: Sequence[Result]) -> Iterator[Line]:
        requests = dict.fromkeys(map(_request_text, rows))
        if len(self.results) > 1 and len(requests) == 1:
            yield Line(f"Each generates {next(iter(requests))}.", "note")

    def _notes(self, rows: Sequence[Result]) -> Iterator[Line]:
        yield from self._request_note(rows)
        has_interval = all(result.metrics["ttft_ns"].interval for result in rows)
        missing = "" if has_interval else f" Without one, there are {NO_INTERVAL}."
        yield Line(f"Times are means. A ± is the 95% interval across processes.{missing}", "note")
        if any(_step_text(result, "p99").endswith("*") for result in rows):
            yield Line("* Too few steps for this percentile: under 10 lie beyond it.", "note")
        if any(_figures(result).cache == "growing" for result in rows) and len(self.results) > 1:
            yield Line("A growing cache is copied whole in each step; a shared one is not.", "note")
        yield from self._audio_note(rows)

    def _audio_note(self, rows: Sequence[Result]) -> Iterator[Line]:
        if any(_figures(result).audio_seconds and not _asked_tokens(result) for result in rows):
            yield Line("30 s of speech is about 100 tokens; give --tokens for that.", "note")

    def _phase(self, comparison: Comparison) -> str:
        return _PHASES.get(comparison.metric, f"by {comparison.metric}")

    def _phases_by_pair(self) -> list[tuple[str, list[Comparison]]]:
        pairs: dict[tuple[str, str], list[Comparison]] = {}
        for name, each in zip(pair_names(self.report), self.report.comparisons, strict=True):
            pairs.setdefault((each.candidate, name), []).append(each)
        return [(name, phases) for (_, name), phases in pairs.items()]

    def findings(self) -> list[str]:
        found = []
        for name, phases in self._phases_by_pair():
            verdicts = " and ".join(f"{verdict_text(each)} {self._phase(each)}" for each in phases)
            answers = answers_clause(phases[0].outputs)
            found.append(f"{name}{self.unpaired_mark()}: {verdicts}{answers}")
        return found

    def _crossovers(self) -> Iterator[str]:
        """Yields a sentence for each pair whose winner depends on the lengths."""
        pairs = self._phases_by_pair()
        for name, phases in pairs:
            if len(phases) == 2 and all(map(is_decided, phases)):
                prefix = f"{name}: " if len(pairs) > 1 else ""
                yield from (prefix + text for text in self._crossover(*phases))

    def _crossover(self, first: Comparison, step: Comparison) -> Iterator[str]:
        baseline = self.by_id[first.baseline]
        gaps = [(c.ratio - 1) * baseline.metrics[c.metric].value for c in (first, step)]
        figures = _figures(baseline)
        if (found := crossover(gaps[0], gaps[1], figures.prompt or 0, figures.tokens)) is None:
            return
        answers, prompts = ("over", "under") if step.verdict == "faster" else ("under", "over")
        # For a one-token answer, the side with the faster first token always wins.
        tokens = max(found.tokens, 2)
        context = figures.context or math.inf
        has_encoder = "encoder_ns" in baseline.metrics
        if not has_encoder and figures.depth + (figures.prompt or 0) + tokens > context:
            outcome = "loses" if step.verdict == "faster" else "wins"
            yield f"In all, it {outcome} for every answer to this prompt that fits the context"
            return
        text = f"In all, it wins for answers of {answers} about {tokens:,.0f} tokens"
        if figures.prompt and found.prompt + (0 if has_encoder else figures.tokens) <= context:
            text += (
                f" to this prompt, and for prompts of {prompts} about {found.prompt:,.0f} tokens "
                f"with an answer of {figures.tokens:,}"
            )
        yield text

    def summary(self) -> str:
        if len({each.candidate for each in self.report.comparisons}) == 1:
            return self.subject() + self.findings()[0]
        if self.report.comparisons or not self._generated:
            return super().summary()

        def span(name: str) -> str:
            found = sorted(
                (r.metrics[name] for r in self._generated if name in r.metrics),
                key=lambda m: m.value,
            )
            if len(found) == 1:
                return metric_text(found[0])
            return " to ".join(
                dict.fromkeys(amount(m.value, m.unit) for m in found[:1] + found[-1:])
            )

        rates = span("decode_tokens_per_s")
        text = f"{self.results[0].model} takes {span('ttft_ns')} to the first token"
        return text + (f", and then decodes {rates}" if rates else "")

    def charts(self) -> Iterator[Panel]:
        cases = list(zip(case_names(self._generated), self._generated, strict=True))
        if not cases:
            return
        titles, pages = zip(*p.pages(cases, p.COLOURS), strict=True)
        charts = [Chart("Time of a generation", "", list(map(phase_bars, pages)))]
        if any(_figures(result).step_curve for _, result in cases):
            note = "Each point is the mean over all runs."
            charts.append(Chart("Step time against context", note, list(map(step_curves, pages))))
        yield Panel(charts, titles, "Cases")
