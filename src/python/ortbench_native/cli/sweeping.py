"""A sweep as the command line runs it: with progress, a record on disk, and --resume."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from ..core.errors import BenchmarkError, TargetLost, UsageError
from ..core.files import is_stream
from ..core.text import plural
from ..measure.listener import Listener
from ..records import Report, Result
from ..report import terminal
from ..report.document import Line
from ..store.journal import Recorder, cached_result_file
from .outputs import Outputs
from .progress import ProgressListener
from .status import FAILED, INTERRUPTED, OK

# Takes a listener, and what an earlier command had finished.
Measure = Callable[[Listener, Report | None], None]


class _RecordingListener(ProgressListener):
    def __init__(self, empty: Report, recorder: Recorder | None) -> None:
        super().__init__(empty)
        self._recorder = recorder
        self.resumed = 0

    def finished(self, result: Result, is_new: bool = True) -> None:
        super().finished(result, is_new)
        self.resumed += not is_new
        if self._recorder:
            self._recorder.add(result, is_new)

    def finished_group(self, part: Report, is_new: bool) -> None:
        super().finished_group(part, is_new)
        self.resumed += 0 if is_new else len(part.results)
        if self._recorder:
            self._recorder.add_group(part, is_new)


def _record_path(outputs: Outputs, names: Sequence[str], is_wanted: bool) -> Path | None:
    path = outputs.files.get("json")
    if path and not is_stream(path):
        return path
    return cached_result_file(names) if is_wanted else None


def execute_recorded(
    measure: Measure,
    cases: int,
    empty: Report,
    outputs: Outputs,
    names: Sequence[str],
    resume: bool,
) -> int:
    """`names` are what the user typed, under which a sweep with no --json file is kept."""
    place = empty.environment.machine().target
    path = _record_path(outputs, [*names, place] if place else names, cases > 1 or resume)
    recorder = Recorder(path, empty, resume) if path else None
    listener, notes, status = _RecordingListener(empty, recorder), [], OK
    try:
        try:
            with listener:
                measure(listener, recorder.finished_before() if recorder else None)
        except KeyboardInterrupt:
            status = INTERRUPTED
            notes.append(Line("interrupted" + "; add --resume to go on" * (cases > 1)))
        except TargetLost as error:
            status = FAILED
            notes.append(Line(f"error: {error}" + ", then add --resume" * bool(path), "error"))
        if recorder:
            recorder.close(status == OK, listener.order)
    except UsageError:
        raise
    except BenchmarkError as error:  # a disk is full, so measuring on would be waste
        status = FAILED
        notes.append(Line(f"error: {error}" + ", then add --resume" * bool(path), "error"))
    if resume:
        notes.insert(0, Line(f"resumed: {plural(listener.resumed, 'case')} already done"))
    if recorder and recorder.aside:
        why = "the model, data, a setting or the machine changed" if resume else "no --resume"
        notes.append(Line(f"earlier rows were not used ({why}); they are in {recorder.aside}"))
    if (report := listener.report).results:
        delivered = outputs.deliver(report, already_saved=path)
        status = status or delivered
    terminal.show(notes, sys.stderr)
    return status
