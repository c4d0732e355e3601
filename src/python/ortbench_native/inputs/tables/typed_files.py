"""Tables whose cells have types of their own: JSON Lines and Parquet."""

import glob
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...core.errors import UsageError
from ..reading import Cursor, Lines, check_size
from .table import Row, Table, rows_to_look_at

_KEPT_TYPES = ("INT", "FLOAT", "DOUBLE", "DECIMAL", "BOOLEAN", "[", "BLOB")


def read_json_lines(path: Path) -> Table:
    lines = Lines(path)

    def entries(number: int) -> dict[str, Any]:
        try:
            found = json.loads(lines.text(number))
        except (ValueError, RecursionError) as error:
            raise UsageError(f"{lines.name(number)} is not JSON; correct it") from error
        if not isinstance(found, dict):
            raise UsageError(f"{lines.name(number)} is no JSON object; give one on each line")
        return found

    count = min(len(lines), rows_to_look_at(len(entries(0)))) if lines else 0
    first = list(map(entries, range(count)))
    names = list(dict.fromkeys(name for each in first for name in each))

    def row(number: int) -> Row:
        return list(map(entries(number).get, names))

    return Table(names, len(lines), row, [list(map(each.get, names)) for each in first])


def read_parquet(path: Path) -> Table:
    import duckdb

    check_size(path)
    offline: dict[str, Any] = dict.fromkeys(
        ("autoinstall_known_extensions", "autoload_known_extensions"), False
    )

    def query(selected: str) -> Any:
        connection = duckdb.connect(config=offline | {"threads": 1})
        text = f"SELECT {selected} FROM read_parquet(?, hive_partitioning = false)"
        return connection.execute(text, [glob.escape(str(path.absolute()))])

    def rows() -> Iterator[Row]:
        # Dates and similar types are cast to text, since some need extra Python packages.
        columns = (
            f"#{place}" if any(word in kind for word in _KEPT_TYPES) else f"#{place}::TEXT"
            for place, kind in enumerate(kinds, 1)
        )
        try:
            selected = query(", ".join(columns))
            while fetched := selected.fetchmany(256):
                yield from fetched
        except duckdb.Error as error:
            raise _damaged() from error

    try:
        described, (total,) = query("*").description, query("count(*)").fetchone()
    except duckdb.Error as error:
        raise _damaged() from error
    names, kinds = [each[0] for each in described], [str(each[1]) for each in described]
    cursor = Cursor(rows)
    first = Cursor(rows).take(0, rows_to_look_at(len(names))) if total else []
    return Table(names, total, lambda number: cursor.take(number)[0], first)


def _damaged() -> UsageError:
    return UsageError("it is damaged or is no Parquet file; save it again")
