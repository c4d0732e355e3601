"""Many cases in one table."""

from collections.abc import Iterator, Sequence

from ...core.case import Case
from ...core.text import plural
from ...results.records import Result
from ..document import Line, Part, Table
from ..figures import (
    few_runs_note,
    figure_cells,
    is_measured,
    metric_cells,
    no_interval_note,
    rate_titles,
)
from ..labels import (
    column_title,
    labelled_table,
    labels_of,
    shared_conditions,
    shared_folder,
    varying,
)
from .recording import by_model


def sweep(results: Sequence[Result]) -> Iterator[Part]:
    names = varying(results) or ["model"]
    failed = sum(result.status != "ok" for result in results)
    subject = shared_folder(results) if "model" in names else results[0].model
    count = plural(len(results), "case") + (f", {failed:,} failed" if failed else "")
    yield Line(f"{subject}: {count}" if subject else count, "title")
    yield Line(shared_conditions(results), "note")
    times = ["p99", "p50", "±"] if any(each.load for each in results) else ["p50", "±", "p99"]
    titles = [*times, *rate_titles(results), "CPU", "memory", "nodes on CPU"]
    yield labelled_table(results, names, (_sweep_cells(result, titles) for result in results))
    yield from few_runs_note(results, "p99")
    yield from no_interval_note(results)
    yield from by_model(results)


def _sweep_cells(result: Result, titles: Sequence[str]) -> dict[str, str]:
    if not is_measured(result):
        return {"status": "failed"}
    status = "verified" if result.verified else ""
    if result.load and result.load.overloaded:
        status = "overload"
    return figure_cells(result, *titles) | metric_cells(result) | {"status": status}


def planned(cases: Sequence[Case]) -> Iterator[Part]:
    labels = [labels_of(case) for case in cases]
    sizes = [name for name in labels[0] if name.startswith(("batch", "dim ", "shape "))]
    names = dict.fromkeys(["model", *cases[0].workload.tags, *sizes, *varying(cases)])
    yield Line(plural(len(cases), "case"), "title")
    rows = [[each.get(name, "-") for name in names] for each in labels]
    yield Table([*map(column_title, names)], rows)
