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


def _fields(row: _Row) -> dict[str, str]:
    asked = asdict(row.result.workload) | asdict(asked_settings(row.result))
    return {name: repr(value) for name, value in asked.items()} | {"model": row.model}


def pair_up(baselines: Sequence[Result], candidates: Sequence[Result]) -> Pairing:
    """Rows pair by key. If none do, they pair by whatever tells a file's rows from each other."""
    sides = _rows(baselines), _rows(candidates)
    if pairs := _matching(sides, lambda row: _key(row, plan=row.result.plan), may_repeat=True):
        return Pairing(pairs, is_exact=True, is_same_case=True)
    for key in (_key, lambda row: _key(row, row.model)):
        if pairs := _matching(sides, key):
            return Pairing(pairs, is_same_case=True)
    if not (baselines and candidates):
        return Pairing([])
    fields = [list(map(_fields, rows)) for rows in sides]
    varying = {
        name for rows in fields for row in rows for name in row if row[name] != rows[0][name]
    }
    changed = {name for name, value in fields[0][0].items() if value != fields[1][0][name]}
    changed -= varying
    if varying and "model" in changed and len(changed) > 1:
        return Pairing([])  # two sweeps of another model on other settings have nothing in common
    return Pairing(_matching(sides, lambda row: [_fields(row)[name] for name in sorted(varying)]))


def _matching(
    sides: Sequence[Sequence[_Row]], key: Callable[[_Row], object], may_repeat: bool = False
) -> list[tuple[Result, Result]]:
    groups: dict[str, tuple[list[Result], list[Result]]] = {}
    for side, rows in enumerate(sides):
        for row in rows:
            groups.setdefault(repr(key(row)), ([], []))[side].append(row.result)
    return [
        pair
        for ours, theirs in groups.values()
        if len(ours) == len(theirs) and (len(ours) == 1 or may_repeat)
        for pair in zip(ours, theirs, strict=True)
        if _may_pair(*pair)
    ]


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
