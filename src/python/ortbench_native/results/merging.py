"""Merges the parts from finished groups into a report, and extracts a part from a report."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from .records import Change, Comparison, Notice, Part, Profile, Report, Result


def merged(header: Report, parts: Iterable[Part], order: Sequence[str] = ()) -> Report:
    """Returns the header with the parts added to it.

    A row replaces any earlier row with the same id, whose comparisons, profile and change are
    dropped. Rows that are not in `order` come last, in the order in which they arrived.
    """
    results, comparisons = dict[str, Result](), dict[str, dict[str, Comparison]]()
    profiles, warnings = dict[str, Profile](), dict[str, Notice]()
    tuning, peaks, changes = header.tuning, header.peaks, dict[str, Change]()
    gate, optimization = header.gate, header.optimization
    sources: list[Report | Part] = [header, *parts]
    for part in sources:
        for result in part.results:
            results[result.id] = result
            comparisons.pop(result.id, None)
            profiles.pop(result.id, None)
            changes.pop(result.id, None)
        for comparison in part.comparisons:
            comparisons.setdefault(comparison.candidate, {})[comparison.metric] = comparison
        profiles |= {each.result: each for each in part.profiles}
        changes |= {each.candidate: each for each in part.changes}
        warnings |= {each.message: each for each in part.warnings}
        tuning, peaks, gate = part.tuning or tuning, part.peaks or peaks, part.gate or gate
        optimization = part.optimization or optimization
    ids = [each for each in dict.fromkeys([*order, *results]) if each in results]
    return replace(
        header,
        results=tuple(results[each] for each in ids),
        comparisons=tuple(c for each in ids for c in comparisons.get(each, {}).values()),
        profiles=tuple(profiles[each] for each in ids if each in profiles),
        changes=tuple(changes[each] for each in ids if each in changes),
        warnings=tuple(warnings.values()),
        tuning=tuning,
        peaks=peaks,
        gate=gate,
        optimization=optimization,
    )


def part_of(report: Report, rows: Iterable[Result]) -> Part:
    """Returns these rows with the comparisons and other records that refer to no other row."""
    results = tuple(rows)
    ids, tuning = {result.id for result in results}, report.tuning
    return Part(
        results=results,
        comparisons=tuple(c for c in report.comparisons if {c.baseline, c.candidate} <= ids),
        profiles=tuple(profile for profile in report.profiles if profile.result in ids),
        changes=tuple(c for c in report.changes if {c.baseline, c.candidate} <= ids),
        tuning=tuning if tuning and {tuning.default, tuning.winner} <= ids else None,
    )
