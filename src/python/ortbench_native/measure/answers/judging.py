"""Runs the sides through the calls in step, so that few answers are in memory at once."""

import pickle
import tempfile
from collections.abc import Hashable, Iterator, Sequence
from contextlib import ExitStack
from typing import IO

from ...core.samples import DataSet, in_chunks
from ...core.tensors import byte_size_of
from ...quality.arrays import Outputs
from ...quality.judge import Judge
from ...quality.subject import Measure
from ...results.events import Judged, Sink
from ...results.records import Agreement
from ..side import Side
from .calls import Calls

_CHUNK_BYTES = 8_000_000  # of one side's inputs and outputs
_MEMORY_PER_FILE_BYTE = 2.5


class _UntimedProcess:
    """One side's untimed process. An error in it marks that side as failed."""

    def __init__(self, side: Side, calls: Calls) -> None:
        self.side, self._calls, self._copy = side, calls, side.untimed_copy()
        self._stored: IO[bytes] | None = None

    def launch(self) -> None:
        with self.side.guarded():
            self._copy.launch()

    def answers(self, chunk: Sequence[DataSet]) -> list[Outputs]:
        """Returns the outputs for each set in the chunk, or an empty list if the side failed."""
        if self.side.error:
            return []
        if self._stored:
            return [pickle.load(self._stored) for _ in chunk]
        with self.side.guarded():
            if self._copy.is_open:
                self._copy.worker.process.set_suspended(False)
            else:
                self._copy.open(self._copy.program.sources)
            found = self._calls.answers(self._copy, chunk)
            self._copy.worker.process.set_suspended(True)  # its idle thread pool would spin
            return found
        return []

    def store(self, file: IO[bytes]) -> None:
        """Writes all the answers to `file` and closes the process, to free its memory."""
        for _, answers in _Chunks(self._calls).of(self):
            for outputs in answers:
                pickle.dump(outputs, file)
        self.close()
        file.seek(0)
        self._stored = file

    def close(self) -> None:
        self._copy.close()


class _Chunks:
    """Splits the calls into chunks, whose length depends on the size of the latest answers."""

    def __init__(self, calls: Calls) -> None:
        self._calls, self._output_bytes = calls, _CHUNK_BYTES

    def _bytes_of(self, data: DataSet) -> int:
        return byte_size_of(data.feeds) + self._output_bytes

    def of(self, process: _UntimedProcess) -> Iterator[tuple[list[DataSet], list[Outputs]]]:
        for chunk in in_chunks(self._calls.sets(), self._bytes_of, _CHUNK_BYTES):
            if not (answers := process.answers(chunk)):
                return
            sizes = (sum(value.byte_size for value in each.values()) for each in answers)
            self._output_bytes = sum(sizes) // len(answers)
            yield chunk, answers


def judge_sides(
    baseline: Side, candidates: Sequence[Side], calls: Calls, measure: Measure, sink: Sink
) -> dict[Side, Agreement]:
    """Compares each candidate's answers with the baseline's.

    A difference is put down to randomness only if the baseline is random. A candidate's own
    randomness is never an excuse.
    """
    # A seeded random operator repeats its values in a fresh session, but not within one session. So
    # the baseline is checked for randomness in a second process.
    may_be_random = baseline.case.settings.custom_ops or any(
        source.may_be_random for source in baseline.program.sources
    )
    baseline_process = _UntimedProcess(baseline, calls)
    others = [_UntimedProcess(side, calls) for side in candidates]
    second_baselines = [_UntimedProcess(baseline, calls)] if may_be_random else []
    judges: dict[Side, dict[Hashable, Judge]] = {side: {} for side in candidates}
    workload, done = baseline.case.workload, 0
    with ExitStack() as stack:
        _start([baseline_process, *second_baselines, *others], stack)
        for chunk, expected in _Chunks(calls).of(baseline_process):
            repeats = second_baselines[0].answers(chunk) if second_baselines else []
            fed = list(map(calls.as_fed, chunk))
            for other in others:
                by_part = judges[other.side]
                for place, actual in enumerate(other.answers(chunk)):
                    if (part := calls.part_of(chunk[place])) not in by_part:
                        by_part[part] = Judge(
                            calls.subject(part),
                            workload.rtol,
                            workload.atol,
                            calls.measure(measure),
                            _format_of(other.side) != _format_of(baseline),
                        )
                    again = repeats[place] if repeats else None
                    by_part[part].add(fed[place], expected[place], actual, again)
            done += len(chunk)
            sink(Judged(done, calls.total))
            if all(other.side.error for other in others):
                break
    return {
        side: calls.conclude(side, {part: judge.result() for part, judge in by_part.items()})
        for side, by_part in judges.items()
        if not (side.error or baseline.error)
    }


def _format_of(side: Side) -> str:
    return side.program.source.file.other_format


def _start(processes: Sequence[_UntimedProcess], stack: ExitStack) -> None:
    """Starts the processes. If the models do not all fit in memory, stores answers on disk."""
    file_bytes = sum(source.byte_size for each in processes for source in each.side.program.sources)
    fit_together = _MEMORY_PER_FILE_BYTE * file_bytes < processes[0].side.target.available_memory()
    for process in processes:
        stack.callback(process.close)
        if fit_together:
            process.launch()
        else:
            process.store(stack.enter_context(tempfile.TemporaryFile()))  # noqa: SIM115
