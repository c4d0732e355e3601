"""Rows of a CSV or Parquet table, by their columns' names."""

import csv
import io
import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...core.dtypes import DTYPES
from ...core.errors import UsageError
from ...core.tensors import Port, numpy_dtype, to_array
from ...core.text import listing
from . import texts
from .reading import Request, Sample, Samples, check_size, text_of

Columns = Mapping[str, Sequence[Any]]
_MISSING = ("", "na", "n/a", "#n/a", "null", "none", "nan", "?")
_NO_FEATURE = re.compile(r"|unnamed.*|_*index.*|id|y|label|target|class")
_SNIFFED_CHARACTERS = 20_000


def _plain(name: str) -> str:
    """Converters turn each character that an identifier cannot hold into an underscore."""
    return re.sub(r"\W", "_", name.strip()).casefold()


def _parquet(path: Path) -> Columns:
    import pyarrow.parquet

    check_size(path)
    try:
        table = pyarrow.parquet.read_table(path)
    except (pyarrow.ArrowException, OSError) as error:
        raise UsageError(
            f"{path} is damaged or is no Parquet file ({error}); save it again"
        ) from error
    return {name: table[name].to_numpy() for name in table.column_names}


def _csv(path: Path) -> Columns:
    text = text_of(path).lstrip("\r\n")
    header = text[:_SNIFFED_CHARACTERS].splitlines()[0] if text else ""
    delimiter = max(",;\t|", key=re.sub(r'"[^"]*"', "", header).count)
    if told := re.fullmatch(r"sep=(.)", header):  # Excel's own first line
        delimiter, text = told[1], text[len(header) :]
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [row for row in reader if "".join(row).strip()]
    except csv.Error as error:
        raise UsageError(f"{path}, line {reader.line_num}: {error}; check its quotes") from error
    titles = rows[0] if rows else []
    is_counted = titles[-2:] == [str(len(titles) - 2), str(len(titles) - 1)] and titles[0] == "0"
    if titles and all(map(_is_number, titles)) and not is_counted:  # there is no header
        titles = [str(place) for place in range(len(titles))]
    else:
        rows = rows[1:]
    if twice := [name for name in titles if name.strip() and titles.count(name) > 1]:
        raise UsageError(f"{path} has two columns named '{twice[0]}'; rename one")
    for number, row in enumerate(rows, 1):
        if "".join(row[len(titles) :]).strip():
            raise UsageError(f"{path}, row {number}: it has more cells than the header; quote them")
        row += [""] * (len(titles) - len(row))
        if delimiter != ",":  # such a spreadsheet writes 1,5 for one and a half
            row[:] = (_DecimalComma(cell) if "," in cell else cell for cell in row)
    return {name.strip(): [row[place] for row in rows] for place, name in enumerate(titles)}


class _DecimalComma(str):
    def __float__(self) -> float:
        return float(self.replace(",", "."))


def _number(cell: Any) -> float:
    word = "none" if cell is None else str(cell).strip().lower()
    return np.nan if word in _MISSING else float({"true": 1, "false": 0}.get(word, cell))


def _is_number(cell: Any) -> bool:
    with suppress(ValueError, TypeError):
        _number(cell)
        return True
    return False


def _cell(columns: Columns, name: str, row: int, dtype: str) -> Any:
    cell, kind = columns[name][row], DTYPES[dtype]
    if dtype == "string":
        return "" if cell is None else str(cell)
    with suppress(ValueError, TypeError, OverflowError):
        if not kind.is_integral:
            return np.array(_number(cell), numpy_dtype(dtype))
        whole = int(cell) if re.fullmatch(r"\s*-?\d+\s*", str(cell)) else _number(cell)
        if whole == int(whole) and kind.limits[0] <= whole <= kind.limits[1]:
            return int(whole)
    raise UsageError(
        f"row {row + 1}, column '{name}': '{str(cell)[:40]}' is no {dtype}; correct it"
    )


def _width(port: Port) -> int | None:
    axes = (port.shape or ())[1:]
    sizes = [axis for axis in axes if isinstance(axis, int)]
    return math.prod(sizes) if len(sizes) == len(axes) else None


