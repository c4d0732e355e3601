"""The outcome of `optimize`."""

from collections.abc import Iterator, Sequence

from ...core.metrics import is_of_processes
from ...core.text import difference, listing, plural, size
from ...report.document import Line, Part, table_of
from ...report.figures import amount, metric_unit
from ...report.html import plotting as p
from ...report.html.plotting import Chart, Panel
from ...report.labels import shared_conditions
from ...report.sections.answers import amount_text, answers_text, limit_text
from ...report.sections.recording import effect_on_application
from ...report.sections.verdicts import change_with_interval, metric_words
from ...report.views import View
from ...results.records import Candidate, Comparison, Report
from ...stats.ratios import statistic_of

_BRIEF_CANDIDATES = 5
_MARKERS = {
    "beyond the limit": {"color": "@muted", "symbol": "x", "size": 8},
    "within the limit": {"color": p.colour(2), "symbol": "circle", "size": 9},
    "original": {"color": p.colour(1), "symbol": "square", "size": 11},
    "chosen": {"color": p.colour(0), "symbol": "star", "size": 16},
}


def _loss_cell(candidate: Candidate) -> str:
    if (found := candidate.answers) is None:
        return ""
    if found.agrees:
        return "rounding"
    return amount_text(found.loss.value, found.loss.name) if found.loss else found.status


