"""Checks that the replay of a captured graph really reads its inputs.

A replay validates nothing. With a wrong binding it returns the first answer every time, and looks
very fast.
"""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from ..core.case import Case
from ..core.dtypes import DTYPES
from ..core.errors import BenchmarkError
from ..core.tensors import InputSet, Tensor, Value, from_array, to_array
from ..quality.judge import agreement
from ..results.warnings import warning
from ..workers.worker import Worker
from ..workloads.program import Program
from .output_check import OutputCheck

_MAX_SHAPES = 16
_LOOSE_RTOL = 0.02  # two sessions may choose different kernels
_MIN_ELEMENTS_TO_ROLL = 9  # a smaller integer tensor may hold a shape or a count
_UNPROVEN = warning("replay_unproven")


class GraphCheck(OutputCheck):
    """Changes the inputs in place in each process, and compares with an uncaptured run."""

    def __init__(self, case: Case, program: Program, keep_values: bool = False) -> None:
        self._checked_sets = program.first_of_each_shape()[:_MAX_SHAPES]
        spares = tuple(_altered(program.sets[index]) for index in self._checked_sets)
        super().__init__(case, program._replace(spare_sets=spares), keep_values)
        self._uncaptured: list[Sequence[Value]] = []

    def start(self, worker: Worker) -> int:
        first_run_ns = super().start(worker)
        program, count = self.program, len(self._checked_sets)
        if not self._uncaptured:
            sets = [program.sets[index] for index in self._checked_sets]
            self._uncaptured = self.run_untimed([*sets, *program.spare_sets], {})
        for place, index in enumerate(self._checked_sets):
            before = worker.probe(self._places[index], contents=True).outputs
            after = worker.probe(len(program.sets) + place, contents=True).outputs
            self._judge((before, after), (self._uncaptured[place], self._uncaptured[count + place]))
        return first_run_ns

    def _judge(self, replayed: Sequence[Sequence[Value]], plain: Sequence[Sequence[Value]]) -> None:
        if plain[0] == plain[1]:
            self.notices[_UNPROVEN.code] = _UNPROVEN
        elif replayed[0] == replayed[1]:
            raise BenchmarkError(
                "the captured graph is stale: its outputs stayed the same when the inputs "
                "changed, so its time would mean nothing; give --graph off"
            )
        names = [port.name for port in self.program.outputs]
        expected, actual = (
            [dict(zip(names, v, strict=True)) for v in side] for side in (plain, replayed)
        )
        found = agreement(
            expected, actual, max(self.tolerances[0], _LOOSE_RTOL), self.tolerances[1]
        )
        if found.differs and not (found.likeness == "similar" or self.program.source.may_be_random):
            raise BenchmarkError(
                "the captured graph's outputs are not those of an uncaptured run; give --graph off"
            )


def _altered(feeds: InputSet) -> InputSet:
    return tuple(
        replace(feed, tensors=tuple(map(_with_other_values, feed.tensors))) for feed in feeds
    )


def _with_other_values(tensor: Tensor) -> Tensor:
    """Returns a tensor of the same shape with different, equally valid values, if that is safe."""
    if tensor.bounds is not None:
        return replace(tensor, seed=tensor.seed ^ 1)
    if DTYPES[tensor.dtype].family != "float" and tensor.count < _MIN_ELEMENTS_TO_ROLL:
        return tensor
    return from_array(np.roll(to_array(tensor), 1))
