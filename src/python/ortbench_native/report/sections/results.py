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
    supported_titles,
)
from ..labels import (
    column_title,
    labelled_table,
    labels_of,
    shared_folder,
    varying,
)
from .engines import loop_note
from .recording import by_model


def sweep(results: Sequence[Result]) -> Iterator[Part]:
    names = varying(results) or ["model"]
    if any(each.load for each in results):
        times = ["p99", "p50", "±"]
    else:
        times = supported_titles(results, "p50", "±", "p99")
    titles = [*times, *rate_titles(results), "CPU", "memory", "nodes on CPU"]
    cells = (_sweep_cells(result, titles) for result in results)
    yield labelled_table(results, names, cells).titled("Every case")
    yield from folder_note(results)
    yield from few_runs_note(results, *times)
    yield from no_interval_note(results)
    yield from loop_note(results)
    yield from by_model(results)


def folder_note(results: Sequence[Result]) -> Iterator[Line]:
    """Says where the models are, since their names leave out a folder that they share."""
    if folder := shared_folder(results):
        yield Line(f"The models are in {folder}", "note")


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
