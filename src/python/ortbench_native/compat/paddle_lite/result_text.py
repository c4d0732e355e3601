"""The result file of Paddle-Lite's benchmark.sh, as of its v2.2."""

import itertools
from collections.abc import Mapping

from ...core.text import listing
from ...results.records import Report, Result


def _outcome(result: Result, shows_host: bool) -> str:
    if result.status != "ok" or result.latency_ns is None:
        return "failed"
    if result.stop_reason == "interrupted":
        return "interrupted"  # it made fewer runs than the heading's "Repeats" says
    where = f" on {result.host}" if shows_host else ""
    return f"avg = {result.latency_ns.mean / 1e6:.4f} ms{where}"


def result_text(report: Report, names: Mapping[str, str]) -> str:
    """Returns the file's text. `names` maps each model to its entry in the models folder."""
    versions = sorted({result.runtime.version for result in report.results if result.runtime})
    lines = [" ".join(filter(None, ("ONNX Runtime", listing(versions), "Benchmark")))]
    shows_host = len({result.host for result in report.results if result.host}) > 1
    for threads, members in itertools.groupby(report.results, lambda row: row.settings.threads):
        rows = list(members)
        lines.append(f"Threads={threads} Warmup={rows[0].plan.warmup} Repeats={rows[0].plan.runs}")
        for row in rows:
            lines.append(f"-- {names[row.workload.model]:<18}    {_outcome(row, shows_host)}")
        lines.append("")
    return "\n".join(lines) + "\n"
