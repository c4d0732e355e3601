"""Finds each saved row's partner in another result file."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import asdict

from ...core.case import Case
from ...core.keys import case_key, plain_path
from ...results.records import Result, asked_settings


class Pairing(NamedTuple):
    pairs: list[tuple[Result, Result]]  # either row may have failed
    is_exact: bool = False  # the cases match, including their plans
    is_same_case: bool = False  # the cases match, apart from their plans and model folders


class _Row(NamedTuple):
    result: Result
    model: str  # its path, relative to the common folder of all the models in the file


def _shapes(result: Result) -> str:
    suite = result.workload.suite_identity
    lengths = result.generation and (result.generation.depth, result.generation.tokens)
    return repr(([each.shape for each in result.inputs], result.data_sets, suite, lengths))


def _key(row: _Row) -> str:
    """Returns the case's key, ignoring its plan.

    The key is recomputed because files from the first release do not store it.
    """
    return case_key(Case(row.result.workload, asked_settings(row.result)))


def _fields(row: _Row) -> dict[str, str]:
    asked = asdict(row.result.workload) | asdict(asked_settings(row.result))
    return {name: repr(value) for name, value in asked.items()} | {"model": row.model}


def pair_up(baselines: Sequence[Result], candidates: Sequence[Result]) -> Pairing:
    """Pairs the rows of two result files.

    Rows are paired by case key. If no keys match, they are paired by the fields that vary between
    the rows within a file.
    """
    sides = _rows(baselines), _rows(candidates)
    if pairs := _matching(sides, _key, may_repeat=True):
        has_same_plans = all(one.plan == other.plan for one, other in pairs)
        return Pairing(pairs, is_exact=has_same_plans, is_same_case=True)
    if not (baselines and candidates):
        return Pairing([])
    fields = [list(map(_fields, rows)) for rows in sides]
    varying = {
        name for rows in fields for row in rows for name in row if row[name] != rows[0][name]
    }
    changed = {name for name, value in fields[0][0].items() if value != fields[1][0][name]}
    changed -= varying
    if varying and "model" in changed and len(changed) > 1:
        # Sweeps that differ in both the model and another field have nothing in common.
        return Pairing([])
    pairs = _matching(sides, lambda row: [_fields(row)[name] for name in sorted(varying)])
    return Pairing(pairs, is_same_case=not changed)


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
    """Requires equal shapes, unless a row failed: it may have failed before it had any."""
    return one.status != "ok" or other.status != "ok" or _shapes(one) == _shapes(other)


def _rows(results: Sequence[Result]) -> list[_Row]:
    paths = [re.split(r"[/\\]", plain_path(result.workload.model)) for result in results]
    folders = zip(*(path[:-1] for path in paths), strict=False)
    shared = len(list(itertools.takewhile(lambda names: len(set(names)) == 1, folders)))
    return [_Row(row, "/".join(path[shared:])) for row, path in zip(results, paths, strict=True)]


def differing_fields(one: Result, other: Result) -> Iterator[str]:
    """Yields the names of the workload, settings and plan fields in which two rows differ."""
    for part in ("workload", "settings", "plan"):
        ours, theirs = (asdict(getattr(result, part)) for result in (one, other))
        yield from (name.replace("_", "-") for name in ours if ours[name] != theirs[name])
