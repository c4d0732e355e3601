"""Reads what programs can depend on from the installed package.

Run as a script under a release, it prints that release's file for tests/releases.
"""

import contextlib
import hashlib
import inspect
import io
import json
import re
import tempfile
from pathlib import Path

import ml_dtypes
import msgspec.inspect
import numpy as np

import ortbench_native
from ortbench_native.cli.compat.perf_test.flags import FLAGS
from ortbench_native.cli.main import build_parser, main
from tiny_models import DENSE, PAIR, build, floats

SAMPLES = Path(__file__).parent / "samples"
DTYPES = "float16 float32 float64 int8 int16 int32 int64 uint8 uint16 uint32 uint64 bool"
MODELS = {
    "dense": (DENSE, {"w": floats(4, 3)}),
    "pair": (PAIR, {"w": floats(4, 3)}),
    "fixed": ("g (float[3, 2] x) => (float[3, 2] y) { y = Mul(x, w) }", {"w": floats(3, 2)}),
    "logarithm": ("g (float[8] x) => (float[8] y) { y = Log(x) }", {}),
    "lookup": ("g (int64[n] i) => (float[n] y) { y = Gather(w, i) }", {"w": floats(50)}),
}


def printed(*words):
    """Returns a command's exit status, standard output and standard error."""
    streams = [io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2)]
    with contextlib.redirect_stdout(streams[0]), contextlib.redirect_stderr(streams[1]):
        status = main(list(map(str, words)))
    return status, *(stream.buffer.getvalue().decode() for stream in streams)


def save_model(folder, name):
    graph, weights = MODELS[name]
    path = Path(folder, name, "model.onnx")
    path.parent.mkdir()
    path.write_bytes(build(graph, **weights).SerializeToString())
    return path


def flags():
    """Each command's flags and positional arguments, with how many values they take."""
    found = {"perf-test": {name: bool(flag.value) for name, flag in FLAGS.items()}}
    for command, parser in build_parser()[1].items():
        positionals = [action.nargs for action in parser._actions if not action.option_strings]
        found[command] = {"": positionals} | {
            flag: action.nargs for flag, action in parser._option_string_actions.items()
        }
    return found


def fields():
    """The path of every field that can be reached from a Report."""

    def walk(info, path):
        for field in getattr(info, "fields", ()):
            yield f"{path}.{field.name}"
            yield from walk(field.type, f"{path}.{field.name}")
        for name in ("type", "item_type", "value_type"):
            if hasattr(info, name):
                yield from walk(getattr(info, name), path)
        for member in getattr(info, "types", ()):
            yield from walk(member, path)

    return dict.fromkeys(walk(msgspec.inspect.type_info(ortbench_native.Report), "report"), True)


def python_api():
    """Each public name, and the parameters of each function."""
    found = {name: {} for name in ortbench_native.__all__}
    for name, parameters in found.items():
        if inspect.isfunction(function := getattr(ortbench_native, name)):
            for each in inspect.signature(function).parameters.values():
                parameters[each.name] = [each.kind.name, repr(each.default)]
    return found


def csv_columns():
    tables = {kind: SAMPLES / f"format-1-{kind}.json" for kind in ("run", "profile")}
    headers = {kind: printed("report", path, "--csv", "-")[1] for kind, path in tables.items()}
    return {kind: text.splitlines()[0].split(",") for kind, text in headers.items()}


def drop_in_output():
    """The older tools' lines, with each measured number replaced by N."""
    commands = [
        "perf-test -I -r 20 MODEL",
        "perf-test -I -r 4 -x 1 -f batch:2 -D MODEL",
        "perf-test -I -r 4 --data_shape x:[1,4][2,4] MODEL",
        "perf-test -n MODEL",
        "perf-test -r 1 MODEL",
        "cpp-benchmark MODEL --iterations 5",
    ]
    found = {}
    with tempfile.TemporaryDirectory() as folder:
        model = str(save_model(folder, "dense"))
        for command in commands:
            status, out, err = printed(*(w.replace("MODEL", model) for w in command.split()))
            lines = (out + err).replace(model, "MODEL").splitlines()
            # Warnings depend on what else the machine is doing.
            kept = [line for line in lines if not line.startswith("warning: ")]
            found[command] = [status, *(re.sub(r"(?<!\w)\d[\d.e+-]*", "N", each) for each in kept)]
    return found


def seeded_bytes():
    """Hashes of what `fill` writes, and of the inputs that are planned for some models."""
    found = {}
    for dtype in [*map(np.dtype, DTYPES.split()), np.dtype(ml_dtypes.bfloat16)]:
        for seed in (0, 2**40 + 1):
            ortbench_native.fill(array := np.zeros(5003, dtype), seed)
            found[f"fill {dtype} {seed}"] = hashlib.sha256(array.tobytes()).hexdigest()[:16]
    with tempfile.TemporaryDirectory() as folder:
        models = {name: save_model(folder, name) for name in MODELS}
        models |= {name: f"example:{name}" for name in ("cnn", "encoder", "tiny")}
        for name, model in models.items():
            saved = Path(folder, f"inputs of {name}")
            printed("inspect", model, "--seed", 7, "--save-inputs", saved)
            content = b"".join(path.read_bytes() for path in sorted(saved.rglob("*.pb")))
            found[f"inputs of {name}"] = hashlib.sha256(content).hexdigest()[:16]
    return found


PARTS = (flags, fields, python_api, csv_columns, drop_in_output, seeded_bytes)

if __name__ == "__main__":
    print(json.dumps({part.__name__: part() for part in PARTS}, indent=1))
