"""The progress bar, on a terminal only."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import TYPE_CHECKING

from ..core.text import printable, size
from ..results.events import Advanced, Event, Finished, Judged, Sink, Started, Transferred, ignore

if TYPE_CHECKING:
    from rich.progress import Progress

_REDRAW_S = 0.2


@contextmanager
def progress_bar() -> Iterator[Sink]:
    if not sys.stderr.isatty():
        yield ignore
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn
    from rich.table import Column

    bar = Progress(
        TextColumn("{task.description}", markup=False, table_column=Column(max_width=36)),
        BarColumn(bar_width=20),
        TaskProgressColumn(),
        TextColumn("{task.fields[note]}"),
        console=Console(stderr=True),
        auto_refresh=False,  # a drawing thread would disturb the blocks
        transient=True,
    )
    try:
        yield _ProgressSink(bar)
    finally:
        with suppress(OSError):  # the terminal may have been closed
            if bar.live.is_started:
                bar.stop()


class _ProgressSink:
    def __init__(self, bar: Progress) -> None:
        self._bar, self._task = bar, bar.add_task("", total=1, note="")
        self._label, self._done, self._total, self._resumed = "", 0, 1, 0
        self._began, self._last_drawn_at = time.monotonic(), 0.0

    def __call__(self, event: Event) -> None:
        if isinstance(event, Started):
            self._label = event.cases[0].workload.label
            self._done, self._total = event.done, event.total
            self._advance(0)
        elif isinstance(event, Advanced):
            self._advance(event.share)
        elif isinstance(event, Judged):
            note = f"{event.done:,} of {event.total:,}"
            self._draw("comparing answers", event.done / event.total, note)
        elif isinstance(event, Transferred):
            note = f"{size(event.sent)} of {size(event.size)}"
            self._draw(f"pushing {event.name}", event.sent / event.size, note)
        elif isinstance(event, Finished) and event.is_resumed:
            self._resumed += 1

    def _advance(self, share: float) -> None:
        done = self._done + min(share, 1)
        note = f"{self._done + 1}/{self._total} " if self._total > 1 else ""
        if done - self._resumed > 0.1:
            seconds_left = (
                (time.monotonic() - self._began) / (done - self._resumed) * (self._total - done)
            )
            note += f"{timedelta(seconds=round(seconds_left))} left"
        self._draw(self._label, done / self._total, note)

    def _draw(self, label: str, share: float, note: str) -> None:
        if time.monotonic() - self._last_drawn_at < _REDRAW_S:
            return
        self._last_drawn_at = time.monotonic()
        self._bar.update(self._task, description=printable(label)[-36:], completed=share, note=note)
        with suppress(OSError):
            self._bar.start()
            self._bar.refresh()
