"""Refuses a config key that ONNX Runtime would pass over without a word.

It has no list of its keys, but a key that it reads is in its library as a text.
"""

import re
from difflib import get_close_matches

from ..core.errors import UsageError
from ..core.provider_names import short_name
from ..core.schema import OPTIONS
from ..options import Options
from ..targets.target import Target

_KEY_TEXT = re.compile(rb"\0([a-z]\w*(?:\.\w+)+)(?=\0)")
_RUNTIMES_OWN = ("session.", "optimization.", "mlas.", "memory.")
_WORD = 8  # a compiler may put a text into its code, in pieces of this many bytes
_TYPO_FROM = 0.93


def check_config_keys(given: Options, options: Options, target: Target) -> None:
    """Checks the keys in `given`. Where runtimes are compared, one that knows a key is enough."""
    keys = {key: name for name in ("config", "run_config") for key in given.get(name, ())}
    if "custom_ops" in options or set(map(short_name, options.get("provider", ()))) - {"cpu"}:
        # Their libraries may read any key, and may put it together from parts.
        keys = {key: name for key, name in keys.items() if key.startswith(_RUNTIMES_OWN)}
    choices = options.get("runtime", ("installed",))
    # A range of releases is not fetched for this, so the installed one stands for it.
    choices = dict.fromkeys("installed" if _is_range(each) else each for each in choices)
    known: set[str] = set()
    for choice in choices:
        if not keys:
            return
        library = target.runtime(choice).library.read_bytes()
        own = {match.decode() for match in _KEY_TEXT.findall(library)}
        keys = {key: name for key, name in keys.items() if not _is_read(key, library, own)}
        known |= own
    for key, name in keys.items():
        close = get_close_matches(key, known, n=1, cutoff=0.8)
        advice = f"did you mean '{close[0]}'?" if close else "check its spelling and the --runtime"
        raise UsageError(f"{OPTIONS[name].flag}: this ONNX Runtime has no key '{key}'; {advice}")


def _is_range(choice: str) -> bool:
    return bool(re.fullmatch(r"[\w.:]*\.\.[\w.:]*", choice))


def _is_read(key: str, library: bytes, known: set[str]) -> bool:
    text = key.encode(errors="replace")
    if b"\0" + text + b"\0" in library:
        return True
    if any(key in each for each in known) or get_close_matches(key, known, 1, _TYPO_FROM):
        return False
    pieces = [text[start : start + _WORD] for start in range(0, len(text) - _WORD + 1, _WORD)]
    if len(text) % _WORD not in (1, 2, 4):  # so few last bytes are stored on their own
        pieces.append(text[-_WORD:])
    return all(piece in library for piece in pieces)
