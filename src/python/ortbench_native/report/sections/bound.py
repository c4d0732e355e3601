"""Whether results meet their latency bound, and the highest arrival rate that meets it."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from ...core.metrics import MAX_RATE
from ...core.text import duration, figure, plural
from ...results.records import Bound, Result, asked_settings
from ..document import Line
from ..figures import is_measured, percentile_title, tail_text
from ..labels import case_names, full_names


def bound_text(bound: Bound) -> str:
    return f"{percentile_title(bound.percentile)} ≤ {duration(bound.ns)}"


def _verdict(result: Result, name: str) -> str:
    assert result.bound is not None
    bound, seen = bound_text(result.bound), tail_text(result, result.bound.percentile)
    if result.keeps_bound is None:
        return (
            f"{name} is NOT SHOWN to keep {bound}: {seen}, but {plural(result.runs, 'run')} cannot "
            "settle that percentile; give a longer --duration"
        )
    if (highest := result.metrics.get(MAX_RATE.name)) and highest.interval:
        return (
            f"{name} keeps {bound} up to {figure(highest.value)} arrivals per second, where "
            f"{seen}; the limit lies between that and {figure(highest.interval[1])}"
        )
    rate = result.settings.rate
    load = f"at {rate:g} arrivals per second" if rate else "in runs back to back"
    if result.load and result.load.overloaded:
        return f"{name} MISSES {bound} {load}, which overloads it"
    return f"{name} {'keeps' if result.keeps_bound else 'MISSES'} {bound} {load}: {seen}"


def bound_verdicts(results: Sequence[Result]) -> Iterator[Line]:
    # Each verdict states its rate, so the rate is left out of the case names.
    without_rate = [
        replace(each, settings=replace(asked_settings(each), rate=None)) for each in results
    ]
    for result, name in zip(results, case_names(without_rate), strict=True):
        if result.bound and is_measured(result) and not result.file:
            yield Line(
                f"{_verdict(result, name)}.",
            )


def bound_summary(measured: Sequence[Result]) -> str:
    assert measured[0].bound is not None
    if len(measured) == 1:
        return _verdict(measured[0], full_names(measured)[0])
    kept = sum(bool(each.keeps_bound) for each in measured)
    return f"{kept:,} of {len(measured):,} cases keep {bound_text(measured[0].bound)}"
