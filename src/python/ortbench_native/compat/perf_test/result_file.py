"""perf-test's result file: a line for each run, appended."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from ...core.files import is_stream

_CHUNK_BYTES = 8 << 14


class ResultFile:
    """Spools the samples to a temporary file, and writes the result file at the end.

    No line can be written earlier, because each includes the whole run's peak memory and CPU use.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        path.open("ab").close()
        # Spool beside the result file if possible: the system's temporary folder may be in RAM.
        beside = not is_stream(path) and os.access(path.absolute().parent, os.W_OK)
        folder = path.absolute().parent if beside else None
        self._spool = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115  (closed by close)
        self._problem: OSError | None = None

    def add(self, samples: memoryview) -> None:
        """Spools the samples. An error, such as a full disk, is kept for `write` to raise.

        Measuring goes on meanwhile, since the figures can still be printed on standard output.
        """
        if self._problem is None:
            try:
                self._spool.write(samples)
            except OSError as error:
                self._problem = error

    def write(self, model_name: str, whole_run: tuple[int, int], tail: Iterable[str]) -> None:
        """Appends everything, or leaves the file as it was."""
        if self._problem:
            raise self._problem
        size = self._path.stat().st_size
        try:
            with self._path.open("a", encoding="utf-8", errors="surrogateescape") as file:
                file.writelines(self._lines(model_name, whole_run))
                file.writelines(f"{line}\n" for line in tail)
        except OSError:
            with suppress(OSError):
                os.truncate(self._path, size)
            raise

    def _lines(self, model_name: str, whole_run: tuple[int, int]) -> Iterator[str]:
        whole, done = ",".join(map(str, whole_run)), 0
        self._spool.seek(0)
        while chunk := self._spool.read(_CHUNK_BYTES):
            seconds = [ns / 1e9 for ns in memoryview(chunk).cast("q")]
            yield "".join(f"{model_name},{s:g},{whole},{n}\n" for n, s in enumerate(seconds, done))
            done += len(seconds)

    def close(self) -> None:
        with suppress(OSError):
            self._spool.close()
