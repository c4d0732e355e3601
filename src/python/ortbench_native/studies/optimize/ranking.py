"""Finds the layers that lose the most for the time that they save, to leave those in float."""

import math
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ...core.samples import DataSet
from ...core.tensors import Feed, from_array
from ...measure.answers.single_calls import SingleCalls
from ...measure.side import Side
from ...quality.arrays import Outputs
from ...recipes.jobs import SWITCH_INPUT, Layer
from ...results.records import Agreement
from ...workloads.program import Program

# The small errors of several layers add up in these losses. In the others, their squares do.
_ADDITIVE_LOSSES = ("cosine", "kl")
_AIM = 0.93  # of the limit


class SwitchedCalls(SingleCalls):
    """Runs each set once for each layer, with only that layer in low precision."""

    def __init__(self, baseline: Program, layers: int) -> None:
        super().__init__(baseline, has_limit=False)
        self.total *= layers
        self._layers, self._expected = layers, dict[str, Outputs]()
        self.by_layer: dict[Hashable, Agreement] = {}

    def sets(self) -> Iterator[DataSet]:
        for number, data in enumerate(super().sets()):
            for layer in range(self._layers):
                yield data._replace(name=f"{number} {layer}")

    def part_of(self, data: DataSet) -> Hashable:
        return int(data.name.split()[1])

    def answers(self, side: Side, chunk: Sequence[DataSet]) -> list[Outputs]:
        if side.program.source is not self._baseline.source:
            return super().answers(side, [self._with_switch(each) for each in chunk])
        found = []
        for data in chunk:  # the baseline's answer is the same for every layer
            if (number := data.name.split()[0]) not in self._expected:
                self._expected = {number: super().answers(side, [data])[0]}
            found.append(self._expected[number])
        return found

    def _with_switch(self, data: DataSet) -> DataSet:
        switch = Feed(SWITCH_INPUT, (from_array(np.array(self.part_of(data), np.int64)),))
        return data._replace(feeds=(*self.as_fed(data).feeds, switch))

    def conclude(self, candidate: Side, parts: dict[Hashable, Agreement]) -> Agreement:
        self.by_layer = parts
        return parts[0]


def smooth_measure(loss_name: str) -> str:
    """A count of changes says nothing on a few samples, so layers are ranked by their error."""
    return loss_name if loss_name in _ADDITIVE_LOSSES else "error"


def harm_of(found: Agreement | None) -> float:
    """Returns a layer's loss, on a scale where those of several layers add up."""
    if found is None or found.status == "incomparable":
        return 1.0
    if found.loss is None:
        return 0.0
    return found.loss.value ** (1 if found.loss.name in _ADDITIVE_LOSSES else 2)


class RankedLayer(NamedTuple):
    layer: Layer
    harm: float
    saving: float


class FloatLayers:
    """Proposes sets of layers to leave in float, and narrows in on the cheapest that will do."""

    def __init__(self, layers: Sequence[RankedLayer], loss_name: str, limit: float) -> None:
        self._layers = sorted(layers, key=lambda each: -each.harm / max(each.saving, 1))
        self._power, self._limit = 1 if loss_name in _ADDITIVE_LOSSES else 2, limit
        self._total = sum(each.harm for each in layers)
        # The harm that the layers in low precision may add up to lies between these two.
        self._passing, self._failing = 0.0, self._total
        self._latest = self._total

    def after(self, loss: float, has_passed: bool) -> tuple[str, ...]:
        """Takes the loss of the latest proposal, and returns the nodes to keep in float next."""
        if has_passed:
            self._passing = max(self._passing, self._latest)
        else:
            self._failing = min(self._failing, self._latest)
        allowed = self._latest * (_AIM * self._limit / loss) ** self._power if loss else math.inf
        if not self._passing < allowed < self._failing:
            allowed = (self._passing + self._failing) / 2
        return self.within(allowed)

    def share_saved(self, kept: Sequence[str]) -> float:
        """Estimates how much of the recipe's gain is left with these nodes in float."""
        lowered = sum(each.saving for each in self._layers if each.layer.nodes[0] not in kept)
        return lowered / max(sum(each.saving for each in self._layers), 1)

    def stricter(self) -> tuple[str, ...]:
        """Returns a choice with half the harm of the best that has passed."""
        self._passing /= 2
        return self.within(self._passing)

    def within(self, allowed: float) -> tuple[str, ...]:
        kept, remaining = [], self._total
        for each in self._layers:
            if remaining > allowed:
                kept.append(each)
                remaining -= each.harm
        # A cheap layer may rank high and yet be needless, once the worst ones are in float.
        for each in sorted(kept, key=lambda each: each.harm):
            if remaining + each.harm <= allowed:
                kept.remove(each)
                remaining += each.harm
        self._latest = remaining
        return tuple(name for each in kept for name in each.layer.nodes)
