"""The progress bar, on a terminal only."""

from __future__ import annotations

import sys
import time
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn
from rich.table import Column

from ..core.text import printable
from ..core.text import size as size_text
from ..measure.listener import Collector
from ..records import Report, Result

_REDRAW_S = 0.2


class ProgressListener(Collector):
    """It draws only between blocks: a drawing thread would disturb them."""

    def __init__(self, empty: Report) -> None:
        super().__init__(empty)
        self._bar = Progress(
            TextColumn("{task.description}", markup=False, table_column=Column(max_width=36)),
            BarColumn(bar_width=20),
            TaskProgressColumn(),
            TextColumn("{task.fields[note]}"),
            console=Console(stderr=True),
            auto_refresh=False,
            transient=True,
            disable=not sys.stderr.isatty(),
        )
        self._task = self._bar.add_task("", total=1, note="")
        self._done, self._total, self._skipped = 0, 1, 0
        self._began = time.monotonic()
        self._label, self._drawn = "", 0.0

    def __enter__(self) -> ProgressListener:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar.live.is_started:
            self._bar.stop()

    def started(self, label: str, done: int, total: int) -> None:
        self._done, self._total = done, total
        self._label = label
        self.advanced(0)

    def transferred(self, name: str, sent: int, size: int) -> None:
        if self._is_due():
            self._draw(f"pushing {name}", sent / size, f"{size_text(sent)} of {size_text(size)}")

    def advanced(self, share: float) -> None:
        if not self._is_due():
            return
        now, done = time.monotonic(), self._done + min(share, 1)
        note = f"{self._done + 1}/{self._total} " if self._total > 1 else ""
        if done - self._skipped > 0.1:
            left = (now - self._began) / (done - self._skipped) * (self._total - done)
            note += f"{timedelta(seconds=round(left))} left"
        self._draw(self._label, done / self._total, note)

    def _is_due(self) -> bool:
        return not self._bar.disable and time.monotonic() - self._drawn >= _REDRAW_S

    def _draw(self, label: str, share: float, note: str) -> None:
        self._drawn = time.monotonic()
        self._bar.update(self._task, description=printable(label)[-36:], completed=share, note=note)
        self._bar.start()
        self._bar.refresh()

    def finished(self, result: Result, is_new: bool = True) -> None:
        super().finished(result, is_new)
        self._skipped += not is_new

    def finished_group(self, part: Report, is_new: bool) -> None:
        super().finished_group(part, is_new)
        self._skipped += not is_new
