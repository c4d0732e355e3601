"""A group: the cases that are measured against each other. A lone case is a group of one."""

import itertools
import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from statistics import median
from typing import NamedTuple

from ..core import metrics
from ..core.case import Case
from ..core.keys import row_ids
from ..results.records import Agreement
from ..stats.ratios import usual_metric
from .meters import BusyMeter
from .resolve import Resolver
from .side import Side


class Turn(NamedTuple):
    side: Side
    values: Mapping[str, float]  # one block's value of each of the group's metrics


class Group:
    def __init__(self, cases: Sequence[Case], resolver: Resolver, extra_key: object = None) -> None:
        """`extra_key` holds anything besides the cases that could change the conclusion."""
        self.cases, self.resolver, self._extra_key = cases, resolver, extra_key
        self.sides = [Side(case, resolver, is_alone=len(cases) == 1) for case in cases]
        self.asked_metrics: tuple[str, ...] = ()
        self.gated_metrics: tuple[str, ...] = ()  # these are compared as well
        self.has_verdicts = False  # if True, a difference in memory is worth confirming
        self.busy = BusyMeter()
        self.answers: dict[Side, Agreement] = {}  # each candidate's, against the baseline's
        self.rounds: list[list[Turn]] = []
        self.start_ns = 0  # how long the latest round took to get its processes ready
        self.extra_ns = 0  # how long that round's meters ran processes of their own
        self.fits_in_memory = True  # becomes False if the sides cannot all be loaded at once

    @cached_property
    def ids(self) -> list[str]:
        """The sides' row ids. They are computed lazily, so hashing a model overlaps loading it."""
        fingerprints = [self.resolver.fingerprint(case) for case in self.cases]
        return row_ids(self.cases, fingerprints, self._extra_key)

    def id_of(self, side: Side) -> str:
        return self.ids[self.sides.index(side)]

    @property
    def running(self) -> list[Side]:
        return [side for side in self.sides if side.is_running]

    @property
    def max_input_sets(self) -> int:
        """The most input sets that any side has. If over 1, all sides run the same sets in step."""
        return max((len(side.program.sets) for side in self.sides if side.check), default=1)

    @property
    def metrics(self) -> tuple[str, ...]:
        """The names of the metrics by which the sides are compared."""
        if self.exceeds_quota:  # a median would miss the stalls, if they hit few runs
            return self.asked_metrics or (metrics.MEAN.name,)
        return self.asked_metrics or (usual_metric(self.max_input_sets),)

    @property
    def all_metrics(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.metrics, *self.gated_metrics)))

    @cached_property
    def exceeds_quota(self) -> bool:
        """Whether a side may use more CPU time than a container's quota, and so be stalled."""
        machine = self.resolver.target.environment
        settings = [case.settings for case in self.cases]
        threads = (
            (each.threads or len(each.cores or machine.available_cores)) - 1 + each.streams
            for each in settings
        )
        return max(threads) > (machine.cgroup_quota_cores or math.inf)

    @property
    def sides_overlap(self) -> bool:
        """Whether the sides' processes are alive together. A mapped file cannot be evicted."""
        is_warm = all(case.settings.file_cache == "warm" for case in self.cases)
        return self.fits_in_memory and is_warm

    def stop(self, reason: str) -> None:
        for side in self.running:
            side.stop_reason = reason

    def pin_together(self) -> None:
        """Pins all sides to the same cores where possible, since cores differ in speed."""
        settings = [side.case.settings for side in self.running]
        can_pin = all(each.threads and each.execution_mode == "sequential" for each in settings)
        # A recording's thread pools had the whole machine, so pinning would change their work.
        can_pin = can_pin and not any(side.program.replay for side in self.running)
        if settings and can_pin and not any(each.cores or each.affinity for each in settings):
            threads = max(each.threads - 1 + each.streams for each in settings)
            cores = self.resolver.target.cores_for(threads)
            for side in self.running:
                side.cores = cores

    def log_ratios(self, baseline: Side, candidate: Side, metric: str = "") -> list[float]:
        """Returns, for each round, the median log ratio of candidate to baseline.

        Each ratio is between two neighbouring blocks. They ran under the same conditions, so drift
        in the machine's speed cancels out.
        """
        by_round, metric = [], metric or self.metrics[0]
        if metrics.is_of_processes(metric):
            values = (side.tally.process_values(metric) for side in (baseline, candidate))
            return [math.log(b / a) for a, b in zip(*values, strict=False) if a and b]
        for turns in self.rounds:
            pair_turns = [
                turn
                for turn in turns
                if turn.side in (baseline, candidate) and metric in turn.values
            ]
            neighbours = list(itertools.pairwise(pair_turns))
            if self.max_input_sets > 1:
                # Only blocks from the same pass have run the same input sets.
                neighbours = neighbours[::2]
            pairs = [
                (a, b) if a.side is baseline else (b, a)
                for a, b in neighbours
                if a.side is not b.side
            ]
            if pairs:
                logs = (math.log(b.values[metric] / a.values[metric]) for a, b in pairs)
                by_round.append(median(logs))
        return by_round
