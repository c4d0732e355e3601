"""From what a user names to rows of shapes, and from rows to cases."""

import math
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from ...conv_shape import ConvRow
from ...core.case import Case
from ...core.errors import UsageError
from ...core.files import user_path
from ...core.text import listing
from ...models import conv_model
from ...options import Options, cases_of
from ...records import SuiteWorkload
from .fields import is_typed_shape, typed_row
from .table_file import read_table

TABLES = ("ResNet50", "TeamsModel", "2d")
# Rounding grows with the root of a sum's terms, and one wrong term is off by about 1.
# GPUs may multiply in TF32, which keeps 10 bits.
_ERROR_A_TERM, _ERROR_A_TERM_ON_A_DEVICE = 5e-5, 3e-3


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
    """Two files may share a name, and their rows must not be added up."""
    tables, renamed = Counter[str](), []
    for row in rows:
        tables[row.table] += row.row == 1
        ending = f"-{tables[row.table]}" if tables[row.table] > 1 else ""
        renamed.append(replace(row, table=row.table + ending))
    return renamed


def conv_cases(rows: Sequence[ConvRow], options: Options) -> list[Case]:
    """The options give the settings and the plan; a shape fixes its own inputs."""
    plain = {
        name: value for name, value in options.items() if name not in ("batch", "dim", "shape")
    }
    cases = cases_of(plain, [conv_model.PREFIX + row.shape.name for row in rows])
    on_cpu = all(case.settings.provider == "cpu" for case in cases)
    error = _ERROR_A_TERM if on_cpu else _ERROR_A_TERM_ON_A_DEVICE
    each = len(cases) // len(rows)
    for index, case in enumerate(cases):
        row = rows[index // each]
        atol = error * math.sqrt(row.shape.terms)
        workload = SuiteWorkload(model=case.workload.model, atol=atol, conv=row)
        cases[index] = replace(case, workload=workload)
    return cases


def row_of(case: Case) -> ConvRow:
    assert isinstance(case.workload, SuiteWorkload) and case.workload.conv
    return case.workload.conv
