"""A command's output files, which are checked before measuring and written afterwards."""

import sys
from argparse import Namespace
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path

from ..core.errors import BenchmarkError, UsageError
from ..core.files import is_stream, write_atomically
from ..core.text import listing
from ..report import formats, terminal
from ..report.document import Line
from ..report.sections.bound import bound_verdicts
from ..results.records import Report
from ..results.superseded import replace_result_file
from ..studies.protection import check_not_read, check_writable, files_in_options, sole_writer
from ..studies.views import view_of
from .status import FAILED, OK

_SAME_DESTINATION_MESSAGE = "two formats would go to the same place; give each a file of its own"


def _requested_outputs(arguments: Namespace) -> dict[str, str]:
    """Returns the destination of each requested format.

    The result file comes first, since every other format can be made from it.
    """
    names = dict.fromkeys(["json", *formats.summaries()])
    wanted = {name: text for name in names if (text := getattr(arguments, name)) is not None}
    for name, text in arguments.export or ():
        if name not in formats.EXPORTS:
            raise UsageError(f"--export: needs one of {listing(formats.EXPORTS)}, not '{name}'")
        if name in wanted:
            raise UsageError(f"--export gives '{name}' twice; keep one")
        wanted[name] = text
    return wanted


def _flag_of(name: str) -> str:
    return "--export" if name in formats.EXPORTS else f"--{name.replace('_', '-')}"


class Outputs:
    def __init__(
        self, arguments: Namespace, protected: Iterable[str], shows_answer: bool = True
    ) -> None:
        self._shows_answer, wanted = shows_answer, _requested_outputs(arguments)
        self._inputs, self._taken = [*protected, *files_in_options(vars(arguments))], set[Path]()
        self._flags: dict[Path, str] = {}  # the flag that named each output file
        self._has_details: bool = arguments.details
        self._cleanup: ExitStack = arguments.cleanup
        self._writes = not getattr(arguments, "dry_run", False)
        self._piped = [each for each, text in wanted.items() if text in ("-", "/dev/stdout")]
        if len(self._piped) > 1:
            raise UsageError(_SAME_DESTINATION_MESSAGE)
        self.files = {
            each: self.another(_flag_of(each), text)
            for each, text in wanted.items()
            if each not in self._piped
        }
        self.result_file = self.files.get("json")

    def protect(self, names: Iterable[str]) -> None:
        """Adds files that the command reads, and checks that no output would overwrite them."""
        new_names = [name for name in names if name not in self._inputs]
        self._inputs += new_names
        for path, flag in self._flags.items():
            check_not_read(flag, path, new_names)

    def another(self, flag: str, text: str) -> Path:
        """Checks a file that the command will write, and locks it against other commands."""
        path = check_writable(flag, text, self._inputs, is_result=flag == "--json")
        if path.resolve() in self._taken and not is_stream(path):
            raise UsageError(_SAME_DESTINATION_MESSAGE)
        self._taken.add(path.resolve())
        self._flags[path] = flag
        self.reserve(path)
        return path

    def reserve(self, path: Path) -> None:
        if self._writes and not is_stream(path):
            self._cleanup.enter_context(sole_writer(path))

    @property
    def is_piped(self) -> bool:
        return bool(self._piped)

    def deliver(
        self, *reports: Report, already_saved: Path | None = None, sources: Sequence[Report] = ()
    ) -> int:
        """Writes and shows the reports, and returns the exit status.

        If one file cannot be written, the others still are. If the reports were derived from
        `sources`, the machine-readable formats (CSV and the exports) hold the sources instead.
        """
        failures, notes, views = [], [], list(map(view_of, reports))

        def render(name: str) -> bytes:
            is_for_programs = name in ("csv", *formats.EXPORTS)
            return formats.render(
                name, *(map(view_of, sources) if sources and is_for_programs else views)
            )

        for wanted, path in self.files.items():
            if path != already_saved:
                try:
                    if wanted != "json" or is_stream(path):
                        write_atomically(path, render(wanted))
                    elif aside := replace_result_file(path, *reports):
                        notes.append(Line(f"the earlier rows of {path} are in {listing(aside)}"))
                except BenchmarkError as error:
                    failures.append(Line(f"error: {error}", "error"))
        if self._piped:
            sys.stdout.buffer.write(render(self._piped[0]))
            # They decide the exit status, so they are not left out with the rest of the answer.
            notes += [line for each in reports for line in bound_verdicts(each.results)]
        elif self._shows_answer:
            parts = (part for view in views for part in view.answer(self._has_details))
            terminal.show(parts, sys.stdout)
        sys.stdout.flush()
        problems = [line for view in views for line in view.problems()]
        gates = [line for view in views for line in view.gate_lines()]
        terminal.show([*problems, *notes, *failures, *gates], sys.stderr)
        return FAILED if failures or any(each.has_failures for each in reports) else OK
