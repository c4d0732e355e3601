"""The output formats. Each is one module with a function `render(*views) -> bytes`.

The file's name is the format's flag, and the first line of its docstring is the flag's help.
"""

from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

EXPORTS = ("bencher", "github-benchmark")  # these are in ../exports/, and share one flag


@cache
def summaries() -> dict[str, str]:
    """Maps each format's name to its help text.

    The files are read rather than imported, so that `--help` stays quick.
    """
    files = sorted(Path(__file__).parent.glob("[a-z]*.py"))
    return {file.stem: file.read_text("utf-8").partition("\n")[0].strip('".') for file in files}


def render(name: str, *views: Any) -> bytes:
    if name in EXPORTS:
        export = import_module(f"..exports.{name.replace('-', '_')}", __name__)
        return bytes(export.render(*(view.report for view in views)))
    return bytes(import_module(f".{name}", __name__).render(*views))
