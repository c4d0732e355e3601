"""Ratios, their intervals and their verdicts, in the one form that every view uses."""

import math
from collections.abc import Iterator

from ... import engines
from ...core.metrics import is_higher_better
from ...core.text import difference, factor_digits, figure
from ...results.records import PERCENTILES, Change, Comparison, Result
from ...stats.intervals import FEWEST_PROCESSES
from ...stats.ratios import statistic_of
from ..document import Line
from ..figures import amount, metric_title, metric_unit, percentile_title

_METRIC_WORDS = {
    "median": "median time",
    "mean": "mean time",
    "time_per_item": "time per item",
    **{name: f"{percentile_title(name)} time" for name in PERCENTILES},
}
_NOTABLE_RATIO, _NOTABLE_AMOUNTS = 1.05, {"ns": 5e6, "bytes": 5e6}
_MAX_ADVISED_DURATION_S = 3600  # per side


def _ends_text(ratio: float, interval: tuple[float, float]) -> str:
    """Formats a ratio's interval in the terms of `difference`, where the factor is at least 1."""
    low, high = interval if ratio > 1 else (1 / interval[1], 1 / interval[0])
    # The ends are rounded outwards, with enough digits that an end close to 1 is not shown as 1.
    nearest = min(abs(low - 1), abs(high - 1)) or 1
    digits = min(max(factor_digits(max(ratio, 1 / ratio)), math.ceil(-math.log10(nearest))), 6)
    scale = 10**digits
    low, high = math.floor(round(low * scale, 6)), math.ceil(round(high * scale, 6))
    return f"{low / scale:,.{digits}f} to {high / scale:,.{digits}f}"


def ratio_text(
    ratio: float,
    interval: tuple[float, float] | None,
    words: tuple[str, str] = ("faster", "slower"),
) -> str:
    """Formats a ratio of costs and its interval, as in "1.60× faster (1.46 to 1.76)"."""
    return difference(ratio, words) + (f" ({_ends_text(ratio, interval)})" if interval else "")


def metric_words(comparison: Comparison | Change) -> str:
    return metric_phrase(comparison.metric)


def metric_phrase(metric: str) -> str:
    """Returns a metric's name as it is written in the middle of a sentence."""
    title = _METRIC_WORDS.get(metric) or metric_title(metric)
    return title[0].lower() + title[1:] if title[1:2].islower() else title


def is_decided(comparison: Comparison) -> bool:
    return comparison.verdict in ("faster", "slower")


def change_text(change: Comparison | Change) -> str:
    ratio = 1 / change.ratio if is_higher_better(change.metric) else change.ratio
    return difference(ratio, verdict_words(change.metric))


def change_with_interval(change: Comparison | Change) -> str:
    ratio, interval = change.ratio, change.interval
    if is_higher_better(change.metric):
        ratio, interval = 1 / ratio, interval and (1 / interval[1], 1 / interval[0])
    text = ratio_text(ratio, interval, verdict_words(change.metric))
    return text if interval else f"{text} (no interval)"


def verdict_words(metric: str) -> tuple[str, str]:
    """Returns the words for the verdicts `faster` and `slower`, which suit only times and rates."""
    is_amount = metric_unit(metric) in ("bytes", "J")
    return ("smaller", "larger") if is_amount else ("faster", "slower")


def verdict_word(comparison: Comparison) -> str:
    words = dict(zip(("faster", "slower"), verdict_words(comparison.metric), strict=True))
    return words.get(comparison.verdict, comparison.verdict)


def further_changes(comparison: Comparison, baseline: Result, candidate: Result) -> str:
    """Names the figures of a process that have clearly changed, and by enough to matter."""
    text = ""
    for each in comparison.also:
        values = [statistic_of(row, each.metric) or 0 for row in (baseline, candidate)]
        unit = metric_unit(each.metric)
        low, high = each.interval or (1, 1)
        is_clear = max(low, 1 / high) >= _NOTABLE_RATIO
        if is_clear and abs(values[1] - values[0]) >= _NOTABLE_AMOUNTS.get(unit, 0):
            span = " to ".join(amount(value, unit) for value in values)
            text += f"; {metric_words(each)} {change_text(each)} ({span})"
    return text


def _negligible_note(comparison: Comparison) -> str:
    def is_small(ratio: float) -> bool:
        return abs(ratio - 1) <= comparison.margin

    if not is_small(comparison.ratio):
        return ""
    is_sure = comparison.interval is not None and all(map(is_small, comparison.interval))
    return f", {'' if is_sure else 'probably '}too small to matter"


def verdict_text(comparison: Comparison) -> str:
    verdict = comparison.verdict
    if is_decided(comparison):
        return change_with_interval(comparison) + _negligible_note(comparison)
    if verdict == "same":
        return f"the same, within {comparison.margin * 100:g}%"
    return f"{verdict}, at {change_with_interval(comparison)}"


def how_to_settle(comparison: Comparison, baseline: Result) -> str:
    if comparison.interval is None and comparison.pairs < FEWEST_PROCESSES:
        return "too few processes for an interval, so measure with more --processes"
    if comparison.interval is None:
        return "too few runs for an interval, so measure with a longer --duration"
    if comparison.more_time_factor is None:
        return "compare the models themselves to settle it"
    return longer_run_text(comparison.more_time_factor, comparison, baseline, "--margin")


def longer_run_text(factor: float, comparison: Comparison, baseline: Result, limit: str) -> str:
    """Advises how much longer to measure to reach a verdict.

    If that would take too long, it advises raising the flag named by `limit` instead.
    """
    seconds = factor * baseline.timed_ns / 1e9
    if seconds > _MAX_ADVISED_DURATION_S:
        return f"this much noise would take hours to settle, so stop other work or raise {limit}"
    pairs = min(math.ceil(factor * comparison.pairs), 1000)
    return (
        f"about {figure(factor)}× as long should settle it "
        f"(--duration {math.ceil(seconds)} --processes {pairs})"
    )


def affected_binaries_text(comparison: Comparison) -> str:
    """Says which of ONNX Runtime's two binaries a change between releases affects.

    The text is empty if only one binary was measured.
    """
    if (other := comparison.other_binary) is None:
        return ""
    engine = engines.find(other.engine)
    measured, remeasured = engines.find(engine.other_binary or "").binary, engine.binary
    if other.shares_change is None:
        return f"it affects {measured}, and perhaps {remeasured}"
    if other.shares_change:
        return f"it affects both {measured} and {remeasured}"
    return f"it affects {measured}, and not {remeasured}"


def binaries_note(comparison: Comparison) -> Iterator[Line]:
    if other := comparison.other_binary:
        binary = engines.find(other.engine).binary
        yield Line(
            f"ONNX Runtime has two binaries, and {affected_binaries_text(comparison)}: "
            f"in {binary}, it is {ratio_text(other.ratio, other.interval)}."
        )
