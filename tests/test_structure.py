"""Outside its own folder, only a registry or the result file's records may name a plugin."""

import ast
import re

import pytest

from ortbench_native import engines
from support import ROOT, SOURCE

REGISTRIES = ("__main__.py", "engines/__init__.py", "studies/__init__.py", "targets/__init__.py")
RECORDS = ("core/case.py", "results/records.py", "results/conv_shape.py")


def engine_names(folder):
    """Some of these are ordinary words too, so they count only next to the word `engine`."""
    names = "|".join(name for name, own in engines.FOLDERS.items() if own == folder)
    return rf"engine\w*\W{{1,6}}({names})[\"']"


# Each plugin's package, the stand-in for its old tool, and how code would name it.
PLUGINS = {
    "engines/onnxruntime": ("compat/perf_test", engine_names("onnxruntime")),
    "engines/pytorch": (None, engine_names("pytorch") + r"|torchscript|torch2|\.pt2\b"),
    "engines/openvino": (None, engine_names("openvino") + r"|INFERENCE_[A-Z]+|\.xml\b"),
    "engines/litert": (None, r"(?i)litert|\.tflite\b"),
    "engines/wasm": (None, r"(?i)\bwasm\b|onnxruntime-web"),
    "targets/device": ("compat/paddle_lite", r"(?i)\b(adb|ssh)\b"),
    "targets/dask": (None, r"(?i)\bdask\b|\bimport distributed"),
    "studies/conv": (
        "compat/google_benchmark",
        r"\.conv\b|[\"']conv[\"':]|Conv(Row|Shape|Figures)",
    ),
    "studies/transformers": (
        "compat/transformers",
        r"\.(transformer|variants)\b|\b(Transformer|Variant)\b|kind == [\"']transformers",
    ),
}


def imported_by(path):
    package = path.relative_to(SOURCE).parts[:-1]
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.level:
            base = package[: len(package) - node.level + 1]
            module = [*base, *filter(None, (node.module or "").split("."))]
            yield from ("/".join([*module, each.name, ""]) for each in node.names)


def files_naming(plugin):
    _, pattern = PLUGINS[plugin]
    for path in SOURCE.rglob("*.py"):
        imports_it = any(each.startswith(f"{plugin}/") for each in imported_by(path))
        # Another target may build on the link that the devices share.
        imports_it &= plugin != "targets/device" or SOURCE / "targets" not in path.parents
        if imports_it or re.search(pattern, path.read_text("utf-8")):
            yield path.relative_to(SOURCE).as_posix()


@pytest.mark.parametrize("plugin", PLUGINS)
def test_no_other_file_names_a_plugin(plugin):
    own = tuple(filter(None, (plugin, PLUGINS[plugin][0])))
    naming = list(files_naming(plugin))
    assert any(name.startswith(own) for name in naming), "the check would find nothing"
    assert [name for name in naming if not name.startswith((*own, *REGISTRIES, *RECORDS))] == []


def test_every_engine_is_checked():
    assert {f"engines/{folder}" for folder in engines.FOLDERS.values()} <= PLUGINS.keys()


def test_in_cpp_only_the_registry_includes_an_engines_files():
    root = ROOT / "src/cpp"
    for folder in filter(lambda path: path.is_dir(), (root / "engines").iterdir()):
        others = (path for path in root.rglob("*.[ch]pp") if folder not in path.parents)
        naming = [path.name for path in others if f"engines/{folder.name}/" in path.read_text()]
        assert naming == ["registry.cpp"]
