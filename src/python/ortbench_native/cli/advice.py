"""Drops advice that names the command being run, or a flag that it lacks."""

import re
from collections.abc import Collection

from msgspec.structs import replace

from ..records import Notice, Part

_VERBS = "add", "give", "lower", "pin", "raise", "run", "stop", "try", "use"


def fitting_advice(part: Part, command: str, options: Collection[str]) -> Part:
    def fitted(notices: tuple[Notice, ...]) -> tuple[Notice, ...]:
        return tuple(replace(n, message=_fitted(n.message, command, options)) for n in notices)

    rows = tuple(replace(row, warnings=fitted(row.warnings)) for row in part.results)
    return replace(part, results=rows, warnings=fitted(part.warnings))


def _fitted(message: str, command: str, options: Collection[str]) -> str:
    """A warning is what was seen, a semicolon, and next steps that are joined by ", or"."""

    def fits(step: str) -> bool:
        flags = re.findall(r"(?<![\w/'-])--([a-z][a-z0-9-]*)", step)
        has_flags = all(flag.replace("-", "_") in options for flag in flags)
        return has_flags and f"'ortbench {command}'" not in step

    seen, separator, advice = message.rpartition("; ")
    if not separator or fits(advice):
        return message
    kept = list(filter(fits, advice.split(", or ")))
    return f"{seen}; {', or '.join(kept)}" if kept and kept[0].startswith(_VERBS) else seen
