"""One CSV row for each profiled node. Columns are only ever added, at the end."""

from __future__ import annotations

from collections.abc import Iterator

from ..analysis.profiles.breakdown import Group, total_ns
from ..records import Report
from .sections.profile import side_names, sides_of

COLUMNS = (
    "id", "model", "side", "node", "within", "operator", "provider", "dtype", "inputs", "outputs",
    "calls", "ns", "error_ns", "share", "flops", "gflops_per_s",
)  # fmt: skip
_AS_THEY_ARE = ("within", "operator", "provider", "dtype", "calls", "ns", "error_ns", "flops")


def rows(report: Report) -> Iterator[dict[str, object]]:
    for side, (result, profile) in zip(side_names(report), sides_of(report), strict=True):
        whole = total_ns(profile)
        for node in profile.nodes:
            yield {name: getattr(node, name) for name in _AS_THEY_ARE} | {
                "id": profile.result,
                "model": result.model,
                "side": side,
                "node": node.name,
                "inputs": " ".join(node.inputs),
                "outputs": " ".join(node.outputs),
                "share": node.ns / whole,
                "gflops_per_s": Group([node]).gflops_per_s,
            }
