"""Rejects config keys that ONNX Runtime would silently ignore.

ONNX Runtime has no list of its keys, but each key that it reads is a string in its library file.
"""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path

from ...core.case import Settings
from ...core.errors import UsageError

_KEY_STRING = re.compile(rb"\0([a-z]\w*(?:\.\w+)+)(?=\0)")
_RUNTIME_PREFIXES = ("session.", "optimization.", "mlas.", "memory.")
_WORD_BYTES = 8  # a compiler may inline a string into code, in pieces of this size
_TYPO_SIMILARITY = 0.93


def check_config_keys(libraries: Iterable[tuple[Settings, Path]]) -> None:
    """Raises a UsageError for an unknown key. With several runtimes, one of them must know it."""
    unknown: dict[str, str] = {}  # maps each key to the flag that gave it
    accepted: set[str] = set()
    known: set[str] = set()
    for settings, path in libraries:
        keys = dict.fromkeys(settings.config, "--config")
        keys |= dict.fromkeys(settings.run_config, "--run-config")
        if settings.custom_ops or settings.provider != "cpu":
            # Providers and custom operators may read any key, and may build its name from parts.
            accepted |= {key for key in keys if not key.startswith(_RUNTIME_PREFIXES)}
        if keys.keys() - accepted:
            library = path.read_bytes()
            library_keys = {match.decode() for match in _KEY_STRING.findall(library)}
            accepted |= {key for key in keys if _is_in_library(key, library, library_keys)}
            unknown, known = unknown | keys, known | library_keys
    key = next((key for key in unknown if key not in accepted), None)
    if key is not None:
        close = get_close_matches(key, known, n=1, cutoff=0.8)
        advice = f"did you mean '{close[0]}'?" if close else "check its spelling and the --runtime"
        raise UsageError(f"{unknown[key]}: this ONNX Runtime has no key '{key}'; {advice}")


def _is_in_library(key: str, library: bytes, known: set[str]) -> bool:
    text = key.encode(errors="replace")
    if b"\0" + text + b"\0" in library:
        return True
    if any(key in each for each in known) or get_close_matches(key, known, 1, _TYPO_SIMILARITY):
        return False
    pieces = [
        text[start : start + _WORD_BYTES]
        for start in range(0, len(text) - _WORD_BYTES + 1, _WORD_BYTES)
    ]
    # A tail of 1, 2 or 4 bytes is stored on its own. Any other is stored as a whole last word.
    if len(text) % _WORD_BYTES not in (1, 2, 4):
        pieces.append(text[-_WORD_BYTES:])
    return all(piece in library for piece in pieces)
