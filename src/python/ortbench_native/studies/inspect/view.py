"""A model's description."""

from collections.abc import Iterator, Sequence

from ...core.text import axes_text, plural, size
from ...report.document import Line, Pairs, Part, Table
from ...report.folding import fold_rows
from ...report.sections.detail import inputs_table
from ...results.records import Declared, Inspection


def _ports_table(title: str, ports: Sequence[Declared]) -> Table:
    rows = [
        (
            port.name,
            f"{port.kind.removesuffix('tensor').strip()} {port.dtype}".strip(),
            "any" if port.shape is None else axes_text(port.shape),
        )
        for port in ports
    ]
    return Table((title, "type", "declared shape"), fold_rows(rows))


def parts(inspection: Inspection) -> Iterator[Part]:
    yield Line(inspection.model, "title")
    facts = [("Size", size(inspection.model_bytes))]
    if inspection.ir_version is None:
        facts.append(("Graph", "not read from an .ort file; inspect the .onnx file for it"))
    else:
        opsets = ", ".join(f"{domain} {version}" for domain, version in inspection.opsets.items())
        counts = ", ".join(f"{op} {count:,}" for op, count in inspection.operators.items())
        facts += [
            ("Parameters", f"{inspection.parameters:,}"),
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
