"""Reads the tables and shapes that the user names, and turns their rows into cases."""

import math
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from ...core.case import Case
from ...core.errors import UsageError
from ...core.files import user_path
from ...core.text import listing
from ...results.conv_shape import ConvRow
from ...results.records import SuiteWorkload
from ..options import Options, cases_of
from . import model
from .fields import is_typed_shape, typed_row
from .table_file import read_table

TABLES = ("ResNet50", "TeamsModel", "2d")
# The tolerance is this times the square root of the number of summed terms, as rounding error grows
# that way. One wrong term causes an error of about 1. Devices need a larger tolerance, because GPUs
# may multiply in TF32, which has a 10-bit mantissa.
_CPU_TOLERANCE, _DEVICE_TOLERANCE = 5e-5, 3e-3


def rows_named(names: Sequence[str]) -> list[ConvRow]:
    built_in = {table.lower(): table for table in TABLES}
    rows: list[ConvRow] = []
    typed = 0
    for name in dict.fromkeys(names):
        if table := built_in.get(name.lower()):
            rows += read_table(Path(__file__).with_name("tables") / f"{table}.csv")
        elif os.path.exists(path := user_path(name)):  # noqa: PTH110  (a typed shape may be too long a name)
            rows += read_table(path)
        elif is_typed_shape(name):
            typed += 1
            rows.append(typed_row(name, "custom", typed))
        else:
            raise UsageError(
                f"'{name}' is no table, file or shape; give one of {listing(TABLES)}, a CSV file, "
                "or a shape such as Cpg=3,Fpg=64,I=224x224,K=7"
            )
    return rows


def with_distinct_tables(rows: Sequence[ConvRow]) -> list[ConvRow]:
    """Renames tables that have the same name, so that their rows are not added up together."""
    tables, renamed = Counter[str](), []
    for row in rows:
        tables[row.table] += row.row == 1
        suffix = f"-{tables[row.table]}" if tables[row.table] > 1 else ""
        renamed.append(replace(row, table=row.table + suffix))
    return renamed


def conv_cases(rows: Sequence[ConvRow], options: Options) -> list[Case]:
    """The options give the settings and the plan; a shape fixes its own inputs."""
    plain = {
        name: value for name, value in options.items() if name not in ("batch", "dim", "shape")
    }
    cases = cases_of(plain, [model.PREFIX + row.shape.name for row in rows])
    on_cpu = all(case.settings.provider == "cpu" for case in cases)
    error = _CPU_TOLERANCE if on_cpu else _DEVICE_TOLERANCE
    cases_per_row = len(cases) // len(rows)
    for index, case in enumerate(cases):
        row = rows[index // cases_per_row]
        atol = error * math.sqrt(row.shape.terms)
        workload = SuiteWorkload(model=case.workload.model, atol=atol, conv=row)
        cases[index] = replace(case, workload=workload)
    return cases


def row_of(case: Case) -> ConvRow:
    assert isinstance(case.workload, SuiteWorkload) and case.workload.conv
    return case.workload.conv
