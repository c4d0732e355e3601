"""Errors whose message is the one line that a user sees: the cause, then the next step."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from typing import Any

from .text import listing, one_line


class BenchmarkError(Exception):
    """Something could not be measured or read."""

    def __init__(self, message: str) -> None:
        super().__init__(one_line(message))


class UsageError(BenchmarkError):
    """The request itself is wrong."""


class TargetLost(BenchmarkError):
    """The link to a device or a cluster is gone, so no further case can run."""


class GateError(BenchmarkError):
    """A comparison was not shown to keep its limits."""

    report: Any  # a Report, which this layer may not import


class NothingPaired(UsageError):
    """Two result files have no measured case in common."""


class NoBatchAxis(UsageError):
    """A batch size was requested for a model that has no batch axis to set."""


@contextmanager
def errors_about(subject: object, kind: type[BenchmarkError] | None = None) -> Iterator[None]:
    """Prefixes the message of any BenchmarkError with `subject`.

    If `kind` is given, the error is raised again as that type.
    """
    try:
        yield
    except BenchmarkError as error:
        raise (kind or type(error))(f"{subject}: {error}") from error


def unknown_name(kind: str, name: str, known: Iterable[str]) -> UsageError:
    names = list(known)
    if not names:
        return UsageError(f"the model has no {kind} '{name}', nor any other; leave the flag out")
    close = get_close_matches(name, names, n=1)
    advice = f"did you mean '{close[0]}'?" if close else f"use one of {listing(names)}"
    return UsageError(f"the model has no {kind} '{name}'; {advice}")
