"""Parses --loss, which names a built-in loss or the user's own function."""

import runpy
import sys
from contextlib import redirect_stdout

from ...core.errors import UsageError
from ...core.files import sha256_of, user_path
from ...core.text import listing, printable
from ...quality.subject import NAMED_LOSSES, Measure, Scorer


def measure_named(choice: object) -> Measure:
    """Returns the measure for a loss name, a FILE.py:FUNCTION, or a callable from the API."""
    if choice is None:
        return None
    if callable(choice):
        return Scorer(getattr(choice, "__name__", "the score"), choice)
    if (text := str(choice).strip()).lower() in NAMED_LOSSES:
        return text.lower()
    file, _, name = text.rpartition(":")
    if not file.lower().endswith(".py"):
        raise UsageError(
            f"--loss: needs one of {listing(NAMED_LOSSES)} or FILE.py:FUNCTION, not '{text}'"
        )
    if not (path := user_path(file)).is_file():
        raise UsageError(f"--loss: {path} does not exist; check the path")
    try:
        with redirect_stdout(sys.stderr):  # a result file may be going to standard output
            names = runpy.run_path(str(path))
    except (Exception, SystemExit) as error:
        raise UsageError(f"--loss: {path} cannot be run ({error!r}); correct it") from error
    if not callable(function := names.get(name)):
        raise UsageError(f"--loss: {path} has no function '{name}'; check its name")
    return Scorer(printable(f"{path.name}:{name}"), function, sha256_of([path]))
