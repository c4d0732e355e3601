"""Reads users' text files, which are UTF-8 unless their first bytes show UTF-16 or UTF-32."""

import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from .errors import UsageError
from .files import check_input


def decoded(content: bytes) -> str:
    return content.decode(json.detect_encoding(content))


@contextmanager
def opened_text(path: Path) -> Iterator[TextIO]:
    """Opens a user's text file. Every kind of line ending is read as a line feed."""
    check_input(path, UsageError)
    try:
        with path.open("rb") as file:
            yield io.TextIOWrapper(file, json.detect_encoding(file.peek(4)[:4]))
    except UnicodeError as error:
        raise not_unicode(path) from error
    except OSError as error:
        raise UsageError(f"cannot read {path} ({error.strerror}); check the path") from error


def not_unicode(path: Path) -> UsageError:
    return UsageError(
        f"{path} is not UTF-8 or UTF-16 text, and other encodings cannot be told apart; save it "
        "as UTF-8"
    )


def read_text(path: Path) -> str:
    with opened_text(path) as file:
        return file.read()
