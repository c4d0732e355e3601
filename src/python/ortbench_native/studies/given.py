"""Measures cases whose models or inputs are settled already."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ..core.case import Case
from ..core.errors import BenchmarkError
from ..measure.listener import Listener
from ..measure.paired import Pairing
from ..measure.resolve import Preparer
from ..measure.trial import Trial
from ..models.source import Source
from ..targets.target import Target
from ..workloads.single_call import Prepared
from .compare import Comparer, Rules


class GivenPreparer(Preparer):
    def __init__(self, cases: Sequence[Case], target: Target) -> None:
        super().__init__(cases, target)
        self._given: dict[str, Source] = {}

    def add(self, source: Source) -> None:
        """Cases name it by its path."""
        self._given[str(source.file.path)] = source

    def source(self, name: str) -> Source:
        if name not in self._given:
            raise BenchmarkError("its model could not be made")
        return self._given[name]


class GivenComparer(Comparer):
    """A side is measured even where it is the only one, or the only one left."""

    fewest_sides = 1

    def __init__(
        self, target: Target, listener: Listener, inputs_of: Callable[[Case], Prepared]
    ) -> None:
        super().__init__(target, listener)
        self._inputs_of = inputs_of

    def _record(self, pairing: Pairing, rules: Rules, alpha: float) -> None:
        # A baseline that has failed gives way to the next side.
        pairing.trials.sort(key=lambda trial: trial.error is not None)
        super()._record(pairing, rules, alpha)

    def _keeps_outputs(self, sides: int) -> bool:
        return sides > 1

    def _prepare(self, trials: Sequence[Trial], preparer: Preparer, is_first: bool) -> None:
        for trial in trials:
            try:
                trial.prepare(self._keeps_outputs(len(trials)), self._inputs_of(trial.case))
            except BenchmarkError as error:
                trial.error = error