class OptimizeView(View):
    needs = "optimization"
    shows_scaling = shows_ratios = names_warnings = False

    def __init__(self, report: Report, kind: str) -> None:
        super().__init__(report, kind)
        assert report.optimization is not None
        self._found = report.optimization
        self._confirmed = self.by_candidate.get(self._found.winner or "")
        losses = (each.answers.loss for each in self._found.candidates if each.answers)
        self._loss_name = next((loss.name for loss in losses if loss), "")

    def shapes(self) -> Iterator[Part]:
        return iter(())

    def headline(self) -> str:
        found, confirmed = self._found, self._confirmed
        if confirmed and confirmed.outputs:
            return (
                f"Wrote {found.file}: {self._gain(confirmed)}; {answers_text(confirmed.outputs)}."
            )
        if found.reason:
            return f"Keep the original {found.model}: {found.reason}."
        return f"Optimising {found.model} did not finish, so nothing was written."

    def _gain(self, confirmed: Comparison) -> str:
        rows = self.by_id[confirmed.baseline], self.by_id[confirmed.candidate]
        text = change_with_interval(confirmed)
        if self._found.objective == "size":
            ratio = self._chosen_bytes() / self._found.model_bytes
            return f"{difference(ratio, ('smaller', 'larger'))}, and {text}"
        if is_of_processes(confirmed.metric) or rows[0].generation:
            unit = metric_unit(confirmed.metric)
            span = " to ".join(
                amount(statistic_of(row, confirmed.metric) or 0, unit) for row in rows
            )
            return f"{metric_words(confirmed)} {text}, from {span}"
        return text

    def _chosen_bytes(self) -> int:
        chosen = (each for each in self._found.candidates if each.recipe == self._found.recipe)
        return next(chosen).model_bytes or 0

    def conditions(self) -> str:
        return shared_conditions(self.measured[:1]) if self.measured else ""

    def further_answers(self) -> Iterator[Line]:
        found = self._found
        yield from self._evidence()
        if found.recipe:
            kept = f" ({listing(found.kept_float, 3)})" if found.kept_float else ""
            yield Line(f"Recipe: {found.recipe.title}{kept}.")
            if found.further_files:
                yield Line(f"Beside it: {listing(found.further_files, 4)}.")

    def brief(self) -> Iterator[Part]:
        return self._table(self._ordered()[:_BRIEF_CANDIDATES])

    def parts(self) -> Iterator[Part]:
        yield from self._table(self._ordered())
        for each in self._found.candidates:
            if each.error:
                yield Line(f"{each.recipe.title} failed: {each.error}.", "note")

    def _table(self, shown: Sequence[Candidate]) -> Iterator[Part]:
        if shown:
            rows = [self._original_cells(), *map(self._cells, shown)]
            yield table_of(rows, 2).titled("Every candidate")
            on = "" if self._found.sets else ", on generated inputs"
            count = len(self._found.candidates)
            part = f" for {len(shown)} of {count} candidates" if len(shown) < count else ""
            yield Line(f"The table has the search's rougher figures{part}{on}.", "note")

    def _evidence(self) -> Iterator[Line]:
        found, confirmed = self._found, self._confirmed
        if not (confirmed and confirmed.outputs):
            return
        loss = confirmed.outputs.loss
        if loss and loss.is_on_data and not confirmed.outputs.agrees:
            noun = "passage" if loss.name == "kl" else "sample"
            samples, limit = plural(loss.samples, noun), limit_text(found.max_loss, loss.name)
            if found.is_loss_shown:
                yield Line(f"That is within {limit}, on {samples} that the search never saw.")
            else:
                yield Line(
                    f"The {samples} that the search never saw are too few to show that it is "
                    f"within {limit}; give more --data to be sure.",
                    "warning",
                )
        if replay := self.by_candidate.get(found.application or ""):
            yield Line(f"The recording's replay is {change_with_interval(replay)} with it.")
            yield from effect_on_application(self.by_id[replay.baseline], replay.ratio)

    def _ordered(self) -> list[Candidate]:
        def rank(each: Candidate) -> tuple[bool, bool, float]:
            return each.recipe != self._found.recipe, bool(each.error), each.relative_cost or 9

        return sorted(self._found.candidates, key=rank)

    def _original_cells(self) -> dict[str, str]:
        peak = self._found.peak_memory_bytes
        cells = {"recipe": "original", "outcome": "" if self._found.file else "kept"}
        cells |= {"cold start": "1.00×" if self._found.objective == "cold-start" else ""}
        cells |= {"speed": "1.00×", "loss": "", "size": size(self._found.model_bytes)}
        return cells | {"memory": size(peak) if peak else ""}

    def _outcome(self, each: Candidate) -> str:
        if each.recipe == self._found.recipe:
            return "chosen"
        if each.error or each.rejection:
            return "failed" if each.error else "unconfirmed"
        return "within" if each.is_within else "too lossy" if each.answers else ""

    def _cells(self, each: Candidate) -> dict[str, str]:
        is_start = self._found.objective == "cold-start" and each.relative_cost
        return {
            "recipe": each.recipe.title,
            "outcome": self._outcome(each),
            "cold start": f"{1 / (each.relative_cost or 1):.2f}×" if is_start else "",
            "speed": f"{1 / each.relative_time:.2f}×" if each.relative_time else "",
            "loss": _loss_cell(each),
            "size": size(each.model_bytes) if each.model_bytes else "",
            "memory": size(each.peak_memory_bytes) if each.peak_memory_bytes else "",
        }

    def charts(self) -> Iterator[Panel]:
        found, scale = self._found, 1 if self._loss_name == "kl" else 100
        points: dict[str, list[p.Point]] = {role: [] for role in _MARKERS}
        points["original"].append((0, 1, "original"))
        for each in found.candidates:
            if each.relative_cost and each.answers and (each.answers.loss or each.answers.agrees):
                role = "within the limit" if each.is_within else "beyond the limit"
                loss = each.answers.loss.value if each.answers.loss else 0
                text = "\n".join(f"{k}: {v}" for k, v in self._cells(each).items() if v)
                point = scale * loss, 1 / each.relative_cost, text
                points["chosen" if each.recipe == found.recipe else role].append(point)
        traces = [p.dots(points[k], name=k, marker=v) for k, v in _MARKERS.items() if points[k]]
        unit = "nats per token" if self._loss_name == "kl" else "%"
        x = p.axis(f"loss ({unit})", rangemode="tozero")
        y = p.axis(f"gain in {found.objective} (×)", rangemode="tozero")
        figure = p.figure_of(traces, x, y, shapes=[p.rule(scale * found.max_loss)], showlegend=True)
        note = "Up and to the left is better. The dashed line is the limit."
        yield Panel([Chart("The trade-off", note, [figure])])
