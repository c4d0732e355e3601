"""The result file, and the journal that holds its rows while a command is under way."""

import json
import logging
import os
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import asdict

from ..core.errors import BenchmarkError
from ..core.files import refuse_lfs_pointer
from ..core.text_files import decoded
from .merging import merged
from .records import SCHEMA_VERSION, Part, Report, Result

_log = logging.getLogger(__name__)


class _Version(msgspec.Struct):
    schema_version: int


def to_json(report: Report) -> bytes:
    """Encodes a report with one result per line, which is compact but easy to grep and diff."""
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
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise BenchmarkError(
            f"{path} is damaged or not a result file ({error}); give a file saved by --json"
        ) from error
    known = {result.id for result in report.results if result.latency_ns}
    named = {each for pair in report.comparisons for each in (pair.baseline, pair.candidate)}
    named |= {each for step in report.changes for each in (step.baseline, step.candidate)}
    named |= {profile.result for profile in report.profiles}
    named |= {report.tuning.default, report.tuning.winner} if report.tuning else set()
    if named - known:
        raise BenchmarkError(f"{path} compares results that it does not hold; restore the file")
    return report


def journal_of(path: Path) -> Path:
    return path.with_name(path.name + ".journal")


def read_journal(path: Path) -> Report | None:
    """Reads a journal, whose first line is a report. Each further line adds a group to it."""
    try:
        lines = journal_of(path).read_bytes().split(b"\n")[:-1]  # drops an incomplete last line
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
    refuse_lfs_pointer(path)
    try:
        content = path.read_bytes() if path.exists() or not journal_of(path).exists() else b""
        if not content and (journal := read_journal(path)):
            _log.info("%s has no contents, so %s is read", path, journal_of(path))
            return journal
        saved = _decode(content, path)
        if not _may_have_journal(saved, path) or (journal := read_journal(path)) is None:
            return saved
    except OSError as error:
        raise BenchmarkError(f"cannot read {path} ({error.strerror}); check the path") from error
    return journal if _continues(journal, saved) else saved


def _may_have_journal(saved: Report, path: Path) -> bool:
    """Returns whether there is a journal from the same command as the saved report.

    Only the first line is read, so that a damaged journal from another command causes no error.
    """
    with suppress(FileNotFoundError, msgspec.DecodeError), journal_of(path).open("rb") as file:
        return msgspec.json.decode(file.readline(), type=Report).environment == saved.environment
    return False


def _continues(journal: Report, saved: Report) -> bool:
    """Returns whether the saved file is an earlier state of the journal, not a later result."""
    dates = {row.id: row.date or "" for row in journal.results}
    return all(row.id in dates and (row.date or "") <= dates[row.id] for row in saved.results)


def is_result_file(path: Path) -> bool:
    """Returns whether this looks like a result file, even a damaged one or a newer format."""
    if not path.is_file():
        return False
    with suppress(OSError), path.open("rb") as file:
        if b"{" in (start := file.read(8)):
            text = (start + file.read()).decode(json.detect_encoding(start), "replace")
            return text.lstrip().startswith("{") and '"schema_version"' in text
    return False
