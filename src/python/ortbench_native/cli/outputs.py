"""Where a report goes: checked before measuring, and written whole afterwards."""

import sys
from argparse import Namespace
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from ..core.errors import BenchmarkError, UsageError
from ..core.files import is_stream, write_atomically
from ..core.text import listing
from ..records import Report
from ..report import formats, terminal
from ..report.document import Line
from ..report.views import view_of
from ..store.superseded import replace_result_file
from .protection import check_writable, files_in_options, sole_writer
from .status import FAILED, OK

_SAME_PLACE = "two formats would go to the same place; give each a file of its own"


class Format(NamedTuple):
    flag: str
    module: str  # below the report package


_JSON, _CSV = Format("--json", "formats.json"), Format("--csv", "formats.csv")
_EXPORTS = ("bencher", "github-benchmark")


def _wanted(arguments: Namespace) -> dict[Format, str]:
    """The result file comes first, since every other format can be made from it."""
    wanted = {
        Format(f"--{name.replace('_', '-')}", f"formats.{name}"): text
        for name in dict.fromkeys(["json", *formats.summaries()])
        if (text := getattr(arguments, name)) is not None
    }
    for name, text in arguments.export or ():
        if name not in _EXPORTS:
            raise UsageError(f"--export: needs one of {listing(_EXPORTS)}, not '{name}'")
        if (export := Format("--export", f"exports.{name.replace('-', '_')}")) in wanted:
            raise UsageError(f"--export gives '{name}' twice; keep one")
        wanted[export] = text
    return wanted


class Outputs:
    def __init__(
        self, arguments: Namespace, protected: Iterable[str], shows_answer: bool = True
    ) -> None:
        self._shows_answer, wanted = shows_answer, _wanted(arguments)
        self._inputs, self._taken = [*protected, *files_in_options(arguments)], set[Path]()
        self._cleanup: ExitStack = arguments.cleanup
        self._writes = not getattr(arguments, "dry_run", False)
        self._piped = [each for each, text in wanted.items() if text in ("-", "/dev/stdout")]
        if len(self._piped) > 1:
            raise UsageError(_SAME_PLACE)
        self.files = {
            each: self.another(each.flag, text)
            for each, text in wanted.items()
            if each not in self._piped
        }
        self.result_file = self.files.get(_JSON)

    def another(self, flag: str, text: str) -> Path:
        """Checks a file that the command is to write, and keeps other commands from it."""
        path = check_writable(flag, text, self._inputs, is_result=flag == "--json")
        if path.resolve() in self._taken and not is_stream(path):
            raise UsageError(_SAME_PLACE)
        self._taken.add(path.resolve())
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
        """Returns the exit status. If one file cannot be written, the others still are.

        Where the reports were derived from `sources`, the formats for programs hold those.
        """
        failures, notes, views = [], [], list(map(view_of, reports))

        def render(wanted: Format) -> bytes:
            is_for_programs = wanted == _CSV or wanted.flag == "--export"
            chosen = sources if sources and is_for_programs else reports
            return bytes(import_module(f"..report.{wanted.module}", __package__).render(*chosen))

        for wanted, path in self.files.items():
            if path != already_saved:
                try:
                    if wanted != _JSON or is_stream(path):
                        write_atomically(path, render(wanted))
                    elif aside := replace_result_file(path, *reports):
                        notes.append(Line(f"the earlier rows of {path} are in {listing(aside)}"))
                except BenchmarkError as error:
                    failures.append(Line(f"error: {error}", "error"))
        if self._piped:
            sys.stdout.buffer.write(render(self._piped[0]))
        elif self._shows_answer:
            terminal.show((part for view in views for part in view.answer()), sys.stdout)
        sys.stdout.flush()
        problems = [line for view in views for line in view.problems()]
        terminal.show([*problems, *notes, *failures], sys.stderr)
        return FAILED if failures or any(map(_has_failures, reports)) else OK


def _has_failures(report: Report) -> bool:
    has_failed = any(row.status != "ok" for row in report.results)
    return has_failed or any(variant.error for variant in report.variants)
