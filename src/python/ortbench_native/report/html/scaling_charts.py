"""Charts of how a sweep scales with threads, batch size and each named dimension."""

from collections.abc import Iterator, Sequence

from ...core.text import duration, figure
from ...results.records import Result
from ..figures import latency_of, precision_of
from ..labels import case_names, column_title, labels_of, varying
from . import plotting as p
from .plotting import Chart, Json, Panel

Series = tuple[str, list[tuple[int, Result]]]


def _size(result: Result, label: str) -> int | None:
    if label == "threads":
        return result.threads
    if label == "batch":
        return result.workload.batch
    return result.workload.dims.get(column_title(label))


def _series(results: Sequence[Result], names: Sequence[str], label: str) -> list[Series]:
    """Groups results that differ only in `label`, and keeps the groups with several sizes."""
    others = [name for name in names if name != label]
    lines: dict[tuple[object, ...], Series] = {}
    for name, result in zip(case_names(results, others), results, strict=True):
        if (size := _size(result, label)) is not None:
            labels = labels_of(result)
            key = tuple(labels.get(other) for other in others)
            lines.setdefault(key, (name, []))[1].append((size, result))
    found = ((name, sorted(points, key=lambda point: point[0])) for name, points in lines.values())
    return [(name, points) for name, points in found if len({size for size, _ in points}) > 1]


def panels(measured: Sequence[Result]) -> Iterator[Panel]:
    names = varying(measured)
    for label in names:
        is_size = label in ("threads", "batch") or label.startswith("dim ")
        if is_size and (series := _series(measured, names, label)):
            titles, groups = zip(*p.pages(series, p.COLOURS), strict=True)
            title = f"Scaling over {column_title(label)}"
            note = "Bars are the median's 95% interval across processes, where there are enough."
            charts = [Chart(title, note, [_lines(each, label, False) for each in groups])]
            if label == "batch":
                figures = [_lines(each, label, True) for each in groups]
                charts.append(Chart("Throughput over batch", "", figures))
            yield Panel(charts, titles, "Series")


def _lines(series: Sequence[Series], label: str, as_throughput: bool) -> Json:
    unit = p.unit_for(max(latency_of(each).p50 for _, line in series for _, each in line))
    traces: list[Json] = []
    for index, (name, points) in enumerate(series):
        rows = [(size, each, latency_of(each).p50) for size, each in points]
        y = [(each.items_per_s or 0) if as_throughput else unit.of(ns) for _, each, ns in rows]
        texts = (
            f"{name}\n{column_title(label)} {size}: {duration(ns)}, "
            f"{figure(each.items_per_s or 0)} items/s"
            for size, each, ns in rows
        )
        trace: Json = {"x": [size for size, *_ in rows], "y": y, "name": p.label(name)}
        trace |= {"mode": "lines+markers", **p.style(index), **p.hovering(texts)}
        if not as_throughput:
            errors = [unit.of(ns * (precision_of(each) or 0)) for _, each, ns in rows]
            trace["error_y"] = {"array": errors, "color": p.colour(index), "thickness": 1}
        traces.append(trace)
    sizes = sorted({size for _, points in series for size, _ in points})
    x = p.axis(column_title(label), sizes, rangemode="normal")
    if len(sizes) <= 12:
        is_log = x.get("type") == "log"
        ticks = [size for size in sizes if size > 0 or not is_log]
        x |= p.spaced_ticks(ticks, ticks[0], ticks[-1], is_log)
    title = "throughput (items/s)" if as_throughput else f"median latency ({unit.name})"
    return p.figure_of(traces, x, p.axis(title, p.along(traces, "y")))
