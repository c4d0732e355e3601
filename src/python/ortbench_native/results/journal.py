"""Writes each finished group to disk immediately, so that a command can be resumed."""

import os
import time
from collections.abc import Iterable
from pathlib import Path

import msgspec

from ..core.cache import cache_entry
from ..core.files import cannot_write, write_atomically
from ..core.keys import plain_path, short_hash
from .events import Collector, Event, Finished
from .merging import merged, part_of
from .records import Part, Report
from .result_file import journal_of, load_results, to_json
from .superseded import clear_away, earlier_report, keep_aside

# Rewriting the result file may take this fraction of the command's time, which keeps its total cost
# linear.
_REWRITE_SHARE = 0.02
_SYNC_INTERVAL_S = 1.0  # between syncs, only a power cut can lose data; a kill cannot


def cached_result_file(kind: str, names: Iterable[str]) -> Path:
    """Returns the cache path for the results of a command that has no --json file."""
    key = short_hash([kind, Path.cwd(), sorted(map(plain_path, names))])
    return cache_entry("sweeps", f"{key}.json")


class Journal(Collector):
    """Appends each group to the journal, and rewrites the result file when that is cheap."""

    def __init__(self, header: Report, path: Path, resume: bool, is_users: bool = True) -> None:
        """Pass `is_users=False` for a file in the cache, whose finished results may be lost."""
        super().__init__(header)
        self.path = path
        self.aside: list[Path] = []  # the backups of earlier rows that this command did not reuse
        if resume and path.exists() and path.stat().st_size:
            self._earlier: Report | None = load_results(path)
        elif is_users or journal_of(path).exists():
            self._earlier = earlier_report(path)
        else:
            self._earlier = None
        self._must_clear = is_users
        self._unclaimed = {row.id: row for row in self._earlier.results} if self._earlier else {}
        self.resumable: Report | None = None
        if resume and self._earlier:
            is_same_machine = self._earlier.environment.machine() == header.environment.machine()
            self.resumable = self._earlier if is_same_machine else None
        self._has_begun = False
        self._next_rewrite = self._next_sync = 0.0

    def __call__(self, event: Event) -> None:
        super().__call__(event)
        if not isinstance(event, Finished):
            return
        if self.resumable:
            for row in event.part.results:
                self._unclaimed.pop(row.id, None)
        if event.is_resumed or not any(part.results for part in self.parts):
            return
        if self._has_begun:
            self._append(event.part)
        else:
            if not self.resumable:  # the old rows must not appear under the new environment
                self._set_aside()
            # A journal is only read if the result file beside it is from the same command, so the
            # result file is written first.
            self._rewrite()
            first_line = msgspec.json.encode(self._with_unclaimed()) + b"\n"
            write_atomically(journal_of(self.path), first_line)
            self._has_begun = True
        if time.monotonic() >= self._next_rewrite:
            self._rewrite()

    def _rewrite(self) -> None:
        if self._must_clear:
            self.aside += clear_away(self.path, self._earlier)
            self._must_clear = False
        began = time.monotonic()
        write_atomically(self.path, to_json(self._with_unclaimed()))
        self._next_rewrite = began + (time.monotonic() - began) / _REWRITE_SHARE

    def close(self, is_complete: bool) -> None:
        if any(part.results for part in self.parts):
            if is_complete:
                self._set_aside()
            self._rewrite()
            journal_of(self.path).unlink(missing_ok=True)

    def _with_unclaimed(self) -> Report:
        """Returns the report plus the earlier rows that a later group may still reuse."""
        parts = [part_of(self._earlier, self._unclaimed.values())] if self._earlier else []
        return merged(self.header, self.parts + parts, self.order)

    def _set_aside(self) -> None:
        rows = list(self._unclaimed.values())
        if self._earlier and (aside := keep_aside(self.path, self._earlier, rows)):
            self.aside.append(aside)
        self._unclaimed.clear()

    def _append(self, part: Part) -> None:
        try:
            with journal_of(self.path).open("ab") as file:
                file.write(msgspec.json.encode(part) + b"\n")
                if time.monotonic() >= self._next_sync:
                    file.flush()
                    os.fsync(file.fileno())
                    self._next_sync = time.monotonic() + _SYNC_INTERVAL_S
        except OSError as error:
            raise cannot_write(journal_of(self.path), error) from error
