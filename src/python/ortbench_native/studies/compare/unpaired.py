"""Compares saved result files.

This is weaker evidence than a paired run, since the machine's speed may have drifted in between.
"""

import re
from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import asdict, replace

from ...core.errors import NothingPaired, UsageError
from ...core.metrics import is_higher_better
from ...core.text import figure, listing, plural, printable
from ...quality.pairing import declared_disagreement
from ...results.records import Comparison, Notice, Report, Result, asked_settings, machines_of
from ...results.warnings import warning
from ...stats import machine_speed, ratios
from ...stats.tails import with_tail_warnings
from ...stats.verdicts import LAST_ALPHA, judge, with_mean
from .row_pairing import Pairing, differing_fields, pair_up

NameRows = Callable[[Sequence[Result]], list[str]]
Pair = tuple[Result, Result]

_NOTABLE_SPEED_RATIO = 1.1
_IGNORED_ENVIRONMENT_FIELDS = (
    "load_average", "command", "date", "device_id", "label", "commit", "has_uncommitted_changes",
)  # fmt: skip
_UNPAIRED_WARNING = warning("unpaired")


def compare_reports(
    reports: Sequence[tuple[str, Report]],
    margin: float,
    metric: str | None,
    name_rows: NameRows,
    gated: Sequence[str] = (),
) -> Report:
    (first_name, first), notices = reports[0], [_UNPAIRED_WARNING]
    pairs: list[tuple[Result, Result, bool]] = []
    for side, (name, report) in enumerate(reports[1:], 1):
        pairing = pair_up(first.results, report.results)
        found = [pair for pair in pairing.pairs if all(map(is_usable, pair))]
        without_partner = _without_partner(first.results, pairing, name_rows)
        if not found:
            raise NothingPaired(
                f"{first_name} and {name} have no measured case with the same input shapes and "
                f"flags: {listing(without_partner, 3) or 'the first has none'}; measure both alike"
            )
        if without_partner:
            notices.append(
                warning(
                    "partner_missing", file=name, baseline=first_name, rows=listing(without_partner)
                )
            )
        if unmatched := len(first.results) + len(report.results) - 2 * len(found):
            notices.append(
                warning("unmatched", rows=plural(unmatched, "row"), baseline=first_name, file=name)
            )
        if not pairing.is_exact:
            notices.append(_loose_pairing_warning(name, found))
        notices += _environment_warnings(name, first, report)
        notices += _pair_warnings(name, found)
        is_other_cpu = machines_of(first)[0].cpu != machines_of(report)[0].cpu
        for one, other in found:
            rows = _from_file(one, first_name, first, 0), _from_file(other, name, report, side)
            # If only the CPU has changed, the machine's speed is what the user is comparing, so it
            # is not discounted as drift.
            pairs.append((*rows, not (is_other_cpu and is_unchanged(one, other))))
    judged = [(pair, each) for pair in pairs for each in _metrics(pair[0], metric)]
    alpha, comparisons = LAST_ALPHA / len(judged), []
    for pair, name in judged:
        comparison, own = _judged(*pair, alpha, margin, name), _metrics(pair[0], metric)
        if name == own[0]:
            known = (
                each
                for each in ratios.ALWAYS_COMPARED
                if all(ratios.statistic_of(row, each) for row in pair[:2])
            )
            further = [each for each in dict.fromkeys((*gated, *known)) if each not in own]
            also = tuple(_judged(*pair, alpha, margin, each) for each in further)
            comparison = replace(comparison, also=also)
        comparisons.append(comparison)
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


def _from_file(result: Result, name: str, report: Report, side: int) -> Result:
    """Labels a row with its file, machine and side, and drops an earlier comparison's warning."""
    kept = tuple(notice for notice in result.warnings if notice.code != "tail_disagrees")
    result = replace(result, environment=result.environment or report.environment)
    return replace(result, id=f"{result.id}-{side}", file=printable(name), warnings=kept)


def _without_partner(
    baselines: Sequence[Result], pairing: Pairing, name_rows: NameRows
) -> list[str]:
    """Returns a message for each baseline row whose partner is missing or failed."""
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
            raise UsageError(
                f"{result.file} did not measure {metric}; measure it again, or choose "
                "another --metric"
            )
    below, above = machine_speed.drift_allowance(
        baseline, candidate if allows_for_drift else baseline
    )
    comparison = judge(
        baseline.id,
        candidate.id,
        ratios.log_ratio(baseline, candidate, metric, is_paired=False),
        pairs=min(ratios.process_count(row, metric) for row in (baseline, candidate)),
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
    """Returns whether two rows are known to have measured the same thing.

    Equal ids prove it, since an id covers the contents of data files and libraries. With different
    ids those files may have changed, so a row that reads any of them does not count as unchanged.
    """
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


def _loose_pairing_warning(name: str, pairs: Sequence[Pair]) -> Notice:
    fields = dict.fromkeys(field for pair in pairs for field in differing_fields(*pair))
    return warning(
        "loose_pairing", rows=f"the rows of {name} and of the baseline", fields=listing(fields)
    )


def _environment_warnings(name: str, one: Report, other: Report) -> Iterator[Notice]:
    facts = [asdict(machines_of(report)[0]) for report in (one, other)]
    for each, report in zip(facts, (one, other), strict=True):
        for field in _IGNORED_ENVIRONMENT_FIELDS:
            del each[field]
        each |= each.pop("versions") | {"target": each["target"] or "this machine"}
        each["runtime"] = listing(sorted({r.runtime.version for r in report.results if r.runtime}))
    changed = [
        f"{k}: {v} against {facts[1].get(k)}" for k, v in facts[0].items() if v != facts[1].get(k)
    ]
    if changed:
        yield warning(
            "environment_differs",
            difference=f"{name} comes from another environment ({'; '.join(changed)})",
        )


def _input_values(result: Result) -> object:
    return [each.values for each in result.inputs], result.workload.data


def _pair_warnings(name: str, pairs: Sequence[Pair]) -> Iterator[Notice]:
    if any(one.environment and one.host != other.host for one, other in pairs):
        yield warning(
            "environment_differs",
            difference=f"rows of {name} ran on other hosts of the cluster than their partners",
        )
    if any(one.inputs and _input_values(one) != _input_values(other) for one, other in pairs):
        yield warning("inputs_differ", file=name)
    ratio = max((machine_speed.reference_ratio(*pair) for pair in pairs), key=_distance_from_one)
    if _distance_from_one(ratio) > _NOTABLE_SPEED_RATIO:
        yield warning("machine_speed_differs", ratio=figure(ratio), file=name)


def _distance_from_one(ratio: float) -> float:
    return max(ratio, 1 / ratio)
