"""Capture a Python program's calls of ONNX Runtime, for the other commands to replay."""

import shlex
import shutil
import sys
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from ...core import values as v
from ...core.errors import UsageError
from ...core.files import user_path
from ...core.text import duration, listing, plural, size
from ...recording.capture import DEFAULT_LIMIT_BYTES, record_command
from ...recording.reading import files_of, read_recording
from ...report import terminal
from ...report.document import Line
from ..status import FAILED

TAKES_COMMAND = True


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s FOLDER [--limit SIZE] -- COMMAND..."
    parser.epilog = "The folder will hold the program's models and its real inputs and outputs."
    parser.add_argument("folder", metavar="FOLDER", help="a new or empty folder")
    parser.add_argument(
        "--limit",
        type=v.byte_count,
        default=DEFAULT_LIMIT_BYTES,
        metavar="SIZE",
        help=f"of the stored tensors, which are then sampled (default {size(DEFAULT_LIMIT_BYTES)})",
    )


def execute(arguments: Namespace) -> int:
    command, folder = arguments.command, user_path(arguments.folder)
    if not command:
        raise UsageError("no command was given; write 'ortbench record FOLDER -- python app.py'")
    if not shutil.which(command[0]):
        raise UsageError(
            f"'{command[0]}' is no program that can be run; start with python, or a path"
        )
    status, error = record_command(folder, command, arguments.limit)
    if error:
        terminal.show([Line(f"error: {error}", "error")], sys.stderr)
        return status or FAILED
    terminal.show(_summary(folder), sys.stderr)
    return status


def _summary(folder: Path) -> Iterator[Line]:
    recording = read_recording(folder)
    counts = Counter(recording.models[call.model].name for call in recording.calls)
    models = listing(f"{name} ({count:,})" for name, count in counts.items())
    calls, stored = len(recording.calls), len(recording.stored)
    yield Line(f"recorded {plural(calls, 'call')} in {duration(recording.inside_ns)}: {models}")
    if stored < calls:
        yield Line(f"a random {stored:,} of them have their tensors stored, within the limit")
    for cause, count in recording.missed.items():
        yield Line(f"warning: {plural(count, 'call')} could not be recorded: {cause}", "warning")
    total = size(sum(path.stat().st_size for path in files_of(folder)))
    yield Line(f"{folder} ({total}) holds your models and your data, so share it with care")
    yield Line(f"replay it with: ortbench run {shlex.quote(str(folder))}")
