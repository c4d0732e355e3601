"""Proves that a captured graph's replay really reads its inputs.

A replay checks nothing, so a wrong binding gives the first answer for ever, and very quickly.
"""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from ..core.case import Case
from ..core.dtypes import DTYPES
from ..core.errors import BenchmarkError
from ..core.tensors import InputSet, Tensor, Value, from_array, to_array
from ..quality.judge import agreement
from ..records import Notice
from ..workers.worker import Worker
from ..workloads.program import Program
from .output_check import OutputCheck

_MOST_SHAPES = 16
_LOOSE_RTOL = 0.02  # two sessions may choose other kernels
_FEWEST_TO_SHIFT = 9  # fewer integers may be a shape or a count
_UNPROVEN = Notice(
    "replay_unproven",
    "no other input changed the outputs, so a stale replay could not be told from a true one; "
    "compare with --graph off",
)


class GraphCheck(OutputCheck):
    """Each process changes the inputs in place, and must then give an uncaptured run's outputs."""

    def __init__(self, case: Case, program: Program, keep_values: bool = False) -> None:
        self._proven = program.first_of_each_shape()[:_MOST_SHAPES]
        spares = tuple(_altered(program.sets[index]) for index in self._proven)
        steps = (program.steps[0]._replace(spare_sets=spares),)
        super().__init__(case, program._replace(steps=steps), keep_values)
        self._uncaptured: list[Sequence[Value]] = []

    def start(self, worker: Worker) -> int:
        first_run_ns, step, count = super().start(worker), self.program.steps[0], len(self._proven)
        if not self._uncaptured:
            sets = [step.sets[index] for index in self._proven]
            self._uncaptured = self.run_plainly([*sets, *step.spare_sets], {})
        for place, index in enumerate(self._proven):
            before = worker.probe(self._places[index], contents=True).outputs
            after = worker.probe(len(step.sets) + place, contents=True).outputs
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
        one, other = (
            [dict(zip(names, v, strict=True)) for v in side] for side in (plain, replayed)
        )
        found = agreement(one, other, max(self.tolerances[0], _LOOSE_RTOL), self.tolerances[1])
        if found.differs and not (found.likeness == "similar" or self.program.source.may_be_random):
            raise BenchmarkError(
                "the captured graph's outputs are not those of an uncaptured run; give --graph off"
            )


def _altered(feeds: InputSet) -> InputSet:
    return tuple(replace(feed, tensors=tuple(map(_other_values, feed.tensors))) for feed in feeds)


def _other_values(tensor: Tensor) -> Tensor:
    """They have the same shape, and are as valid as the first ones."""
    if tensor.bounds is not None:
        return replace(tensor, seed=tensor.seed ^ 1)
    if DTYPES[tensor.dtype].family != "float" and tensor.count < _FEWEST_TO_SHIFT:
        return tensor
    return from_array(np.roll(to_array(tensor), 1))
