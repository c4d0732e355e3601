"""Turns a row's cells into an input's values.

Error messages never quote a cell, because they are saved in result files.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ...core.dtypes import DTYPES
from ...core.errors import UsageError
from ...core.tensors import Array, numpy_dtype
from .numbers import Ambiguous, is_number, marks_shown, number
from .table import Table, row_name

_INTEGER = re.compile(r"\s*-?\d+\s*")


class Cells:
    def __init__(self, table: Table, numeric: Sequence[int]) -> None:
        """`numeric` holds the indices of the columns that are fed as numbers."""
        self._table, self._decimal_mark = table, "." if table.delimiter is None else None
        if table.delimiter:
            marks = marks_shown(row[place] for row in table.first_rows for place in numeric)
            if len(marks) > 1:
                raise UsageError(
                    "it has numbers with a decimal comma and others with a decimal point; use one"
                )
            self._decimal_mark = next(iter(marks), None)

    def values(self, row: int, places: Sequence[int], dtype: str) -> Array:
        all_cells = self._table.row(row)
        cells = [all_cells[place] for place in places]
        if dtype == "string":
            return np.array(["" if cell is None else str(cell) for cell in cells], object)
        if len(cells) == 1 and isinstance(cells[0], list | tuple):
            return self._from_list(row, places[0], cells[0], dtype)
        if self._decimal_mark == "." and not DTYPES[dtype].is_integral:
            with suppress(ValueError, TypeError):  # the fast path, which suits most cells
                return np.array(list(map(float, cells))).astype(numpy_dtype(dtype))
        found = [self._value(row, *each, dtype) for each in zip(places, cells, strict=True)]
        return np.array(found, numpy_dtype(dtype))

    def _from_list(self, row: int, place: int, items: Sequence[Any], dtype: str) -> Array:
        nested = np.array(items, object)
        found = [self._value(row, place, item, dtype) for item in nested.flat]
        return np.array(found, numpy_dtype(dtype)).reshape(nested.shape)

    def _value(self, row: int, place: int, cell: Any, dtype: str) -> float:
        kind, problem = DTYPES[dtype], f"the value is no {dtype}; correct it"
        try:
            is_whole = kind.is_integral and _INTEGER.fullmatch(str(cell))
            value = (
                int(cell) if is_whole else number(cell, self._decimal_mark, self._table.delimiter)
            )
            if not kind.is_integral:
                return value
            if value == int(value) and kind.limits[0] <= value <= kind.limits[1]:
                return int(value)
        except Ambiguous:
            problem = (
                "its comma or point could mark decimals or thousands; save the table with no "
                "thousands separators, as CSV with commas and decimal points"
            )
        except (ValueError, OverflowError):
            pass
        raise UsageError(f"{row_name(row)}, column '{self._table.names[place]}': {problem}")

    def labels(self, row: int, places: Sequence[int]) -> dict[str, Any]:
        cells = self._table.row(row)
        return {self._table.names[place]: self._label(cells[place]) for place in places}

    def _label(self, cell: Any) -> Any:
        """Converts a CSV cell that holds a number, such as a class or a target, to that number."""
        if self._table.delimiter and re.search(r"\d", cell) and is_number(cell):
            with suppress(ValueError):
                is_whole = _INTEGER.fullmatch(cell)
                return (
                    int(cell)
                    if is_whole
                    else number(cell, self._decimal_mark, self._table.delimiter)
                )
        return cell
