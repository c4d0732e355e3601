"""What it costs to call a model from Python."""

from collections.abc import Iterable, Iterator

from ... import engines
from ...core.text import duration, plural
from ...report.document import Line, Part
from ...report.figures import metric_cells, signed
from ...report.html import plotting as p
from ...report.html.plotting import Chart, Panel
from ...report.labels import case_names, labelled_table, name_of, varying
from ...report.sections.compare import CompareView
from ...report.sections.verdicts import change_with_interval, is_decided
from ...results.records import Comparison, Result
from ...stats.ratios import statistic_of


class OverheadView(CompareView):
    def _other_labels(self) -> list[str]:
        return varying(self.results, without=["engine"])

    def _time_ns(self, row_id: str) -> float:
        """Returns the statistic that the ratios use: the median, or the mean over data sets."""
        return statistic_of(self.by_id[row_id], self.report.comparisons[0].metric) or 0

    def _extra_ns(self, comparison: Comparison) -> float:
        """Returns the time that the candidate adds to a call.

        It is derived from the paired ratio, which is less noisy than a difference of medians.
        """
        return (comparison.ratio - 1) * self._time_ns(comparison.baseline)

    def _cells(self, result: Result) -> dict[str, str]:
        cells = {"caller": engines.find(result.engine).title}
        cells[self.time_titles()[0]] = duration(self._time_ns(result.id))
        if each := self.by_candidate.get(result.id):
            extra, mark = self._extra_ns(each), "" if is_decided(each) else "?"
            cells["extra"] = signed(extra) + mark
            cells["share"] = f"{1 - 1 / each.ratio:.1%}{mark}"
            cells["change"] = change_with_interval(each)
        return cells | metric_cells(result)

    def further_answers(self) -> Iterator[Line]:
        return iter(())

    def advice(self) -> Iterator[Line]:
        return iter(())

    def brief(self) -> Iterator[Part]:
        return self._table(self._cells(result) | {"change": ""} for result in self.measured)

    def parts(self) -> Iterator[Part]:
        return self._table(map(self._cells, self.measured))

    def _table(self, cells: Iterable[dict[str, str]]) -> Iterator[Part]:
        names = self._other_labels()
        table = labelled_table(self.measured, names, cells)
        yield table._replace(figures_from=len(names) + 1, title="What Python costs")
        yield Line(
            "Extra is a call's time beyond the C++ loop's; share is that part of the call.", "note"
        )
        if unsure := sum(not is_decided(each) for each in self.report.comparisons):
            yield Line(f"? Within the noise: {plural(unsure, 'interval')} with 1 inside.", "note")

    def summary(self) -> str:
        worst = max(
            self.report.comparisons, key=lambda each: (each.verdict == "slower", each.ratio)
        )
        native, caller = (
            self.by_id[worst.baseline],
            engines.find(self.by_id[worst.candidate].engine),
        )
        if worst.verdict != "slower":
            return f"On {native.model}, no cost of Python shows beyond the noise"
        where = f" at {name_of(native, names)}" if (names := self._other_labels()) else ""
        extra, time = duration(self._extra_ns(worst)), duration(self._time_ns(native.id))
        return (
            f"On {native.model}{where}, {caller.title} adds {extra} to the C++ loop's {time}, "
            f"which is {1 - 1 / worst.ratio:.0%} of a call"
        )

    def charts(self) -> Iterator[Panel]:
        names, rows = self._other_labels(), []
        for name, result in zip(case_names(self.results, names), self.results, strict=True):
            label = engines.find(result.engine).title + (f", {name}" if names else "")
            if each := self.by_candidate.get(result.id):
                native = self._time_ns(each.baseline)
                rows.append((label, native, self._extra_ns(each)))
            elif result.id in self.baselines:
                rows.append((label, self._time_ns(result.id), 0))
        unit = p.unit_for(max(base + extra for _, base, extra in rows))
        texts = [f"{label}\n{duration(base + extra)} per call" for label, base, extra in rows]
        bases = [unit.of(base + min(extra, 0)) for _, base, extra in rows]
        extras = [unit.of(max(extra, 0)) for *_, extra in rows]
        lower = p.bars(bases, texts, p.colour(0), name="the C++ loop's time")
        upper = p.bars(extras, texts, p.colour(1), name="extra")
        upper["marker"]["pattern"] = {"shape": "/", "fillmode": "overlay", "fgcolor": "@page"}
        labels = [f"{label}: {duration(base + extra)}" for label, base, extra in rows]
        x = p.axis(f"time of a call ({unit.name})")
        figure = p.rows_figure([lower, upper], labels, x, barmode="stack")
        note = (
            f"Each is the C++ loop's {self.report.comparisons[0].metric}, times its paired ratio."
        )
        yield Panel([Chart("The Python overhead ladder", note, [figure])])
