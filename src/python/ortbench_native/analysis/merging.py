"""Merges the parts that finished groups give into a report, and takes a part out again."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from ..records import Change, Comparison, Notice, Part, Profile, Report, Result


def merged(header: Report, parts: Iterable[Part], order: Sequence[str] = ()) -> Report:
    """A row replaces an earlier one with its id, and all that was concluded of that one.

    Rows that `order` leaves out keep their own order, after the rest.
    """
    results, comparisons = dict[str, Result](), dict[str, dict[str, Comparison]]()
    profiles, warnings = dict[str, Profile](), dict[Notice, None]()
    tuning, peaks, changes = header.tuning, header.peaks, dict[str, Change]()
    gate = header.gate
    every: list[Report | Part] = [header, *parts]
    for part in every:
        for result in part.results:
            results[result.id] = result
            comparisons.pop(result.id, None)
            profiles.pop(result.id, None)
            changes.pop(result.id, None)
        for comparison in part.comparisons:
            comparisons.setdefault(comparison.candidate, {})[comparison.metric] = comparison
        profiles |= {each.result: each for each in part.profiles}
        changes |= {each.candidate: each for each in part.changes}
        warnings |= dict.fromkeys(part.warnings)
        tuning, peaks, gate = part.tuning or tuning, part.peaks or peaks, part.gate or gate
    ids = [each for each in dict.fromkeys([*order, *results]) if each in results]
    return replace(
        header,
        results=tuple(results[each] for each in ids),
        comparisons=tuple(c for each in ids for c in comparisons.get(each, {}).values()),
        profiles=tuple(profiles[each] for each in ids if each in profiles),
        changes=tuple(changes[each] for each in ids if each in changes),
        warnings=tuple(warnings),
        tuning=tuning,
        peaks=peaks,
        gate=gate,
    )


def part_of(report: Report, rows: Iterable[Result]) -> Part:
    """These rows of the report, with all that was concluded of them alone."""
    results = tuple(rows)
    ids, tuning = {result.id for result in results}, report.tuning
    return Part(
        results=results,
        comparisons=tuple(c for c in report.comparisons if {c.baseline, c.candidate} <= ids),
        profiles=tuple(profile for profile in report.profiles if profile.result in ids),
        changes=tuple(c for c in report.changes if {c.baseline, c.candidate} <= ids),
        tuning=tuning if tuning and {tuning.default, tuning.winner} <= ids else None,
    )
