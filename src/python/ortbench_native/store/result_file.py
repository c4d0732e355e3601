"""The result file, and the journal that holds its rows while a command is under way."""

import os
from pathlib import Path

import msgspec
from msgspec.structs import asdict

from ..core.errors import BenchmarkError
from ..core.text import decoded
from ..records import SCHEMA_VERSION, Part, Report, Result, merged


class _Version(msgspec.Struct):
    schema_version: int


def to_json(report: Report) -> bytes:
    """One line to a result: compact, yet easy to grep and to diff."""
    lines = []
    for name, value in asdict(report).items():
        content = msgspec.json.encode(value)
        if isinstance(value, tuple) and value:
            content = b"[\n  " + b",\n  ".join(map(msgspec.json.encode, value)) + b"\n ]"
        lines.append(b' "%s": %s' % (name.encode(), content))
    return b"{\n" + b",\n".join(lines) + b"\n}\n"


def _decode(content: bytes, path: Path) -> Report:
    try:
        # PowerShell's `>` saves UTF-16, and Windows editors add a byte order mark.
        text = decoded(content)
        version = msgspec.json.decode(text, type=_Version).schema_version
        if version > SCHEMA_VERSION:
            raise BenchmarkError(
                f"{path} has result format {version}, and this release reads up to "
                f"{SCHEMA_VERSION}; upgrade ortbench_native"
            )
        report = msgspec.json.decode(text, type=Report)
    except (msgspec.DecodeError, RecursionError) as error:
        raise BenchmarkError(
            f"{path} is damaged or not a result file ({error}); give a file saved by --json"
        ) from error
    known = {result.id for result in report.results if result.latency_ns}
    named = {each for pair in report.comparisons for each in (pair.baseline, pair.candidate)}
    named |= {profile.result for profile in report.profiles}
    named |= {report.tuning.default, report.tuning.winner} if report.tuning else set()
    if named - known:
        raise BenchmarkError(f"{path} compares results that it does not hold; restore the file")
    return report


def journal_of(path: Path) -> Path:
    return path.with_name(path.name + ".journal")


def read_journal(path: Path) -> Report | None:
    """Its first line is a report, and each further line adds a group to it."""
    try:
        lines = journal_of(path).read_bytes().split(b"\n")[:-1]  # a torn last line has no end
    except FileNotFoundError:
        return None
    if not lines:
        return None
    header, parts = _decode(lines[0], journal_of(path)), []
    for number, line in enumerate(lines[1:], 2):
        try:
            if line.startswith(b'{"id":'):  # the first release wrote a row on each line
                parts.append(Part(results=(msgspec.json.decode(line, type=Result),)))
            else:
                parts.append(msgspec.json.decode(line, type=Part))
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise BenchmarkError(
                f"{journal_of(path)} is damaged at line {number}; delete that line"
            ) from error
    return merged(header, parts)


def load_results(path: str | os.PathLike[str]) -> Report:
    """Read a result file, with every row that a killed command had finished."""
    path = Path(path)
    try:
        return read_journal(path) or _decode(path.read_bytes(), path)
    except OSError as error:
        raise BenchmarkError(f"cannot read {path} ({error.strerror}); check the path") from error
