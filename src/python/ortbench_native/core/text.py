"""Formats numbers, shapes and user-supplied names for display."""

import re
from collections.abc import Iterable, Sequence

# A terminal would interpret control characters. Surrogates come from undecodable file names.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda match: ascii(match.group())[1:-1], text)


def one_line(text: str) -> str:
    return printable(re.sub(r"\s*[\r\n]\s*", " ", text.strip()))


def listing(names: Iterable[object], most: int = 8) -> str:
    items = [str(name) for name in names]
    rest = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(items[:most]) + rest


def plural(count: int, noun: str, many: str = "") -> str:
    return f"{count:,} {noun if count == 1 else many or noun + 's'}"


def shape_text(shape: Sequence[int | str]) -> str:
    return "x".join(map(str, shape)) or "scalar"


def axes_text(shape: Sequence[int | str]) -> str:
    """Formats a shape as `[batch, 3]`, since an `x` separator is unreadable next to axis names."""
    return f"[{', '.join(str(axis) or '?' for axis in shape)}]"


def figure(value: float) -> str:
    """Formats a number with three significant digits, or as an integer if it is 100 or more."""
    for decimals, below in ((2, 9.995), (1, 99.95)):
        if 0.9995 <= abs(value) < below:
            return f"{value:.{decimals}f}"
    return f"{value:.3g}" if abs(value) < 1 else f"{value:,.0f}"


def _scaled(value: float, units: Sequence[str]) -> str:
    for unit in units[:-1]:
        if abs(value) < 999.5:
            return f"{value:.0f} {unit}" if unit == units[0] else f"{figure(value)} {unit}"
        value /= 1000
    return f"{figure(value)} {units[-1]}"


def duration(nanoseconds: float) -> str:
    return _scaled(nanoseconds, ("ns", "µs", "ms", "s"))


def size(byte_count: float) -> str:
    return _scaled(byte_count, ("B", "kB", "MB", "GB", "TB"))


def factor_digits(factor: float) -> int:
    """Returns the decimals that show two digits of a factor's distance from 1."""
    return next((n for n in (2, 3) if factor - 1 >= 10 ** (1 - n)), 4)


def difference(ratio: float, words: tuple[str, str] = ("faster", "slower")) -> str:
    """Formats a ratio of times in the form that all reports use, such as "1.50× faster"."""
    factor = max(ratio, 1 / ratio)
    digits = factor_digits(factor)
    word = words[1] if ratio > 1 else words[0]
    return f"{factor:,.{digits}f}× {word}"


def natural_key(text: str) -> list[tuple[str, int]]:
    """Sorts `input_2` before `input_10`."""
    return [
        (word.casefold(), int(number or -1)) for word, number in re.findall(r"(\D*)(\d*)", text)
    ]
