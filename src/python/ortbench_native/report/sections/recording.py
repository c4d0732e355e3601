"""The sections for a replay: each model's time, and the recorded application's."""

from collections.abc import Iterator, Sequence

from ...core.text import duration, listing, plural
from ...results.records import RecordingFigures, Result, StepTime
from ..document import Line, Pairs, Part, Table, table_of
from ..figures import latency_of
from ..labels import case_names

_NOTABLE_GAP = 0.1  # a larger relative gap between replay and recording gets an explanation
_CONCURRENCY_THRESHOLD = 1.1  # calls count as concurrent if, on average, more ran at once
_MAX_PYTHON_OVERHEAD_NS = 100_000  # the most that a call from Python may cost beyond one from C++
_MIN_CALLS_FOR_P99 = 1000
_UNEXPLAINED = "No setting differs, so the machine's speed or its caches probably did."


def _p99_text(step: StepTime, runs: int) -> str:
    mark = "*" if step.calls * runs < _MIN_CALLS_FOR_P99 else ""
    return duration(step.p99_ns) + mark if step.p99_ns else ""


def _wall_ns(figures: RecordingFigures) -> int:
    return min(figures.calls_wall_ns or figures.calls_ns, figures.application_ns)


def headline(result: Result) -> Iterator[Line]:
    """Compares the replay's time with the time that the calls took when they were recorded.

    Nothing is yielded under load (a rate, or several streams), because a run's time then includes
    waiting that the recorded calls did not have.
    """
    figures, settings = result.recording, result.settings
    if figures is None or not figures.calls_ns or settings.rate or settings.streams > 1:
        return
    ratio = latency_of(result).p50 / figures.calls_ns
    text = (
        f"The replay takes {duration(latency_of(result).p50)}, which is {ratio:.2f}× the "
        f"{duration(figures.calls_ns)} that the calls took when they were recorded."
    )
    if abs(ratio - 1) > _NOTABLE_GAP:
        text += f" {' '.join(_causes(result, figures)) or _UNEXPLAINED}"
    yield Line(text)


def _causes(result: Result, figures: RecordingFigures) -> Iterator[str]:
    if figures.is_changed:
        yield "It has other settings or models than the application had."
        return
    if result.runtime and set(figures.versions) != {result.runtime.version}:
        yield f"The application had ONNX Runtime {listing(figures.versions)}; give it to --runtime."
    for step in result.steps:
        if step.recorded_threads not in (None, step.threads):
            yield f"{step.model} had {step.recorded_threads} threads, and now has {step.threads}."
    if (overlap := figures.calls_ns / max(_wall_ns(figures), 1)) > _CONCURRENCY_THRESHOLD:
        yield f"The application made {overlap:.1f} calls at once, which slowed each of them."
    gap_ns = figures.calls_ns - latency_of(result).p50
    if gap_ns <= 0:
        return
    cold_ns = min(max((result.first_run_ns or 0) - latency_of(result).p50, 0), gap_ns)
    if cold_ns > gap_ns / 4:
        first = duration(result.first_run_ns or 0)
        yield f"The application's first calls were cold, as in the replay's first pass ({first})."
    if gap_ns / 4 < gap_ns - cold_ns <= _MAX_PYTHON_OVERHEAD_NS * figures.calls:
        each = duration((gap_ns - cold_ns) / figures.calls)
        yield f"About {each} of each recorded call was probably Python's own cost."


def models_table(result: Result) -> Table:
    total = sum(step.ns for step in result.steps) or 1
    rows = [
        {
            "model": step.model,
            "threads": str(step.threads or ""),
            "calls": f"{step.calls:,}",
            "all calls": duration(step.ns),
            "share": f"{step.ns / total:.1%}",
            "call p50": duration(step.p50_ns) if step.p50_ns else "",
            "call p99": _p99_text(step, result.runs),
            "when recorded": duration(step.recorded_ns or 0),
        }
        for step in result.steps
    ]
    return table_of(rows, 1).titled("Time by model, in one replay")


def application(result: Result) -> Iterator[Part]:
    if (figures := result.recording) is None:
        return
    whole = figures.application_ns
    rows = [
        ("Recorded", f"{figures.command}, on ONNX Runtime {listing(figures.versions)}"),
        (
            "Its time",
            f"{duration(whole)}: {duration(_wall_ns(figures))} in {plural(figures.calls, 'call')}, "
            f"{duration(figures.load_ns)} loading models, and {figures.outside_share:.0%} outside "
            "ONNX Runtime, with its own start",
        ),
    ]
    if figures.stored_calls < figures.calls:
        rows.append(("Stored", f"{figures.stored_calls:,} calls, which stand in for the others"))
    yield Pairs(rows)
    yield Line("A run is one replay of all the calls, and its time is that inside them.", "note")


def by_model(results: Sequence[Result]) -> Iterator[Part]:
    """Yields a table of each model's time in each replay. Replays may have different models."""
    replays = [result for result in results if result.recording]
    if replays:
        rows = [
            (name, step.model, f"{step.calls:,}", duration(step.ns))
            for name, result in zip(case_names(replays), replays, strict=True)
            for step in result.steps
        ]
        yield Table(("case", "model", "calls", "all calls"), rows, 2, "Time by model")


def effect_on_application(baseline: Result, ratio: float) -> Iterator[Line]:
    if figures := baseline.recording:
        inside = _wall_ns(figures) / figures.application_ns
        after = figures.application_ns * (1 + inside * (ratio - 1))
        yield Line(
            f"The application spent {inside:.0%} of its time in these calls, so it would take "
            f"about {duration(after)} in place of {duration(figures.application_ns)}."
        )
