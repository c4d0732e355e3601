"""A result's figures and metrics as text, the same in every table."""

from collections.abc import Iterable, Iterator

from ..core.metrics import METRICS, named
from ..core.text import duration, figure, size
from ..results.records import PERCENTILES, Latency, MetricValue, Result
from ..stats.distribution import SAMPLES_BEYOND_A_PERCENTILE
from ..stats.intervals import FEWEST_PROCESSES, WIDEST_SHARE
from .document import Line

NO_INTERVAL = "too few processes for an interval"
FEWEST_RUNS_FOR_A_HISTOGRAM = 20


def is_measured(result: Result) -> bool:
    return result.status == "ok" and result.latency_ns is not None


def latency_of(result: Result) -> Latency:
    assert result.latency_ns is not None
    return result.latency_ns


def percentile_title(name: str) -> str:
    return "p99.9" if name == "p999" else name


def precision_of(result: Result) -> float | None:
    """Returns the median's relative precision, or None if it should not be shown.

    It is not shown if the interval is too wide, or if it comes from too few processes, as it may in
    an older result file.
    """
    precision = result.median_precision
    if precision is None or precision > WIDEST_SHARE or len(result.processes) < FEWEST_PROCESSES:
        return None
    return precision


def median_text(result: Result) -> str:
    precision = precision_of(result)
    return duration(latency_of(result).p50) + ("" if precision is None else f" ± {precision:.1%}")


def supported_titles(results: Iterable[Result], *titles: str) -> list[str]:
    """Drops each tail percentile for which none of the results has enough runs."""
    unsupported = [set(each.unsupported_percentiles) for each in results if is_measured(each)]
    hidden = set.intersection(*unsupported) - {"p50"} if unsupported else set()
    return [title for title in titles if title not in map(percentile_title, hidden)]


def percentile_text(result: Result, name: str) -> str:
    mark = "*" if name in result.unsupported_percentiles else ""
    return duration(getattr(result.latency_ns, name)) + mark


def tail_text(result: Result, name: str) -> str:
    text = f"{percentile_title(name)} is {percentile_text(result, name)}"
    # If few runs lie beyond the percentile, even the slowest run is not a valid upper bound.
    ends = result.percentile_intervals.get(name)
    if ends and name not in result.unsupported_percentiles:
        text += f" (95% interval {duration(ends[0])} to {duration(ends[1])})"
    return text


def signed(nanoseconds: float) -> str:
    return ("-" if nanoseconds < 0 else "+") + duration(abs(nanoseconds))


def few_runs_note(results: Iterable[Result], *percentiles: str) -> Iterator[Line]:
    """Explains the asterisk, if any of these percentiles has one."""
    if any(name in result.unsupported_percentiles for result in results for name in percentiles):
        reason = f"under {SAMPLES_BEYOND_A_PERCENTILE} lie beyond it"
        yield Line(f"* Too few runs for this percentile: {reason}.", "note")


def no_interval_note(results: Iterable[Result]) -> Iterator[Line]:
    """Explains the dash under ±, if there is one."""
    if any(is_measured(result) and precision_of(result) is None for result in results):
        yield Line(f"A - under ± means {NO_INTERVAL}.", "note")


def fallback_text(result: Result) -> str:
    """Says how many of the model's nodes fell back to the CPU, as in "3 of 120"."""
    provider = result.provider
    if provider is None or provider.cpu_nodes is None:
        return ""
    return f"{provider.cpu_nodes:,} of {sum(provider.nodes.values()):,}"


def figure_cells(result: Result, *titles: str) -> dict[str, str]:
    latency, precision = latency_of(result), precision_of(result)
    cells = {name: percentile_text(result, name) for name in (*PERCENTILES, "min", "mean", "max")}
    cells |= {
        "p99.9": cells["p999"],
        "stddev": "-" if latency.stddev is None else duration(latency.stddev),
        "±": "-" if precision is None else f"{precision:.1%}",
        "runs/s": figure(result.throughput_per_s or 0),
        "items/s": figure(result.items_per_s or 0),
        "CPU": f"{result.cpu_cores or 0:.1f}",
        "CPU (cores)": f"{result.cpu_cores or 0:.2f}",
        "memory": size(result.peak_memory_bytes) if result.peak_memory_bytes else "",
        "kept memory": size(result.kept_memory_bytes) if result.kept_memory_bytes else "",
        "cold start": duration(result.cold_start_ns) if result.cold_start_ns else "",
        "load": duration(result.load_ns or 0),
        "file": size(result.model_bytes or 0),
        "runs": f"{result.runs:,}",
        "nodes on CPU": fallback_text(result),
    }
    return {title: cells[title] for title in titles}


def rate_titles(results: Iterable[Result]) -> list[str]:
    """Returns the throughput columns. Items/s is added only if some batch size is above 1."""
    return ["runs/s", "items/s"] if any((each.batch or 1) > 1 for each in results) else ["runs/s"]


def metric_title(name: str) -> str:
    return metric.title if (metric := named(name)) else name


def metric_unit(name: str) -> str:
    """Returns a metric's unit. The percentiles are not listed, and are in ns."""
    return metric.unit if (metric := named(name)) else "ns"


def amount(value: float, unit: str) -> str:
    scaled = {"ns": duration, "bytes": size}.get(unit)
    return scaled(value) if scaled else f"{figure(value)} {unit}".strip()


def metric_text(metric: MetricValue, with_unit: bool = True) -> str:
    """Formats a metric with its interval. A time keeps its unit even if `with_unit` is false.

    The ± is the wider half of the interval. A very wide interval is shown by its two ends instead.
    """
    text = amount(metric.value, metric.unit if with_unit or metric.unit == "ns" else "")
    if metric.interval and metric.value:
        share = max(abs(end / metric.value - 1) for end in metric.interval)
        ends = " to ".join(amount(end, metric.unit) for end in metric.interval)
        text += f" ± {share:.1%}" if share <= WIDEST_SHARE else f" ({ends})"
    return text


def metric_cells(result: Result, every: bool = False) -> dict[str, str]:
    """Maps metric titles to text. Unless `every` is set, only a sweep's metrics are included."""
    hidden = {metric.name for metric in METRICS if not metric.in_sweeps}
    shown = {name: each for name, each in result.metrics.items() if every or name not in hidden}
    return {metric_title(name): metric_text(each) for name, each in shown.items()}
