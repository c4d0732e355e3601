"""What a replay says of each model, and of the application that was recorded."""

from collections.abc import Iterator, Sequence

from ...core.text import duration, listing, plural
from ...records import Result
from ..document import Line, Pairs, Part, Table, table_of
from ..labels import case_names


def models_table(result: Result) -> Table:
    total = sum(step.ns for step in result.steps) or 1
    rows = [
        {
            "model": step.model,
            "threads": str(step.threads or ""),
            "calls": f"{step.calls:,}",
            "mean time": duration(step.ns),
            "share": f"{step.ns / total:.1%}",
            "when recorded": duration(step.recorded_ns or 0),
        }
        for step in result.steps
    ]
    return table_of(rows, 1)


def application(result: Result) -> Iterator[Part]:
    if (figures := result.recording) is None:
        return
    whole = figures.application_ns
    rows = [
        ("Recorded", f"{figures.command}, on ONNX Runtime {listing(figures.versions)}"),
        (
            "Its time",
            f"{duration(whole)}: {duration(figures.calls_ns)} in {plural(figures.calls, 'call')}, "
            f"{duration(figures.load_ns)} loading models, and {figures.outside_share:.0%} outside "
            "ONNX Runtime, with its own start",
        ),
    ]
    if figures.stored_calls < figures.calls:
        rows.append(("Stored", f"{figures.stored_calls:,} calls, which stand in for the others"))
    yield Pairs(rows)
    yield Line("A run is one replay of all the calls, and its time is that inside them.", "note")


def by_model(results: Sequence[Result]) -> Iterator[Part]:
    """For several replays, of which each may have its own models."""
    replays = [result for result in results if result.recording]
    if replays:
        rows = [
            (name, step.model, f"{step.calls:,}", duration(step.ns))
            for name, result in zip(case_names(replays), replays, strict=True)
            for step in result.steps
        ]
        yield Table(("case", "model", "calls", "mean time"), rows, 2)


def effect_on_application(baseline: Result, ratio: float) -> Iterator[Line]:
    if figures := baseline.recording:
        inside = min(figures.calls_ns / figures.application_ns, 1)
        after = figures.application_ns * (1 + inside * (ratio - 1))
        yield Line(
            f"The application spent {inside:.0%} of its time in these calls, so it would take "
            f"about {duration(after)} in place of {duration(figures.application_ns)}."
        )
