"""One file for each output format, which has `render(*reports) -> bytes`.

The file's name is the format's flag, and the first line of its docstring is the flag's help.
"""

from functools import cache
from pathlib import Path


@cache
def summaries() -> dict[str, str]:
    """The files are read and not imported, so that `--help` stays quick."""
    files = sorted(Path(__file__).parent.glob("[a-z]*.py"))
    return {file.stem: file.read_text("utf-8").partition("\n")[0].strip('".') for file in files}
