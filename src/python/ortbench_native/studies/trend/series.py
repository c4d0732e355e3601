"""Joins result files of the same cases into one report, with a series for each case."""

import itertools
import math
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from ...core.metrics import PEAK_MEMORY, is_higher_better, is_memory
from ...core.text import listing, printable
from ...results.records import Change, Notice, Report, Result
from ...results.warnings import warning
from ...stats import machine_speed, ratios
from ...stats.steps import Point, find_steps
from ...targets.machine import command_line
from ..compare.row_pairing import differing_fields, pair_up
from ..compare.unpaired import is_unchanged, is_usable

FEWEST_POINTS = 3


def point_name(row: Result) -> str:
    assert row.environment is not None
    return row.environment.label or row.file or ""


def with_trend(files: Sequence[tuple[str, Report]], metric: str | None = None) -> list[Report]:
    """Returns the trend, if there is one, followed by the reports that are not part of it."""
    # These kinds of report hold a case several times, so they have no single value for it.
    plain = [each for each in files if each[1].kind not in ("tune", "profile", "bisect", "trend")]
    plain.sort(key=lambda each: max((r.date or "" for r in each[1].results), default=""))
    plain.sort(key=lambda each: each[1].environment.date)
    all_series, loose = _series_of(plain)
    joined = {row.file for series in all_series if len(series) >= FEWEST_POINTS for row in series}
    if not joined:
        return [report for _, report in files]
    kept = [own for series in all_series if (own := [r for r in series if r.file in joined])]
    kept = [[replace(row, series=number) for row in series] for number, series in enumerate(kept)]
    trend = Report(
        kind="trend",
        environment=replace(plain[-1][1].environment, command=command_line()),
        results=tuple(row for series in kept for row in series),
        changes=tuple(change for series in kept for change in _changes(series, metric)),
        metric=metric,
        warnings=tuple(_warnings(kept, loose)),
    )
    return [trend, *(report for name, report in files if printable(name) not in joined)]


def _series_of(files: Sequence[tuple[str, Report]]) -> tuple[list[list[Result]], list[str]]:
    """Returns the series, and the fields in which rows of the same series differ.

    If every file has a label, the files are taken to be a history. Then rows may join a series even
    though the case was renamed or changed.
    """
    may_be_loose = all(report.environment.label for _, report in files)
    all_series, loose = list[list[Result]](), list[str]()
    for number, (name, report) in enumerate(files):
        origin = report.environment
        rows = {
            f"{row.id}-{number}": replace(
                row,
                id=f"{row.id}-{number}",
                file=printable(name),
                environment=replace(
                    row.environment or origin,
                    label=origin.label,
                    commit=origin.commit,
                    has_uncommitted_changes=origin.has_uncommitted_changes,
                ),
            )
            for row in report.results
        }
        by_latest = {series[-1].id: series for series in all_series}
        pairing = pair_up([series[-1] for series in all_series], list(rows.values()))
        for earlier, later in pairing.pairs:
            # Pairing ignores the folder, so single-row files of different models could otherwise
            # pair.
            is_same_model = earlier.workload.model == later.workload.model or len(rows) > 1
            if pairing.is_same_case and is_same_model:
                by_latest[earlier.id].append(rows.pop(later.id))
            elif may_be_loose:
                loose += differing_fields(earlier, later)
                by_latest[earlier.id].append(rows.pop(later.id))
        all_series += ([row] for row in rows.values())
    return all_series, list(dict.fromkeys(loose))


def followed_metrics(row: Result, asked: str | None) -> Sequence[str]:
    if asked:
        return [asked]
    return [
        name
        for name in (*ratios.metrics_of(row), PEAK_MEMORY.name)
        if ratios.statistic_of(row, name)
    ]


def _changes(series: Sequence[Result], asked: str | None) -> Iterator[Change]:
    usable = list(filter(is_usable, series))
    if not usable:
        return
    for metric in followed_metrics(usable[-1], asked):
        rows = [row for row in usable if ratios.statistic_of(row, metric)]
        if len(rows) < FEWEST_POINTS:
            continue
        for step in find_steps(list(_points(rows, metric))):
            before, after = rows[step.at - 1], rows[step.at]
            yield Change(
                before=point_name(before),
                after=point_name(after),
                ratio=math.exp(step.log_ratio),
                interval=(math.exp(step.ends[0]), math.exp(step.ends[1])),
                metric=metric,
                baseline=before.id,
                candidate=after.id,
            )


def _points(rows: Sequence[Result], metric: str) -> Iterator[Point]:
    direction = -1 if is_higher_better(metric) else 1
    is_timed = not is_memory(metric)  # memory does not depend on the machine's speed
    for previous, row in itertools.pairwise([rows[0], *rows]):
        yield Point(
            value=math.log(ratios.statistic_of(row, metric) or 1),
            machine=direction * machine_speed.speed_shift(rows[-1], row) if is_timed else 0,
            has_changed=not is_unchanged(previous, row),
            is_disturbed=is_timed and machine_speed.busy_cores(row) > 0,
        )


def _warnings(all_series: Sequence[Sequence[Result]], loose: Sequence[str]) -> Iterator[Notice]:
    if loose:
        yield warning(
            "loose_pairing",
            rows="rows of the labelled files with equal input shapes",
            fields=listing(loose),
        )
    processors = {row.environment.cpu for rows in all_series for row in rows if row.environment}
    if len(processors) > 1:
        yield warning(
            "environment_differs",
            difference=f"the files come from different processors ({listing(sorted(processors))})",
        )
