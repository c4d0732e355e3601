"""The events of a measurement. The progress display, the journal and legacy files use them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..core.case import Case
from .merging import merged
from .records import Part, Report


class Ordered(NamedTuple):
    """Gives the order of the rows, for a target that finishes them out of order."""

    ids: Sequence[str]


class Started(NamedTuple):
    cases: Sequence[Case]  # of the group, or of the stage of a study
    done: int
    total: int


class Transferred(NamedTuple):
    name: str
    sent: int
    size: int


class Advanced(NamedTuple):
    share: float  # the finished fraction of the work in the latest Started event


class Judged(NamedTuple):
    """The sides' outputs have been compared on `done` of the `total` input sets."""

    done: int
    total: int


class Finished(NamedTuple):
    part: Part  # a group's rows and verdicts; it may have been cut short
    is_resumed: bool = False


Event = Ordered | Started | Transferred | Advanced | Judged | Finished
Sink = Callable[[Event], None]


def ignore(event: Event) -> None:
    pass


class Collector:
    """A sink that adds each finished group to its report, so that an interrupt loses none."""

    def __init__(self, header: Report) -> None:
        self.header = header
        self.parts: list[Part] = []
        self.order: Sequence[str] = ()

    def __call__(self, event: Event) -> None:
        if isinstance(event, Ordered):
            self.order = event.ids
        elif isinstance(event, Finished):
            self.parts.append(event.part)

    @property
    def report(self) -> Report:
        return merged(self.header, self.parts, self.order)
