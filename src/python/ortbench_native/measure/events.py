"""The one stream of events. Progress, the journal and the older tools' files all consume it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..analysis.merging import merged
from ..core.case import Case
from ..records import Part, Report


class Ordered(NamedTuple):
    """The order of the rows, from a target that finishes them in another."""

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
    share: float  # of what was last started


class Judged(NamedTuple):
    """The sides' answers have been compared on so many of the sets."""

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
    """A sink whose report grows as groups finish, so that an interrupt keeps them."""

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
