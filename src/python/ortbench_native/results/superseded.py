"""Backs up the rows of a result file that is about to be replaced."""

import itertools
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec.structs import asdict, replace

from ..core.errors import BenchmarkError
from ..core.files import write_atomically
from .merging import part_of
from .records import Report, Result
from .result_file import is_result_file, journal_of, load_results, read_journal, to_json


def superseded_name(path: Path) -> Path:
    """Returns the first backup name that is not in use."""
    return next(name for name in _backup_names(path) if not name.exists())


def _backup_names(path: Path) -> Iterator[Path]:
    return (path.with_name(f"{path.stem}.superseded-{n}.json") for n in itertools.count(1))


def keep_aside(
    path: Path, report: Report, rows: list[Result], replaces: bool = True
) -> Path | None:
    """Saves these rows of the report in a backup beside `path`, and returns its path.

    By default this overwrites an earlier backup of the same cases, so that repeating a command
    leaves only one. A backup with a different label or commit is never overwritten.
    """
    # A row that was copied from another result file needs no backup, since that file still has it.
    if not (rows := [row for row in rows if row.runs and not row.file]):
        return None
    ids = {row.id for row in rows} if replaces else set()
    backup = next(
        name for name in _backup_names(path) if not name.exists() or _is_repeated(name, report, ids)
    )
    kept = asdict(part_of(report, rows)) | {"peaks": report.peaks, "warnings": report.warnings}
    write_atomically(backup, to_json(replace(report, **kept)))
    return backup


def _is_repeated(path: Path, report: Report, ids: set[str]) -> bool:
    with suppress(BenchmarkError):
        saved = load_results(path)
        own = {row.id for row in saved.results}
        versions = {(each.environment.label, each.environment.commit) for each in (saved, report)}
        return bool(own) and own <= ids and len(versions) == 1
    return False


def earlier_report(path: Path) -> Report | None:
    """Returns the report in the file, or None if it is not a readable result file."""
    with suppress(BenchmarkError):
        if is_result_file(path) or journal_of(path).exists():
            return load_results(path)
    return None


def clear_away(path: Path, earlier: Report | None) -> list[Path]:
    """Backs up what the file and its journal have beyond `earlier`. Returns the backups' paths."""
    moved = []
    if earlier is None and is_result_file(path):
        moved.append(path.rename(superseded_name(path)))
    try:
        journal = read_journal(path)
    except BenchmarkError:
        return [*moved, journal_of(path).rename(journal_of(superseded_name(path)))]
    if journal:
        held = {(row.id, row.date) for row in earlier.results} if earlier else set()
        rows = [row for row in journal.results if (row.id, row.date) not in held]
        moved += filter(None, [keep_aside(path, journal, rows, replaces=False)])
    return moved


def replace_result_file(path: Path, report: Report) -> list[Path]:
    """Writes a whole report, and returns the paths of the backups of the rows it replaced."""
    earlier, moved = earlier_report(path), list[Path]()
    if earlier:
        held = {(row.id, row.date) for row in report.results}
        rows = [row for row in earlier.results if (row.id, row.date) not in held]
        moved += filter(None, [keep_aside(path, earlier, rows)])
    moved += clear_away(path, earlier)
    write_atomically(path, to_json(report))
    journal_of(path).unlink(missing_ok=True)
    return moved
