"""A method says how a group is prepared, stopped and judged."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol

from ..core.case import Case
from ..results.events import Sink
from ..results.records import Part, is_whole
from .group import Group
from .meters import Meter
from .preparing import assign_program
from .resolve import Resolver
from .stopping import StoppingRule, UntilPrecise
from .summary import results_of

Groups = Sequence[Sequence[Case]]


class Measurer(Protocol):
    """The part of the scheduler that a method may use to measure a further group."""

    resolver: Resolver

    def group(self, cases: Sequence[Case], method: Method) -> Group: ...

    def measure(self, group: Group, method: Method) -> None: ...


class Method:
    """By default, each case gets its own inputs and is timed until its median is precise."""

    # Anything besides the cases that could change the conclusion. It is part of each row's id, so
    # that --resume notices a change.
    extra_key: object = None
    make_model: Callable[[str], Path] | None = None  # builds the file for a model's name
    watches_resources = True  # watching the GPU and memory takes extra untimed runs
    shares_processes = False  # between neighbouring groups that differ only in their shapes

    def __init__(self, meter: Callable[[], Meter] = Meter) -> None:
        self.meter = meter  # creates a meter for each side

    def prepare(self, group: Group) -> None:
        for side in group.sides:
            with side.guarded():
                program = side.own_program() if side.is_alone else group.resolver.program(side.case)
                assign_program(side, program)

    def before_timing(self, group: Group, sink: Sink) -> None:
        """Does any untimed work on the sides, once they all have their programs."""

    def stopping_rule(self) -> StoppingRule:
        return UntilPrecise()

    def conclude(self, group: Group) -> Part:
        """Returns the group's results. This is also called for a group that was cut short."""
        return Part(results=tuple(results_of(group).values()))

    def follow_up(self, scheduler: Measurer, cases: Sequence[Case], part: Part) -> Part | None:
        """Measures more after a group is finished and saved, and returns what that adds."""
        return None

    def resumed(self, part: Part) -> Part | None:
        """Returns an earlier command's rows if they can be reused, or None to measure again."""
        return part if all(map(is_whole, part.results)) else None

    def first_usage_error_is_fatal(self, groups: Groups) -> bool:
        """Returns whether a usage error in the first group should end the whole command.

        That is so when a flag that does not fit the first group cannot fit any other.
        """
        return len({case.workload.model for group in groups for case in group}) == 1
