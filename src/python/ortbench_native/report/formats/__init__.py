"""One file for each output format, which has `render(*reports) -> bytes`.

The file's name is the format's flag, and the first line of its docstring is the flag's help.
"""

from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

EXPORTS = ("bencher", "github-benchmark")  # these are in ../exports/, and share one flag


@cache
def summaries() -> dict[str, str]:
    """The files are read and not imported, so that `--help` stays quick."""
    files = sorted(Path(__file__).parent.glob("[a-z]*.py"))
    return {file.stem: file.read_text("utf-8").partition("\n")[0].strip('".') for file in files}


def render(name: str, *reports: Any) -> bytes:
    module = f"..exports.{name.replace('-', '_')}" if name in EXPORTS else f".{name}"
    return bytes(import_module(module, __name__).render(*reports))
