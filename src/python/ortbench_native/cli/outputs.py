"""Where a report goes: checked before measuring, and written whole afterwards."""

import os
import sys
import tempfile
from argparse import Namespace
from collections.abc import Iterable, Sequence
from importlib import import_module
from pathlib import Path

from ..core.errors import BenchmarkError, UsageError
from ..core.files import is_stream, user_path, write_atomically
from ..records import Report
from ..report import formats, terminal
from ..report.document import Line
from ..report.views import view_of
from ..store.result_file import journal_of
from .status import FAILED, OK

_SAME_PLACE = "two formats would go to the same place; give each a file of its own"
NEVER_OVERWRITTEN = (
    ".onnx", ".ort", ".onnx_data", ".data", ".bin", ".pb", ".npy", ".npz",
    ".pdmodel", ".pdiparams", ".nb",
)  # fmt: skip


def check_writable(
    flag: str, text: str, protected: Iterable[str] = (), may_be_model: bool = False
) -> Path:
    path = user_path(text)
    try:
        if path.is_dir() or text.endswith(("/", os.sep)):
            raise UsageError(f"{flag} '{text}' is a folder; give a file name")
        if is_stream(path):
            return path
        if (path.suffix.lower() in NEVER_OVERWRITTEN and not may_be_model) or (
            path.exists() and any(Path(name).exists() and path.samefile(name) for name in protected)
        ):
            raise UsageError(f"{flag} {text} would overwrite an input; give another file name")
        if path.exists() and not os.access(path, os.W_OK):
            raise UsageError(f"{flag} {text} is read-only; give another file name")
        tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise UsageError(
            f"{flag} {text} cannot be written ({error.strerror}); "
            "make its folder or give another path"
        ) from error
    return path


class Outputs:
    def __init__(
        self, arguments: Namespace, protected: Iterable[str], shows_answer: bool = True
    ) -> None:
        self._shows_answer = shows_answer
        # The result file is written first, since every other format can be made from it.
        names = dict.fromkeys(["json", *formats.summaries()])
        wanted = {name: text for name in names if (text := getattr(arguments, name)) is not None}
        self._inputs, self._taken = list(protected), set[Path]()
        self._piped = [name for name, text in wanted.items() if text in ("-", "/dev/stdout")]
        if len(self._piped) > 1:
            raise UsageError(_SAME_PLACE)
        self.files = {
            name: self.another(f"--{name.replace('_', '-')}", text)
            for name, text in wanted.items()
            if name not in self._piped
        }

    def another(self, flag: str, text: str) -> Path:
        """Checks a file that the command is to write."""
        path = check_writable(flag, text, self._inputs)
        if path.resolve() in self._taken and not is_stream(path):
            raise UsageError(_SAME_PLACE)
        self._taken.add(path.resolve())
        return path

    @property
    def is_piped(self) -> bool:
        return bool(self._piped)

    def deliver(self, *reports: Report, already_saved: Path | None = None) -> int:
        """Returns the exit status. If one file cannot be written, the others still are."""
        failures, views = [], list(map(view_of, reports))
        for name, path in self.files.items():
            if path != already_saved:
                try:
                    write_atomically(path, _render(name, reports))
                    if name == "json" and not is_stream(path):
                        journal_of(path).unlink(missing_ok=True)  # it would hide the new rows
                except BenchmarkError as error:
                    failures.append(Line(f"error: {error}", "error"))
        if self._piped:
            sys.stdout.buffer.write(_render(self._piped[0], reports))
        elif self._shows_answer:
            terminal.show((part for view in views for part in view.parts()), sys.stdout)
        sys.stdout.flush()
        problems = [line for view in views for line in view.problems()]
        terminal.show([*problems, *failures], sys.stderr)
        return FAILED if failures or any(map(_has_failures, reports)) else OK


def _render(name: str, reports: Sequence[Report]) -> bytes:
    return bytes(import_module(f".{name}", formats.__name__).render(*reports))


def _has_failures(report: Report) -> bool:
    has_failed = any(row.status != "ok" for row in report.results)
    return has_failed or any(variant.error for variant in report.variants)
