"""Compares saved result files: weaker evidence, since the machine may have drifted between."""

from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import asdict, replace

from ..core.errors import UsageError
from ..core.text import listing, plural, printable
from ..records import Comparison, Notice, Report, Result, machines_of
from .verdicts import LAST_ALPHA, judge, unpaired_log_ratio

_WEAKER = Notice(
    "unpaired",
    "these files were measured at different times, so drift in the machine is inside the ratio "
    "and not in its interval; for a firm verdict, give 'ortbench compare' the models themselves",
)


def _shapes(result: Result) -> str:
    suite = result.workload.conv, result.workload.transformer
    return repr(([each.shape for each in result.inputs], result.data_sets, suite))


def _values(result: Result) -> object:
    return [each.values for each in result.inputs], result.workload.data


# Ever looser ways to recognise the same case. The inputs' shapes must always agree.
_KEYS: Sequence[Callable[[Result], str]] = (
    lambda r: repr((r.model, r.settings, _shapes(r))),
    lambda r: repr((r.model.replace("\\", "/").rpartition("/")[2], r.settings, _shapes(r))),
    lambda r: repr((r.settings, _shapes(r))),
    lambda r: repr((r.model, replace(r.settings, runtime=""), _shapes(r))),
    lambda r: repr((r.model, _shapes(r))),
    _shapes,
)


def _pair_up(baselines: list[Result], candidates: list[Result]) -> list[tuple[Result, Result]]:
    for key in _KEYS:
        groups: dict[str, tuple[list[Result], list[Result]]] = {}
        for side, results in enumerate((baselines, candidates)):
            for result in results:
                groups.setdefault(key(result), ([], []))[side].append(result)
        pairs = [(a[0], b[0]) for a, b in groups.values() if len(a) == len(b) == 1]
        if pairs:  # with exact matches at hand, leftovers are other cases, not renamed ones
            return pairs
    return []


def _rows(name: str, side: int, report: Report) -> list[Result]:
    return [
        replace(result, id=f"{result.id}-{side}", file=printable(name))
        for result in report.results
        if result.status == "ok" and result.latency_ns and result.processes
    ]


def _differences(name: str, one: Report, other: Report) -> Iterator[Notice]:
    facts = [asdict(machines_of(report)[0]) for report in (one, other)]
    for each, report in zip(facts, (one, other), strict=True):
        for passing in ("load_average", "command", "date", "device_id"):
            del each[passing]
        each |= each.pop("versions") | {"target": each["target"] or "this machine"}
        each["runtime"] = listing(sorted({r.runtime.version for r in report.results if r.runtime}))
    changed = [
        f"{k}: {v} against {facts[1].get(k)}" for k, v in facts[0].items() if v != facts[1].get(k)
    ]
    if changed:
        message = f"{name} comes from another environment ({'; '.join(changed)})"
        yield Notice("environment_differs", printable(message))


def _judged(baseline: Result, candidate: Result, alpha: float, margin: float) -> Comparison:
    medians = [[process.median_ns for process in r.processes] for r in (baseline, candidate)]
    ids, estimate = (baseline.id, candidate.id), unpaired_log_ratio(*medians)
    pairs = min(map(len, medians))
    return judge(*ids, estimate, pairs=pairs, alpha=alpha, margin=margin, method="unpaired")


def compare_reports(reports: Sequence[tuple[str, Report]], margin: float) -> Report:
    (first_name, first), notices = reports[0], [_WEAKER]
    pairs: list[tuple[Result, Result]] = []
    for side, (name, report) in enumerate(reports[1:], 1):
        found = _pair_up(_rows(first_name, 0, first), _rows(name, side, report))
        if not found:
            raise UsageError(
                f"{first_name} and {name} have no measured case with the same input shapes; "
                "measure both with the same flags"
            )
        if left := len(first.results) + len(report.results) - 2 * len(found):
            message = f"{plural(left, 'row')} of {first_name} and {name} failed or had no partner"
            notices.append(Notice("unmatched", printable(f"{message}, and are left out")))
        notices += _differences(name, first, report)
        if any(one.environment and one.host != other.host for one, other in found):
            message = f"rows of {name} ran on other hosts of the cluster than their partners"
            notices.append(Notice("environment_differs", printable(message)))
        if any(one.inputs and _values(one) != _values(other) for one, other in found):
            message = f"{name} was measured on other input values, which may change the work"
            notices.append(Notice("inputs_differ", printable(f"{message}; give both the same")))
        pairs += found
    comparisons = [_judged(*pair, LAST_ALPHA / len(pairs), margin) for pair in pairs]
    results = {result.id: result for pair in pairs for result in pair}
    profiles = (
        replace(profile, result=f"{profile.result}-{side}")
        for side, (_, report) in enumerate(reports)
        for profile in report.profiles
    )
    return Report(
        kind="compare",
        environment=reports[-1][1].environment,
        results=tuple(results.values()),
        profiles=tuple(profile for profile in profiles if profile.result in results),
        comparisons=tuple(comparisons),
        warnings=tuple(notices),
    )
