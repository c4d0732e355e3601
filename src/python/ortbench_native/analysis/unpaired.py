"""Compares saved result files: weaker evidence, since the machine may have drifted between."""

import re
from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import asdict, replace

from ..core.errors import NothingPaired, UsageError
from ..core.metrics import is_higher_better
from ..core.text import figure, listing, plural, printable
from ..records import Comparison, Notice, Report, Result, asked_settings, machines_of
from . import machine_speed, ratios
from .agreement import declared_disagreement
from .pairing import Pairing, differing_fields, pair_up
from .tails import with_tail_warnings
from .verdicts import LAST_ALPHA, judge, with_mean

NameRows = Callable[[Sequence[Result]], list[str]]
Pair = tuple[Result, Result]

PARTNER_MISSING = "partner_missing"
_NOTABLE_SPEED_RATIO = 1.1
_PASSING_FACTS = (
    "load_average", "command", "date", "device_id", "label", "commit", "has_uncommitted_changes",
)  # fmt: skip
_WEAKER = Notice(
    "unpaired",
    "these files were measured at different times, so the interval is widened for drift in the "
    "machine; for a firm verdict, give 'ortbench compare' the models themselves",
)


def compare_reports(
    reports: Sequence[tuple[str, Report]], margin: float, metric: str | None, name_rows: NameRows
) -> Report:
    (first_name, first), notices = reports[0], [_WEAKER]
    pairs: list[tuple[Result, Result, bool]] = []
    for side, (name, report) in enumerate(reports[1:], 1):
        pairing = pair_up(first.results, report.results)
        found = [pair for pair in pairing.pairs if all(map(is_usable, pair))]
        lost = _without_partner(first.results, pairing, name_rows)
        if not found:
            raise NothingPaired(
                f"{first_name} and {name} have no measured case with the same input shapes and "
                f"flags: {listing(lost, 3) or 'the first has none'}; measure both alike"
            )
        if lost:
            message = f"{name} has nothing to hold against {first_name}: {listing(lost)}"
            notices.append(Notice(PARTNER_MISSING, f"{message}; measure those again"))
        if left := len(first.results) + len(report.results) - 2 * len(found):
            message = f"{plural(left, 'row')} of {first_name} and {name} failed or had no partner"
            notices.append(Notice("unmatched", f"{message}, and are left out"))
        if not pairing.is_exact:
            notices.append(_about_loose_pairs(name, found))
        notices += _about_environments(name, first, report)
        notices += _about_pairs(name, found)
        is_other_cpu = machines_of(first)[0].cpu != machines_of(report)[0].cpu
        for one, other in found:
            rows = _from_file(one, first_name, 0), _from_file(other, name, side)
            # Where only the processor has changed, its speed is what the user asks about.
            pairs.append((*rows, not (is_other_cpu and is_unchanged(one, other))))
    judged = [(pair, each) for pair in pairs for each in _metrics(pair[0], metric)]
    comparisons = [_judged(*pair, LAST_ALPHA / len(judged), margin, each) for pair, each in judged]
    results = {result.id: result for pair in pairs for result in pair[:2]}
    profiles = (
        replace(profile, result=f"{profile.result}-{side}")
        for side, (_, report) in enumerate(reports)
        for profile in report.profiles
    )
    return Report(
        kind="generate" if all(row.generation for row in results.values()) else "compare",
        environment=reports[-1][1].environment,
        results=with_tail_warnings(list(results.values()), comparisons),
        profiles=tuple(profile for profile in profiles if profile.result in results),
        comparisons=tuple(comparisons),
        warnings=tuple(replace(each, message=printable(each.message)) for each in notices),
    )


def is_usable(result: Result) -> bool:
    return result.status == "ok" and result.latency_ns is not None and bool(result.processes)


def _from_file(result: Result, name: str, side: int) -> Result:
    """A warning about an earlier comparison does not hold for this one."""
    kept = tuple(notice for notice in result.warnings if notice.code != "tail_disagrees")
    return replace(result, id=f"{result.id}-{side}", file=printable(name), warnings=kept)


def _without_partner(
    baselines: Sequence[Result], pairing: Pairing, name_rows: NameRows
) -> list[str]:
    """Says of each baseline row whose partner was not measured what became of that."""
    partners, found = {one.id: other for one, other in pairing.pairs}, []
    for name, row in zip(name_rows(baselines), baselines, strict=True):
        if (partner := partners.get(row.id)) is None:
            found.append(f"the partner of {name} is missing")
        elif not is_usable(partner):
            cause = (partner.error or "it was not timed").partition("; ")[0]
            found.append(f"the partner of {name} failed ({cause})")
    return found


