"""A group: the cases that are measured against each other. A lone case is a group of one."""

import itertools
import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from statistics import median
from typing import NamedTuple

from ..analysis.ratios import usual_metric
from ..core.case import Case
from ..core.keys import row_ids
from ..records import Agreement
from .meters import BusyMeter
from .resolve import Resolver
from .side import Side


class Turn(NamedTuple):
    side: Side
    values: Mapping[str, float]  # one block's value of each of the group's metrics


class Group:
    def __init__(self, cases: Sequence[Case], resolver: Resolver, salt: object = None) -> None:
        """`salt` holds anything beside the cases that could change what is concluded of them."""
        self.cases, self.resolver, self._salt = cases, resolver, salt
        self.sides = [Side(case, resolver, is_alone=len(cases) == 1) for case in cases]
        self.asked_metrics: tuple[str, ...] = ()
        self.busy = BusyMeter()
        self.answers: dict[Side, Agreement] = {}  # each candidate's, against the baseline's
        self.rounds: list[list[Turn]] = []
        self.start_ns = 0  # how long the latest round took to get its processes ready
        self.fits_in_memory = True  # until its sides prove too large to be loaded at once

    @cached_property
    def ids(self) -> list[str]:
        """Computed lazily, so that hashing a model overlaps with loading it."""
        return row_ids(self.cases, list(map(self.resolver.fingerprint, self.cases)), self._salt)

    def id_of(self, side: Side) -> str:
        return self.ids[self.sides.index(side)]

    @property
    def running(self) -> list[Side]:
        return [side for side in self.sides if side.is_running]

    @property
    def most_sets(self) -> int:
        """With more than one set of inputs, all sides run the same ones in a turn."""
        return max((len(side.program.sets) for side in self.sides if side.check), default=1)

    @property
    def metrics(self) -> tuple[str, ...]:
        """The names of what the sides are compared by."""
        return self.asked_metrics or (usual_metric(self.most_sets),)

    def stop(self, reason: str) -> None:
        for side in self.running:
            side.stop_reason = reason

    def pin_together(self) -> None:
        """Cores differ in speed, so all sides get the same ones."""
        settings = [side.case.settings for side in self.running]
        is_sized = all(each.threads and each.execution_mode == "sequential" for each in settings)
        # A recording's pools had the whole machine, so confining them would change their work.
        is_sized = is_sized and not any(side.program.replay for side in self.running)
        if settings and is_sized and not any(each.cores or each.affinity for each in settings):
            threads = max(each.threads - 1 + each.streams for each in settings)
            cores = self.resolver.target.cores_for(threads)
            for side in self.running:
                side.cores = cores

    def log_ratios(self, baseline: Side, candidate: Side, metric: str = "") -> list[float]:
        """Returns one number for each round: the median over every two neighbouring blocks.

        They saw the same machine, so their ratio is free of its drift.
        """
        by_round, metric = [], metric or self.metrics[0]
        for turns in self.rounds:
            own = [
                turn
                for turn in turns
                if turn.side in (baseline, candidate) and metric in turn.values
            ]
            # With several sets, only the blocks of one pass have run the same ones.
            neighbours = list(itertools.pairwise(own))[:: 2 if self.most_sets > 1 else 1]
            pairs = [
                (a, b) if a.side is baseline else (b, a)
                for a, b in neighbours
                if a.side is not b.side
            ]
            if pairs:
                logs = (math.log(b.values[metric] / a.values[metric]) for a, b in pairs)
                by_round.append(median(logs))
        return by_round
