"""Takes the sides through the calls in step, so that few answers are in memory at once."""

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
from ...records import Agreement
from ..events import Judged, Sink
from ..side import Side
from .calls import Calls

_CHUNK_BYTES = 8_000_000  # of one side's inputs and outputs
_MEMORY_OVER_FILES = 2.5


class _Respondent:
    """One side's untimed process. A failure in it costs that side its row."""

    def __init__(self, side: Side, calls: Calls) -> None:
        self.side, self._calls, self._copy = side, calls, side.untimed_copy()
        self._stored: IO[bytes] | None = None

    def launch(self) -> None:
        with self.side.guarded():
            self._copy.launch()

    def answers(self, chunk: Sequence[DataSet]) -> list[Outputs]:
        """It returns none once the side has failed."""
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
            self._copy.worker.process.set_suspended(True)  # its idle pool would spin
            return found
        return []

    def store(self, file: IO[bytes]) -> None:
        """Answers everything now, so that its process can make room for the next side's."""
        for chunk in _Chunks(self._calls).of(self):
            for outputs in chunk[1]:
                pickle.dump(outputs, file)
        self.close()
        file.seek(0)
        self._stored = file

    def close(self) -> None:
        self._copy.close()


class _Chunks:
    """The size of the latest answers says how many sets the next chunk may hold."""

    def __init__(self, calls: Calls) -> None:
        self._calls, self._output_bytes = calls, _CHUNK_BYTES

    def _bytes_of(self, data: DataSet) -> int:
        return byte_size_of(data.feeds) + self._output_bytes

    def of(self, respondent: _Respondent) -> Iterator[tuple[list[DataSet], list[Outputs]]]:
        for chunk in in_chunks(self._calls.sets(), self._bytes_of, _CHUNK_BYTES):
            if not (answers := respondent.answers(chunk)):
                return
            sizes = (sum(value.byte_size for value in each.values()) for each in answers)
            self._output_bytes = sum(sizes) // len(answers)
            yield chunk, answers


def judge_sides(
    baseline: Side, candidates: Sequence[Side], calls: Calls, measure: Measure, sink: Sink
) -> dict[Side, Agreement]:
    """Only the baseline's randomness excuses a difference, and never a candidate's."""
    # A seeded random operator repeats itself in a fresh session, but not within one.
    may_be_random = baseline.case.settings.custom_ops or any(
        source.may_be_random for source in baseline.program.sources
    )
    first, others = _Respondent(baseline, calls), [_Respondent(s, calls) for s in candidates]
    twins = [_Respondent(baseline, calls)] if may_be_random else []
    judges: dict[Side, dict[Hashable, Judge]] = {side: {} for side in candidates}
    workload, done = baseline.case.workload, 0
    with ExitStack() as stack:
        _start([first, *twins, *others], stack)
        for chunk, ours in _Chunks(calls).of(first):
            repeats = twins[0].answers(chunk) if twins else []
            fed = list(map(calls.as_fed, chunk))
            for other in others:
                by_part = judges[other.side]
                for place, theirs in enumerate(other.answers(chunk)):
                    if (part := calls.part_of(chunk[place])) not in by_part:
                        by_part[part] = Judge(
                            calls.subject(part),
                            workload.rtol,
                            workload.atol,
                            calls.measure(measure),
                        )
                    again = repeats[place] if repeats else None
                    by_part[part].add(fed[place], ours[place], theirs, again)
            done += len(chunk)
            sink(Judged(done, calls.total))
            if all(other.side.error for other in others):
                break
    return {
        side: calls.conclude(side, {part: judge.result() for part, judge in by_part.items()})
        for side, by_part in judges.items()
        if not (side.error or baseline.error)
    }


def _start(respondents: Sequence[_Respondent], stack: ExitStack) -> None:
    """Where the models do not fit in memory together, their answers wait on the disk."""
    files = sum(each.byte_size for one in respondents for each in one.side.program.sources)
    fit_together = _MEMORY_OVER_FILES * files < respondents[0].side.target.available_memory()
    for respondent in respondents:
        stack.callback(respondent.close)
        if fit_together:
            respondent.launch()
        else:
            respondent.store(stack.enter_context(tempfile.TemporaryFile()))  # noqa: SIM115