def _metrics(baseline: Result, asked: str | None) -> Sequence[str]:
    return [asked] if asked else ratios.metrics_of(baseline)


def _judged(
    baseline: Result,
    candidate: Result,
    allows_for_drift: bool,
    alpha: float,
    margin: float,
    metric: str,
) -> Comparison:
    for result in (baseline, candidate):
        if not ratios.statistic_of(result, metric):
            raise UsageError(f"{result.file} did not measure {metric}; give another --metric")
    below, above = machine_speed.drift_allowance(
        baseline, candidate if allows_for_drift else baseline
    )
    comparison = judge(
        baseline.id,
        candidate.id,
        ratios.log_ratio(baseline, candidate, metric, is_paired=False),
        pairs=min(len(baseline.processes), len(candidate.processes)),
        alpha=alpha,
        margin=margin,
        method="unpaired",
        metric=metric,
        allowance=(above, below) if is_higher_better(metric) else (below, above),
    )
    if metric == "median":
        of_mean = _judged(baseline, candidate, allows_for_drift, alpha, margin, "mean")
        comparison = with_mean(comparison, of_mean)
    return replace(
        comparison,
        more_time_factor=None,  # a longer run does not lessen the drift between two runs
        unchanged=is_unchanged(baseline, candidate),
        outputs=declared_disagreement(baseline.outputs, candidate.outputs),
    )


def is_unchanged(one: Result, other: Result) -> bool:
    """An id covers the contents of data and libraries. Without it, those may have changed."""
    if one.id.partition("-")[0] == other.id.partition("-")[0]:
        return True
    is_own_build = not re.fullmatch(r"installed|gpu(:.*)?|[\d.]+", one.settings.runtime)
    has_plugin = one.provider is not None and one.provider.library is not None
    reads_files = one.data_sets or one.settings.custom_ops or is_own_build or has_plugin
    reads_files = reads_files or any(each.values == "given" for each in one.inputs)

    def facts(row: Result) -> object:
        versions = row.runtime and row.runtime.version
        inputs = row.inputs, row.data_sets, row.workload.seed, row.plan.refill
        return row.model_sha256, asked_settings(row), row.threads, versions, inputs

    return bool(one.model_sha256) and not reads_files and facts(one) == facts(other)


def _about_loose_pairs(name: str, pairs: Sequence[Pair]) -> Notice:
    fields = dict.fromkeys(field for pair in pairs for field in differing_fields(*pair))
    return Notice(
        "loose_pairing",
        f"no row of {name} is the same case as the baseline's, so rows were paired by what varies "
        f"within each file; they differ in {listing(fields)}, so check that this is meant",
    )


def _about_environments(name: str, one: Report, other: Report) -> Iterator[Notice]:
    facts = [asdict(machines_of(report)[0]) for report in (one, other)]
    for each, report in zip(facts, (one, other), strict=True):
        for passing in _PASSING_FACTS:
            del each[passing]
        each |= each.pop("versions") | {"target": each["target"] or "this machine"}
        each["runtime"] = listing(sorted({r.runtime.version for r in report.results if r.runtime}))
    changed = [
        f"{k}: {v} against {facts[1].get(k)}" for k, v in facts[0].items() if v != facts[1].get(k)
    ]
    if changed:
        message = f"{name} comes from another environment ({'; '.join(changed)})"
        yield Notice("environment_differs", message)


def _values(result: Result) -> object:
    return [each.values for each in result.inputs], result.workload.data


def _about_pairs(name: str, pairs: Sequence[Pair]) -> Iterator[Notice]:
    if any(one.environment and one.host != other.host for one, other in pairs):
        message = f"rows of {name} ran on other hosts of the cluster than their partners"
        yield Notice("environment_differs", message)
    if any(one.inputs and _values(one) != _values(other) for one, other in pairs):
        message = f"{name} was measured on other input values, which may change the work"
        yield Notice("inputs_differ", f"{message}; give both the same")
    if unchanged := sum(is_unchanged(*pair) for pair in pairs):
        rows = f"in {unchanged:,} of the rows of {name}" if unchanged < len(pairs) else f"in {name}"
        message = f"the model and its settings are unchanged {rows}"
        yield Notice("unchanged", f"{message}, so any difference is the machine's")
    ratio = max((machine_speed.reference_ratio(*pair) for pair in pairs), key=_distance_from_one)
    if _distance_from_one(ratio) > _NOTABLE_SPEED_RATIO:
        yield Notice(
            "machine_speed_differs",
            f"the machine's speed differed: a fixed reference workload took {figure(ratio)}× as "
            f"long for {name} as for the baseline; measure both again",
        )


def _distance_from_one(ratio: float) -> float:
    return max(ratio, 1 / ratio)
