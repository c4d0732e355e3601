"""Puts each finished case on disk at once, so that a sweep can be resumed."""

from __future__ import annotations

import itertools
import os
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ..core.files import cannot_write, expiring_cache_folder, short_hash, write_atomically
from ..records import Comparison, Report, Result, extended, in_order
from .result_file import journal_of, load_results, read_journal, to_json

_REWRITE_SHARE = 0.02  # of the sweep's time, so that its cost stays linear


def cached_result_file(models: Iterable[str]) -> Path:
    """Where a sweep with no --json file is kept."""
    folder = expiring_cache_folder("sweeps")
    return folder / f"{short_hash([Path.cwd(), *models])}.json"


def superseded_name(path: Path) -> Path:
    names = (path.with_name(f"{path.stem}.superseded-{n}.json") for n in itertools.count(1))
    return next(name for name in names if not name.exists())


def is_whole(result: Result) -> bool:
    return result.status == "ok" and result.stop_reason != "interrupted"


def _with_rows(report: Report, rows: Sequence[Result], verdicts: Iterable[Comparison]) -> Report:
    measured = {row.id for row in rows if row.latency_ns}
    kept = (each for each in verdicts if {each.baseline, each.candidate} <= measured)
    return replace(report, results=tuple(rows), comparisons=tuple(kept))


class Recorder:
    """Appends each row to the journal, and rewrites the result file when that is cheap."""

    def __init__(self, path: Path, empty: Report, resume: bool) -> None:
        self.path, self._empty = path, empty
        self._results: list[Result] = []
        self._order: Sequence[str] = ()
        self._next_rewrite = 0.0
        self._has_journal = False
        self._resume = resume
        self.aside: Path | None = None  # where earlier rows that no case claimed were put
        if resume:
            exists = path.exists() and path.stat().st_size
            self.earlier = load_results(path) if exists else read_journal(path)
        else:
            self.earlier = read_journal(path)  # a killed sweep's rows are nowhere else
        rows = self.earlier.results if self.earlier else ()
        self._unclaimed = {result.id: result for result in rows if result.runs}
        verdicts = self.earlier.comparisons if self.earlier and resume else ()
        self._comparisons = {comparison.candidate: comparison for comparison in verdicts}

    def finished_before(self) -> Report:
        rows = filter(is_whole, self._unclaimed.values() if self._resume else ())
        return replace(
            self._empty, results=tuple(rows), comparisons=tuple(self._comparisons.values())
        )

    def add_group(self, part: Report, is_new: bool) -> None:
        """Rows and their comparisons are saved together. Groups are slow, so none is journalled."""
        self._results += part.results
        self._empty = extended(self._empty, replace(part, results=(), comparisons=()))
        for result in part.results:
            self._comparisons.pop(result.id, None)
            if self._resume:
                self._unclaimed.pop(result.id, None)
        self._comparisons |= {each.candidate: each for each in part.comparisons}
        if is_new and part.results:
            self._set_foreign_rows_aside()
            self._save()

    def add(self, result: Result, is_new: bool) -> None:
        self._results.append(result)
        if self._resume:
            self._unclaimed.pop(result.id, None)
        if not is_new:
            return
        if self._has_journal:
            self._append(result)
        else:
            self._start_journal()
        if (now := time.monotonic()) >= self._next_rewrite:
            write_atomically(self.path, to_json(self._report()))
            self._next_rewrite = now + (time.monotonic() - now) / _REWRITE_SHARE

    def close(self, complete: bool, order: Sequence[str] = ()) -> None:
        if not self._results:
            return
        self._order = order
        if complete:
            self._set_aside()
        self._save()

    def _save(self) -> None:
        write_atomically(self.path, to_json(self._report()))
        journal_of(self.path).unlink(missing_ok=True)

    def _pending(self) -> list[Result]:
        """Earlier rows that a later case may still claim."""
        return list(self._unclaimed.values())

    def _report(self) -> Report:
        rows = [*self._results, *self._pending()]
        return in_order(_with_rows(self._empty, rows, self._comparisons.values()), self._order)

    def _is_same_machine(self) -> bool:
        assert self.earlier is not None
        return self.earlier.environment.machine() == self._empty.environment.machine()

    def _set_aside(self) -> None:
        if not self._unclaimed or self.earlier is None:
            return
        self.aside = superseded_name(self.path)
        rows = _with_rows(self.earlier, self._pending(), self.earlier.comparisons)
        write_atomically(self.aside, to_json(rows))
        self._unclaimed.clear()

    def _set_foreign_rows_aside(self) -> None:
        """Rows that cannot be claimed must not appear under this sweep's environment."""
        if self.earlier and not (self._resume and self._is_same_machine()):
            self._set_aside()

    def _start_journal(self) -> None:
        self._set_foreign_rows_aside()
        rows = [self._empty, *self._results, *self._pending()]
        write_atomically(journal_of(self.path), msgspec.json.Encoder().encode_lines(rows))
        self._has_journal = True

    def _append(self, result: Result) -> None:
        try:
            with journal_of(self.path).open("ab") as file:
                file.write(msgspec.json.encode(result) + b"\n")
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise cannot_write(journal_of(self.path), error) from error
