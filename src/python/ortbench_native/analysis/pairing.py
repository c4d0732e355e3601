"""Finds each saved row's partner in another result file."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import asdict, replace

from ..core.case import Case, Plan
from ..core.keys import case_key, plain_path
from ..records import Result, asked_settings


class Pairing(NamedTuple):
    pairs: list[tuple[Result, Result]]  # either row may have failed
    is_exact: bool = False
    is_same_case: bool = False  # apart from how long it was measured, and its model's folder


class _Row(NamedTuple):
    result: Result
    model: str  # without the folder that all the file's models share


def _shapes(result: Result) -> str:
    suite = result.workload.conv, result.workload.transformer, result.workload.tags
    lengths = result.generation and (result.generation.depth, result.generation.tokens)
    return repr(([each.shape for each in result.inputs], result.data_sets, suite, lengths))


def _key(row: _Row, model: str | None = None, plan: Plan | None = None) -> str:
    """It is computed afresh, since the first release saved no key."""
    workload = replace(row.result.workload, model=model or row.result.workload.model)
    return case_key(Case(workload, asked_settings(row.result), plan or Plan()))


# Ever looser ways to recognise the same case. The first is the case's key.
_LEVELS: Sequence[Callable[[_Row], object]] = (
    lambda row: _key(row, plan=row.result.plan),
    _key,
    lambda row: _key(row, row.model),
    lambda row: (row.model, row.result.settings, _shapes(row.result)),
    lambda row: (row.model, replace(row.result.settings, runtime=""), _shapes(row.result)),
    lambda row: (row.model, _shapes(row.result)),
    lambda row: (row.result.settings, _shapes(row.result)),
)


def pair_up(baselines: Sequence[Result], candidates: Sequence[Result]) -> Pairing:
    """With closer matches at hand, the leftovers are other cases, not renamed ones."""
    sides = _rows(baselines), _rows(candidates)
    for level, key in enumerate(_LEVELS):
        groups: dict[str, tuple[list[Result], list[Result]]] = {}
        for side, rows in enumerate(sides):
            for row in rows:
                groups.setdefault(repr(key(row)), ([], []))[side].append(row.result)
        pairs = [
            pair
            for ours, theirs in groups.values()
            if len(ours) == len(theirs) and (len(ours) == 1 or level == 0)
            for pair in zip(ours, theirs, strict=True)
            if _may_pair(*pair)
        ]
        if pairs:
            return Pairing(pairs, level == 0, level <= 2)
    if len(baselines) == len(candidates) == 1 and _may_pair(baselines[0], candidates[0]):
        return Pairing([(baselines[0], candidates[0])])
    return Pairing([])


def _may_pair(one: Result, other: Result) -> bool:
    """A row that failed may not have got as far as its shapes."""
    return one.status != "ok" or other.status != "ok" or _shapes(one) == _shapes(other)


def _rows(results: Sequence[Result]) -> list[_Row]:
    paths = [re.split(r"[/\\]", plain_path(result.workload.model)) for result in results]
    folders = zip(*(path[:-1] for path in paths), strict=False)
    shared = len(list(itertools.takewhile(lambda names: len(set(names)) == 1, folders)))
    return [_Row(row, "/".join(path[shared:])) for row, path in zip(results, paths, strict=True)]


def differing_fields(one: Result, other: Result) -> Iterator[str]:
    """Names what was asked for differently."""
    for part in ("workload", "settings", "plan"):
        ours, theirs = (asdict(getattr(result, part)) for result in (one, other))
        yield from (name.replace("_", "-") for name in ours if ours[name] != theirs[name])
