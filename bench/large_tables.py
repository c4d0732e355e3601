"""The time and memory of `run` on a long CSV file, and how its time grows with a wide one."""

import tempfile
from pathlib import Path
from statistics import median

from common import conclude, footprint

import numpy as np
from onnx import helper


def save_case(folder: Path, columns: int, rows: int) -> list[object]:
    model, table = folder / f"{columns}.onnx", folder / f"{columns}.csv"
    ends = [[helper.make_tensor_value_info(name, 1, ["n", columns])] for name in ("x", "out")]
    graph = helper.make_graph([helper.make_node("Relu", ["x"], ["out"])], "g", *ends)
    proto = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    model.write_bytes(proto.SerializeToString())
    block = np.random.default_rng(0).normal(size=(min(rows, 1000), columns))
    text = "".join(",".join(f"{value:.5f}" for value in row) + "\n" for row in block)
    with table.open("w") as file:
        file.write(",".join(f"c{n}" for n in range(columns)) + "\n")
        file.writelines([text] * (rows // len(block)))
    return ["run", model, "--data", table, "--runs", 1000, "--processes", 1]


def measure(command: list[object]) -> tuple[float, float]:
    runs = [footprint(*command) for _ in range(3)]
    assert not any(each.status for each in runs)
    return median(each.seconds for each in runs), max(each.parent_bytes for each in runs) / 1e6


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        seconds, megabytes = measure(save_case(folder, 20, 1_147_000))
        size = (folder / "20.csv").stat().st_size / 1e6
        narrow, wide = (measure(save_case(folder, columns, 100))[0] for columns in (3000, 30_000))
    conclude([
        (f"a table of {size:.0f} MB takes {seconds:.1f} s (5)", seconds < 5),
        (f"it needs {megabytes:.0f} MB (500)", megabytes < 500),
        (f"30,000 columns take {wide / narrow:.1f}× as long as 3,000 (10)", wide / narrow <= 10),
    ])  # fmt: skip


if __name__ == "__main__":
    main()
