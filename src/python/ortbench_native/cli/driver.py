"""Runs any study as a command: with progress, a journal, --resume and the outputs."""

import sys
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from .. import records
from ..connect import empty_report, open_target, study_on
from ..core.errors import BenchmarkError, TargetLost, UsageError
from ..core.files import is_stream
from ..core.text import listing, plural
from ..measure.events import Collector, Event, Finished, Sink
from ..options import Options
from ..records import GateOutcome, Report
from ..report import terminal
from ..report.document import Line, Part
from ..store.journal import Journal, cached_result_file
from ..studies.study import Study
from ..targets.target import Target
from .advice import fitting_advice
from .outputs import Outputs
from .progress import progress_bar
from .status import FAILED, INTERRUPTED, OK


class Driver:
    """It checks the outputs when it is made, so before anything is measured."""

    def __init__(
        self, kind: str, arguments: Namespace, inputs: Iterable[str], shows_answer: bool = True
    ) -> None:
        self._kind, self._resume, self._label = kind, arguments.resume, arguments.label
        self._options = vars(arguments).keys()
        self.outputs, self.target = Outputs(arguments, inputs, shows_answer), Target()

    @contextmanager
    def connected(self, options: Options, takes_cluster: bool = True) -> Iterator[Options]:
        """Opens the target, and gives the options as they apply there."""
        with open_target(options, takes_cluster) as (self.target, resolved):
            yield resolved

    def header(self, **fields: Any) -> Report:
        return replace(empty_report(self._kind, self.target, self._label), **fields)

    def dry_run(self, plan: Iterable[Part]) -> int:
        terminal.show(plan, sys.stdout)
        return OK

    def run(
        self,
        work: Callable[[Study], None],
        names: Sequence[str],
        is_lone: bool = False,
        header: Report | None = None,
        sinks: Sequence[Sink] = (),
        gate: Callable[[Report], GateOutcome | None] = lambda _: None,
    ) -> int:
        """`names` are what the user typed, under which a command with no --json file is kept.

        A lone case is not kept there, since nothing is finished before the command is.
        """
        header, resume = header or self.header(), self._resume
        path = self.outputs.result_file
        if not (is_users := path is not None and not is_stream(path)):
            path = self._cached_path(header, names) if resume or not is_lone else None
        journal = Journal(header, path, resume, is_users) if path else None
        collector, resumed, stop = journal or Collector(header), list[object](), None
        try:
            with progress_bar() as progress:

                def sink(event: Event) -> None:
                    if isinstance(event, Finished):
                        resumed.extend(event.part.results if event.is_resumed else ())
                        part = fitting_advice(event.part, self._kind, self._options)
                        event = event._replace(part=part)
                    consumers: list[Sink] = [collector, *sinks, progress]
                    for consumer in consumers:
                        consumer(event)

                work(study_on(self.target, sink, journal.resumable if journal else None))
                if outcome := gate(collector.report):
                    collector(Finished(records.Part(gate=outcome)))
        except UsageError:
            raise
        except (KeyboardInterrupt, BenchmarkError) as error:
            stop = error
        try:
            if journal:
                journal.close(is_complete=stop is None)
        except BenchmarkError as error:  # the disk is full, and the journal still has the rows
            stop = stop or error
        self.report, notes, status = collector.report, [], OK
        if resume:
            notes.append(Line(f"resumed: {plural(len(resumed), 'case')} already done"))
        if isinstance(stop, KeyboardInterrupt):
            status = INTERRUPTED
            notes.append(Line("interrupted" if is_lone else "interrupted; add --resume to go on"))
        elif stop:
            status = FAILED
            can_resume = journal and (self.report.results or isinstance(stop, TargetLost))
            advice = ", then add --resume" if can_resume else ""
            notes.append(Line(f"error: {stop}{advice}", "error"))
        if journal and journal.aside:
            why = "the model, data, a setting or the machine changed" if resume else "no --resume"
            kept = listing(journal.aside)
            notes.append(Line(f"earlier rows were not used ({why}); they are in {kept}"))
        if self.report.results:
            delivered = self.outputs.deliver(self.report, already_saved=path)
            status = status or delivered
        terminal.show(notes, sys.stderr)
        return status

    def _cached_path(self, header: Report, names: Sequence[str]) -> Path | None:
        """If the cache cannot be written or is in use, that stops only a command that resumes."""
        try:
            target = header.environment.machine().target or ""
            path = cached_result_file(header.kind, [*names, target])
            self.outputs.reserve(path)
        except (BenchmarkError, OSError):
            if self._resume:
                raise
            return None
        return path
