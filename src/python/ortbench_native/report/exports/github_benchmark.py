"""The input of github-action-benchmark, for its tool customSmallerIsBetter."""

from collections.abc import Iterator

import msgspec

from ...core.metrics import is_higher_better
from ...results.records import Report, Result
from ..labels import shared_conditions
from .figures import figures_of, named_rows


def _entries(name: str, row: Result) -> Iterator[dict[str, object]]:
    """Yields a result's entries. Rates are left out, since smaller must be better for all."""
    for kind, figure in figures_of(row).items():
        if kind == "throughput" or is_higher_better(kind):
            continue
        entry: dict[str, object] = {
            "name": name if kind == "latency" else f"{name} {kind}",
            "unit": figure.unit or "ratio",
            "value": figure.value,
            "extra": shared_conditions([row]),
        }
        if figure.interval:
            entry["range"] = f"± {max(abs(end - figure.value) for end in figure.interval):.6g}"
        yield entry


def render(*reports: Report) -> bytes:
    entries = [entry for name, row in named_rows(reports).items() for entry in _entries(name, row)]
    return msgspec.json.format(msgspec.json.encode(entries)) + b"\n"
