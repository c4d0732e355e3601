"""The result file of Paddle-Lite's benchmark.sh, as of its v2.2."""

import itertools
from collections.abc import Mapping

from ...core.text import listing
from ...records import Report, Result


def _outcome(result: Result, names_host: bool) -> str:
    if result.status != "ok" or result.latency_ns is None:
        return "failed"
    if result.stop_reason == "interrupted":
        return "interrupted"  # the heading's count of repeats would be untrue of it
    where = f" on {result.host}" if names_host else ""
    return f"avg = {result.latency_ns.mean / 1e6:.4f} ms{where}"


def result_text(report: Report, names: Mapping[str, str]) -> str:
    """`names` has each model's entry in its folder."""
    versions = sorted({result.runtime.version for result in report.results if result.runtime})
    lines = [" ".join(filter(None, ("ONNX Runtime", listing(versions), "Benchmark")))]
    names_host = len({result.host for result in report.results if result.host}) > 1
    for threads, members in itertools.groupby(report.results, lambda row: row.settings.threads):
        rows = list(members)
        lines.append(f"Threads={threads} Warmup={rows[0].plan.warmup} Repeats={rows[0].plan.runs}")
        for row in rows:
            lines.append(f"-- {names[row.workload.model]:<18}    {_outcome(row, names_host)}")
        lines.append("")
    return "\n".join(lines) + "\n"
