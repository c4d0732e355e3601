"""Rows of a table, bound to a model's inputs by their columns."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from ...core.errors import UsageError
from ...core.tensors import Array, Port, to_array
from ...core.text import printable
from ...models.decoders.files import TOKENIZER, file_beside
from .. import texts
from ..reading import Request, Sample, Samples
from .cells import Cells
from .columns import Columns, width_of
from .csv_file import read_csv
from .table import Table, plain, row_name
from .typed_files import read_json_lines, read_parquet


def _table(request: Request) -> Table:
    (path,) = request.files
    if path.suffix.lower() in (".parquet", ".pq"):
        return read_parquet(path)
    if path.suffix.lower() in (".jsonl", ".ndjson"):
        return read_json_lines(path)
    return read_csv(path, request.workload.header, {plain(port.name) for port in request.ports})


def read(request: Request) -> Samples:
    table, graph = _table(request), request.source.graph
    if not table.total:
        raise UsageError("it has no row under its header; add one")
    columns = Columns(table, [port.name for port in graph.outputs] if graph else ())
    names_an_input = any(columns.has(port.name) for port in request.ports)
    if texts.takes_tokens(request) and not names_an_input and _may_tokenise(request, columns):
        samples, used, cells = _text_samples(request, table, columns)
    else:
        samples, used, cells = _value_samples(request, table, columns)
    rest = sorted(set(range(len(table.names))) - set(used))
    ignored = [table.names[place] for place in rest if table.names[place]]
    return samples._replace(ignored=ignored, labels=partial(cells.labels, places=rest))


def _may_tokenise(request: Request, columns: Columns) -> bool:
    """Whether to tokenise the table's text. An integer input might take its numbers instead."""
    if request.workload.tokenizer:
        return True
    with_text, with_numbers = columns.count_kinds(request.workload.columns)
    if not with_text:
        return False
    numbers_fit = [width_of(port) for port in request.ports] == [with_numbers]
    return not numbers_fit or file_beside(request.source.file.name, TOKENIZER) is not None


def _text_samples(
    request: Request, table: Table, columns: Columns
) -> tuple[Samples, list[int], Cells]:
    asked, cells = request.workload.columns, Cells(table, ())
    places = columns.asked(asked) if asked else [columns.text()]
    if len(places) > 2:
        raise UsageError("a tokenizer takes one text or a pair; give --columns one name or two")
    what = f"rows of {request.files[0].name}; {_source_text(columns, places)}"

    def texts_of(row: int) -> list[str]:
        return [text.strip() for text in cells.values(row, places, "string")]

    return texts.tokenised(request, table.total, texts_of, what, row_name), places, cells


def _value_samples(
    request: Request, table: Table, columns: Columns
) -> tuple[Samples, list[int], Cells]:
    maps = {p.name: request.planned(p.name).tensors for p in request.ports if p.kind == "map"}
    taken = _columns_by_input(request, columns)
    ports = [port for port in request.ports if port.name in taken]
    dtypes = {p.name: maps[p.name][1].dtype if p.name in maps else p.dtype for p in ports}
    cells = Cells(table, [n for name in taken if dtypes[name] != "string" for n in taken[name]])

    def sample(row: int) -> Sample:
        found: dict[str, Any] = {}
        for port in ports:
            values = cells.values(row, taken[port.name], dtypes[port.name])
            if port.name in maps:
                found[port.name] = dict(zip(to_array(maps[port.name][0]), values, strict=True))
            else:
                found[port.name] = _shaped(values, port, row)
        return found

    sources = {name: _source_text(columns, places) for name, places in taken.items()}
    reason = f"rows of {request.files[0].name}"
    used = [place for places in taken.values() for place in places]
    return Samples(table.total, sample, reason, row_name, sources=sources), used, cells


def _source_text(columns: Columns, places: Sequence[int]) -> str:
    return printable(f"{'column' if len(places) == 1 else 'columns'} {columns.listed(places)}")


def _shaped(values: Array, port: Port, row: int) -> Array:
    sizes = [n if isinstance(n, int) else -1 for n in (port.shape or (1, ""))[1:]]
    try:
        return values.reshape(1, *sizes) if sizes.count(-1) < 2 else values[None]
    except ValueError as error:
        raise UsageError(
            f"{row_name(row)} has {values.size:,} values for input '{port.name}', which do not "
            "fit its shape; check --columns"
        ) from error


def _columns_by_input(request: Request, columns: Columns) -> dict[str, list[int]]:
    workload, taken = request.workload, {}
    ports = [port for port in request.ports if port.name not in workload.overrides]
    if workload.columns:
        return _assign_asked_columns(ports, columns.asked(workload.columns))
    for port in ports or request.ports:
        if port.kind == "map":
            keys = to_array(request.planned(port.name).tensors[0])
            taken[port.name] = [columns.named(str(key)) for key in keys]
        elif len(ports) <= 1:
            taken[port.name] = _columns_for_only_input(port, columns, request)
        elif columns.has(port.name) or not port.optional:
            taken[port.name] = [columns.named(port.name)]
    return taken


def _columns_for_only_input(port: Port, columns: Columns, request: Request) -> list[int]:
    if columns.has(port.name):
        place = columns.named(port.name)
        if width_of(port) == 1 or columns.holds_lists(place):
            return [place]
    graph = request.source.graph
    stated = (graph.metadata.get("feature_names", "") if graph else "").strip("[]")
    if listed := [name.strip(" '\"") for name in stated.split(",") if name.strip()]:
        return list(map(columns.named, listed))
    return columns.features(port)


def _assign_asked_columns(ports: Sequence[Port], places: list[int]) -> dict[str, list[int]]:
    """Assigns the columns to the inputs in order. Each input takes as many as its width."""
    if any(port.kind == "map" for port in ports):
        raise UsageError("a map takes the columns of its keys; leave out --columns")
    if len(ports) == 1:
        return {ports[0].name: places}
    widths = [1 if len(places) == len(ports) else width_of(port) or 1 for port in ports]
    if sum(widths) != len(places):
        raise UsageError(f"its inputs take {sum(widths):,} columns; give --columns that many")
    return {
        port.name: [places.pop(0) for _ in range(n)] for port, n in zip(ports, widths, strict=True)
    }
