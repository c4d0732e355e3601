"""How a schedule tells what it is doing."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from ..records import Report, Result, extended, in_order


class Listener:
    """Hears how a command is going. The default does nothing."""

    def expects(self, ids: Sequence[str]) -> None:
        """The results' order, from a schedule that finishes them in another."""

    def started(self, label: str, done: int, total: int) -> None:
        pass

    def transferred(self, name: str, sent: int, size: int) -> None:
        pass

    def advanced(self, share: float) -> None:
        pass

    def finished(self, result: Result, is_new: bool = True) -> None:
        pass

    def finished_group(self, part: Report, is_new: bool) -> None:
        """Cases that were measured together, with their comparisons."""


class Collector(Listener):
    """Its report grows as results come, so an interrupt keeps what was measured."""

    def __init__(self, empty: Report) -> None:
        self._groups = empty
        self._results: list[Result] = []
        self.order: Sequence[str] = ()

    @property
    def report(self) -> Report:
        whole = replace(self._groups, results=(*self._groups.results, *self._results))
        return in_order(whole, self.order)

    def expects(self, ids: Sequence[str]) -> None:
        self.order = ids

    def finished(self, result: Result, is_new: bool = True) -> None:
        self._results.append(result)

    def finished_group(self, part: Report, is_new: bool) -> None:
        self._groups = extended(self._groups, part)