def _features(port: Port, columns: Columns, request: Request) -> list[str]:
    """For one input that takes many columns: those that its metadata lists, or else all numbers."""
    graph, by_plain = request.source.graph, {_plain(name): name for name in columns}
    stated = (graph.metadata.get("feature_names", "") if graph else "").strip("[]")
    if listed := [_plain(name.strip(" '\"")) for name in stated.split(",") if name.strip()]:
        return [_column(name, by_plain) for name in listed]
    is_text = port.dtype == "string"
    names = [name for name, cells in columns.items() if is_text or _is_number(cells[0])]
    if len(names) != _width(port):
        outputs = {_plain(each.name) for each in graph.outputs} if graph else set()
        names = [
            n for n in names if not _NO_FEATURE.fullmatch(_plain(n)) and _plain(n) not in outputs
        ]
    if not names or _width(port) not in (None, len(names)):
        raise UsageError(
            f"input '{port.name}' takes {_width(port) or 'some'} numbers, but the table has "
            f"{len(names)} such columns ({listing(names)}); keep only the model's, in its order"
        )
    return names


def _column(name: str, by_plain: Mapping[str, str]) -> str:
    if _plain(name) not in by_plain:
        found = listing(by_plain.values())
        raise UsageError(f"the table has no column '{name}', only {found}; add it, or rename one")
    return by_plain[_plain(name)]


def _row_name(row: int) -> str:
    return f"row {row + 1:,}"


def _labels(columns: Columns, names: Sequence[str], row: int) -> dict[str, Any]:
    return {name: _label(columns[name][row]) for name in names}


def _label(cell: Any) -> Any:
    """A cell of a CSV file is text, but a class or a target that is a number is wanted as one."""
    if not isinstance(cell, str) or not re.search(r"\d", cell) or not _is_number(cell):
        return cell
    return int(cell) if re.fullmatch(r"\s*-?\d+\s*", cell) else _number(cell)


def read(request: Request) -> Samples:
    (path,) = request.files
    columns = _parquet(path) if path.suffix.lower() in (".parquet", ".pq") else _csv(path)
    if not (count := len(next(iter(columns.values()), ()))):
        raise UsageError(f"{path} has no row under its header; add one")
    by_plain, ports = {_plain(name): name for name in columns}, request.ports
    if texts.takes_tokens(request) and not any(_plain(port.name) in by_plain for port in ports):
        name = max(columns, key=lambda each: sum(len(str(cell)) for cell in columns[each][:100]))
        lines, rest = list(map(str, columns[name])), [each for each in columns if each != name]
        samples = texts.from_lines(request, lines, f"column '{name}'", _row_name)
        return samples._replace(ignored=rest, labels=partial(_labels, columns, rest))
    taken: dict[str, list[str]] = {}
    maps = {p.name: request.planned(p.name).tensors for p in ports if p.kind == "map"}
    for port in ports:
        if port.name in maps:
            keys = map(str, to_array(maps[port.name][0]))
            taken[port.name] = [_column(key, by_plain) for key in keys]
        elif len(ports) == 1 and (_plain(port.name) not in by_plain or (_width(port) or 1) > 1):
            taken[port.name] = _features(port, columns, request)
        elif not (port.optional or port.name in request.workload.overrides):
            taken[port.name] = [_column(port.name, by_plain)]

    def sample(row: int) -> Sample:
        found: dict[str, Any] = {}
        for port in (port for port in ports if port.name in taken):
            dtype = maps[port.name][1].dtype if port.name in maps else port.dtype
            cells = [_cell(columns, name, row, dtype) for name in taken[port.name]]
            values = np.array(cells, numpy_dtype(dtype))
            if port.name in maps:
                found[port.name] = dict(zip(to_array(maps[port.name][0]), values, strict=True))
            else:
                sizes = [n if isinstance(n, int) else -1 for n in (port.shape or (1, ""))[1:]]
                found[port.name] = values.reshape(1, *sizes if sizes.count(-1) < 2 else [-1])
        return found

    used = {name for names in taken.values() for name in names}
    rest = [name for name in columns if name not in used]
    ignored, labels = [name or "(unnamed)" for name in rest], partial(_labels, columns, rest)
    return Samples(count, sample, f"rows of {path.name}", _row_name, ignored=ignored, labels=labels)
