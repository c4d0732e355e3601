"""The command line's frontend to a study: progress, a journal, --resume and the outputs."""

import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from ..core.case import Case
from ..core.errors import BenchmarkError, TargetLost, UsageError
from ..core.files import is_stream
from ..core.text import listing, plural
from ..report import terminal
from ..report.document import Line
from ..results.events import Collector, Event, Finished, Sink
from ..results.journal import Journal, cached_result_file
from ..results.records import Report
from ..results.warnings import Audience
from ..studies.frontend import Frontend, Judge, Work
from ..studies.views import planned_parts
from ..targets.target import Target
from .outputs import Outputs
from .progress import progress_bar
from .status import FAILED, INTERRUPTED, OK, REGRESSION


class Driver(Frontend):
    """Runs a study for a command. The output files are checked first, before measuring."""

    def __init__(
        self, kind: str, arguments: Namespace, names: Sequence[str], shows_answer: bool = True
    ) -> None:
        """`names` are the models as the user typed them."""
        super().__init__(kind, Audience(kind, frozenset(vars(arguments))), arguments.label)
        self.outputs = Outputs(arguments, names, shows_answer)
        # Further sinks, which write the files of an older tool's command.
        self.sinks: list[Sink] = []
        self._names, self._resume = names, arguments.resume
        self._is_dry_run = getattr(arguments, "dry_run", False)
        self._journal: Journal | None = None
        self._stopped_by: KeyboardInterrupt | BenchmarkError | None = None
        self._is_single_case = self._has_run = False
        self._resumed_rows = 0

    def protect(self, names: Iterable[str]) -> None:
        self.outputs.protect(names)

    def output_file(self, flag: str, text: str) -> Path:
        return self.outputs.another(flag, text)

    def run(
        self,
        target: Target,
        work: Work,
        cases: Sequence[Case] = (),
        header: Report | None = None,
        judge: Judge | None = None,
    ) -> Report:
        """Returns what was measured, even if the work stopped early; `finish` reports the stop."""
        header = header or self.header(target)
        self._has_run, self._is_single_case = True, len(cases) == 1
        if self._is_dry_run:
            terminal.show(planned_parts(self.kind, cases), sys.stdout)
            return header
        journal = self._journal = self._open_journal(header)
        collector = journal or Collector(header)
        try:
            with progress_bar() as progress:
                other_sinks = [self._count_resumed, *self.sinks, progress]
                earlier = journal.resumable if journal else None
                self.schedule(target, work, collector, judge, other_sinks, earlier)
        except UsageError:
            raise
        except (KeyboardInterrupt, BenchmarkError) as error:
            self._stopped_by = error
        try:
            if journal:
                journal.close(is_complete=self._stopped_by is None)
        except BenchmarkError as error:  # the disk is full, and the journal still has the rows
            self._stopped_by = self._stopped_by or error
        return collector.report

    def finish(self, report: Report) -> int:
        """Shows and writes the report, and returns the exit status."""
        if self._is_dry_run:
            return OK
        status = OK
        if report.results or not self._has_run:
            saved = self._journal.path if self._journal else None
            status = self.outputs.deliver(report, already_saved=saved)
        if self._has_run:
            terminal.show(self._notes(report), sys.stderr)
        if self._stopped_by:
            return INTERRUPTED if isinstance(self._stopped_by, KeyboardInterrupt) else FAILED
        return status or _verdict_status(report)

    def _count_resumed(self, event: Event) -> None:
        if isinstance(event, Finished) and event.is_resumed:
            self._resumed_rows += len(event.part.results)

    def _open_journal(self, header: Report) -> Journal | None:
        """Returns the journal for this command, or None if it needs none.

        Without a --json file, the results are saved in the cache. A single case is not saved there
        unless --resume is given, since it has no finished rows until the command ends.
        """
        path = self.outputs.result_file
        if path is not None and not is_stream(path):
            return Journal(header, path, self._resume)
        if self._is_single_case and not self._resume:
            return None
        try:
            target = header.environment.machine().target or ""
            path = cached_result_file(header.kind, [*self._names, target])
            self.outputs.reserve(path)
        except (BenchmarkError, OSError):
            if self._resume:
                raise
            # If the cache is not writable or the file is in use, the command still runs but cannot
            # be resumed.
            return None
        return Journal(header, path, self._resume, is_users=False)

    def _notes(self, report: Report) -> Iterator[Line]:
        stop, journal = self._stopped_by, self._journal
        if self._resume:
            yield Line(f"resumed: {plural(self._resumed_rows, 'case')} already done")
        if isinstance(stop, KeyboardInterrupt):
            yield Line(
                "interrupted" if self._is_single_case else "interrupted; add --resume to go on"
            )
        elif stop:
            can_resume = journal and (report.results or isinstance(stop, TargetLost))
            yield Line(f"error: {stop}{', then add --resume' if can_resume else ''}", "error")
        if journal and journal.aside:
            if self._resume:
                why = "the model, data, a setting or the machine changed"
            else:
                why = "no --resume"
            yield Line(f"earlier rows were not used ({why}); they are in {listing(journal.aside)}")


def _verdict_status(report: Report) -> int:
    """Returns REGRESSION if a limit was missed, FAILED if one is undecided, and otherwise OK."""
    if report.gate:
        return {"passed": OK, "failed": REGRESSION, "undecided": FAILED}[report.gate.status]
    if report.optimization:
        return OK if report.optimization.file else REGRESSION
    if report.tuning:
        return OK if report.tuning.meets_bound else REGRESSION
    verdicts = {row.keeps_bound for row in report.results if row.bound and not row.file}
    if False in verdicts:
        return REGRESSION
    return FAILED if None in verdicts else OK
