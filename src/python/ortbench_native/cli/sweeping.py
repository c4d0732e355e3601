"""A sweep as the command line runs it: with progress, a record on disk, and --resume."""

from __future__ import annotations

import sys
from argparse import Namespace
from pathlib import Path

from msgspec.structs import replace

from ..errors import BenchmarkError, UsageError
from ..files import is_stream
from ..measure.machine import describe_environment
from ..measure.sweep import run_sweep
from ..models.discovery import find_models
from ..records import Report, Result
from ..report import results_view, terminal
from ..report.document import Line
from ..report.recorder import Recorder, cached_result_file
from ..text import plural
from .flags import options_from
from .outputs import Outputs
from .progress import ProgressListener
from .status import FAILED, INTERRUPTED, OK


class _RecordingListener(ProgressListener):
    def __init__(self, recorder: Recorder | None) -> None:
        super().__init__()
        self._recorder = recorder
        self.resumed = 0

    def finished(self, result: Result, is_new: bool = True) -> None:
        super().finished(result, is_new)
        self.resumed += not is_new
        if self._recorder:
            self._recorder.add(result, is_new)


def _record_path(arguments: Namespace, outputs: Outputs, cases: int) -> Path | None:
    path = outputs.files.get("json")
    if path and not is_stream(path):
        return path
    return cached_result_file(arguments.models) if cases > 1 or arguments.resume else None


def execute_sweep(arguments: Namespace) -> int:
    options, models = options_from(arguments), find_models(arguments.models)
    cases = options.cases(models)
    outputs = Outputs(arguments, [*models, *options.custom_ops])
    if arguments.dry_run:
        terminal.show(results_view.planned(cases), sys.stdout)
        return OK
    empty = Report(environment=describe_environment())
    path = _record_path(arguments, outputs, len(cases))
    recorder = Recorder(path, empty, arguments.resume) if path else None
    listener, notes, status = _RecordingListener(recorder), [], OK
    try:
        try:
            with listener:
                earlier = recorder.finished_before() if recorder else None
                run_sweep(cases, empty.environment, listener, earlier)
        except KeyboardInterrupt:
            status = INTERRUPTED
            notes.append(Line("interrupted" + "; add --resume to go on" * (len(cases) > 1)))
        if recorder:
            recorder.close(complete=status == OK)
    except UsageError:
        raise
    except BenchmarkError as error:  # the record cannot be written, so measuring on would be waste
        status = FAILED
        notes.append(Line(f"error: {error}, then add --resume", "error"))
    if arguments.resume:
        notes.insert(0, Line(f"resumed: {plural(listener.resumed, 'case')} already done"))
    if recorder and recorder.aside:
        why = (
            "the model, data, a setting or the machine changed"
            if arguments.resume
            else "no --resume"
        )
        notes.append(Line(f"earlier rows were not used ({why}); they are in {recorder.aside}"))
    if listener.results:
        delivered = outputs.deliver(replace(empty, results=tuple(listener.results)), path)
        status = status or delivered
    terminal.show(notes, sys.stderr)
    return status
