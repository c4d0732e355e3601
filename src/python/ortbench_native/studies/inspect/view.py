"""A model's description."""

from collections.abc import Iterator, Sequence

from ...core.text import axes_text, plural, shape_text, size
from ...report.document import Line, Pairs, Part, Table
from ...report.folding import fold_rows
from ...report.sections.detail import inputs_table
from ...results.records import Declared, Inspection

_BRIEF_ROWS = 7


def _port_cells(port: Declared) -> tuple[str, str, str]:
    dtype = f"{port.kind.removesuffix('tensor').strip()} {port.dtype}".strip()
    return port.name, dtype, "any" if port.shape is None else axes_text(port.shape)


def _ports_table(title: str, ports: Sequence[Declared]) -> Table:
    return Table((title, "type", "declared shape"), fold_rows(list(map(_port_cells, ports))))


def _headline(inspection: Inspection) -> Line:
    facts = [size(inspection.model_bytes)]
    if inspection.parameters is not None:
        facts.append(plural(inspection.parameters, "parameter"))
    facts.append(plural(len(inspection.declared_inputs), "input"))
    facts.append(plural(len(inspection.declared_outputs), "output"))
    return Line(f"{inspection.model}: {', '.join(facts)}.", "title")


def brief(inspection: Inspection) -> Iterator[Part]:
    """Yields the inputs and outputs, with the shapes that `run` would time."""
    yield _headline(inspection)
    timed = {each.name: each for each in inspection.inputs}
    rows = []
    for port in inspection.declared_inputs:
        given = timed.get(port.name)
        shape = shape_text(given.shape) if given and given.shape is not None else "-"
        mark = " (guessed)" if given and given.guessed else ""
        rows.append((*_port_cells(port), shape + mark))
    tables = (
        Table(("input", "type", "declared shape", "timed shape"), fold_rows(rows)),
        _ports_table("output", inspection.declared_outputs),
    )
    yield from (each._replace(rows=each.rows[:_BRIEF_ROWS]) for each in tables if each.rows)
    rest = "the other rows, " if any(len(each.rows) > _BRIEF_ROWS for each in tables) else ""
    yield Line(f"--details adds {rest}the operators, and each input's values and reason.", "note")


def parts(inspection: Inspection) -> Iterator[Part]:
    yield _headline(inspection)
    facts = []
    if inspection.ir_version is None:
        facts.append(("Graph", "read only from an .onnx file"))
    else:
        opsets = ", ".join(f"{domain} {version}" for domain, version in inspection.opsets.items())
        counts = ", ".join(f"{op} {count:,}" for op, count in inspection.operators.items())
        facts += [
            ("Opsets", f"{opsets} (IR {inspection.ir_version})"),
            ("Operators", f"{plural(sum(inspection.operators.values()), 'node')}: {counts}"),
        ]
    yield Pairs(facts)
    if inspection.declared_inputs:
        yield _ports_table("input", inspection.declared_inputs)
    yield _ports_table("output", inspection.declared_outputs)
    if inspection.inputs:
        sets = inspection.data_sets
        yield Line(
            f"Plan: {plural(sets, 'data set')}, from this first" if sets else "Plan", "title"
        )
        yield inputs_table(inspection.inputs)
