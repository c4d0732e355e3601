"""Finds the view that shows a report."""

from collections.abc import Iterator, Sequence
from importlib import import_module
from pathlib import Path

from msgspec import Struct
from msgspec.structs import asdict

from ..core.case import Case
from ..report.document import Part
from ..report.views import View
from ..results.records import Report


def view_of(report: Report) -> View:
    """Returns the study's own view, or else the view of a comparison or of plain results."""
    own = _view_class(report.kind)
    if own and getattr(report, own.needs):
        return own(report, report.kind)
    if not report.comparisons:
        return View(report, report.kind)
    from ..report.sections.compare import CompareView  # a plain run starts sooner without it

    view = CompareView(report, report.kind)
    # Compared result files may hold a suite's cases. Such a workload has a record in a field that
    # is named after the suite, such as `conv`. That suite's view is added for its charts.
    for name, value in asdict(report.results[0].workload).items():
        if isinstance(value, Struct) and (suite_view := _view_class(name)):
            view.related.append(suite_view(report, name))
    return view


def planned_parts(kind: str, cases: Sequence[Case]) -> Iterator[Part]:
    return (_view_class(kind) or View).planned(cases)


def _view_class(kind: str) -> type[View] | None:
    """Finds a study's view by name: for `tune`, it is `TuneView` in `tune/view.py`."""
    if not kind.isidentifier() or not Path(__file__).with_name(kind).joinpath("view.py").is_file():
        return None
    return getattr(import_module(f".{kind}.view", __package__), f"{kind.capitalize()}View", None)
