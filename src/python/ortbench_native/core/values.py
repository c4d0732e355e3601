"""Turns the text of a flag into its value."""

import math
import re
from argparse import ArgumentTypeError
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

Item = TypeVar("Item")
_SECONDS = {"": 1, "s": 1, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "m": 60, "min": 60, "h": 3600}


def whole(text: str, least: int = 0) -> int:
    is_number = re.fullmatch(r"\s*\+?[0-9][0-9_]{0,24}(?<!_)\s*", text)
    if not is_number or (number := int(text.replace("_", ""))) < least:
        raise ArgumentTypeError(f"needs a whole number of at least {least}, not '{text}'")
    return number


def count(text: str) -> int:
    return whole(text, 1)


def threads(text: str) -> int:
    if text.strip() == "default":
        return 0
    try:
        return count(text)
    except ArgumentTypeError as error:
        raise ArgumentTypeError(f"{error}; 'default' leaves it to ONNX Runtime") from error


def non_negative(text: str) -> float:
    with suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text)
    raise ArgumentTypeError(f"needs a number that is not negative, not '{text}'")


def positive(text: str) -> float:
    with suppress(ArgumentTypeError):
        if value := non_negative(text):
            return value
    raise ArgumentTypeError(f"needs a number above 0, not '{text}'")


def rate(text: str) -> float | str:
    return "max" if text.strip().lower() == "max" else positive(text)


def seconds(text: str) -> float:
    number = text.strip().rstrip("abcdefghijklmnopqrstuvwxyzµ")
    unit = text.strip()[len(number) :]
    if unit not in _SECONDS or not number:
        raise ArgumentTypeError(f"needs a time such as 3, 0.5s, 20ms or 2m, not '{text}'")
    return positive(number) * _SECONDS[unit]


def pause(text: str) -> float:
    return 0 if text.strip() == "0" else seconds(text)


def bound(text: str) -> tuple[Any, int]:
    """Parses a bound such as `p99=20ms` into the percentile's name and a time in nanoseconds."""
    match = re.fullmatch(r"(p50|p90|p95|p99|p99\.9)=([\d.]+(?:s|ms|us|µs))", text.strip())
    if not match:
        raise ArgumentTypeError(f"needs a percentile and a time, such as p99=20ms, not '{text}'")
    return match[1].replace(".", ""), max(1, round(seconds(match[2]) * 1e9))


def byte_count(text: str) -> int:
    if not (match := re.fullmatch(r"\s*([\d.]+)\s*([kmg]?)b?\s*", text, re.I)):
        raise ArgumentTypeError(f"needs a size such as 200MB or 2GB, not '{text}'")
    return math.ceil(positive(match[1]) * {"": 1, "k": 1e3, "m": 1e6, "g": 1e9}[match[2].lower()])


def share(text: str) -> float:
    """Parses a percentage as a fraction.

    The % sign is required, because a bare 0.5 could mean either 50% or 0.5%.
    """
    if not text.strip().endswith("%"):
        raise ArgumentTypeError(f"needs a percentage with its sign, such as 2%, not '{text}'")
    return non_negative(text.strip()[:-1]) / 100


def loss_limit(text: str) -> float:
    """Parses a percentage, or a bare number below 1.

    Bare numbers are for losses in nats, and for 0. One of 1 or more is refused, because it is
    probably a percentage whose sign was forgotten.
    """
    with suppress(ArgumentTypeError):
        if text.strip().endswith("%"):
            return share(text)
        if non_negative(text) < 1:
            return non_negative(text)
    raise ArgumentTypeError(f"needs a percentage such as 1%, or a number below 1, not '{text}'")


def one_of(*choices: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if text.strip().lower() not in choices:
            raise ArgumentTypeError(f"needs one of {', '.join(choices)}, not '{text}'")
        return text.strip().lower()

    return parse


def switch(text: str) -> bool:
    return one_of("on", "off")(text) == "on"


def arena(text: str) -> bool | str:
    word = one_of("on", "off", "shrink")(text)
    return word if word == "shrink" else word == "on"


def shape(text: str) -> tuple[int, ...]:
    if text.strip() == "scalar":
        return ()
    if not re.fullmatch(r"\s*[0-9]{1,24}(\s*[xX×]\s*[0-9]{1,24})*\s*", text):
        raise ArgumentTypeError(f"needs a shape such as 1x3x224x224, not '{text}'")
    return tuple(map(int, re.split("[xX×]", text)))


def cores(text: str) -> list[int] | list[str]:
    if text.strip().lower() in ("big", "little"):
        return [text.strip().lower()]
    found: list[int] = []
    for part in text.split(","):
        match = re.fullmatch(r"\s*([0-9]{1,4})(?:-([0-9]{1,4}))?\s*", part)
        if not match or int(match[2] or match[1]) < int(match[1]):
            raise ArgumentTypeError(
                f"needs cores such as 0,2 or 0-3, or big or little, not '{text}'"
            )
        found += range(int(match[1]), int(match[2] or match[1]) + 1)
    return found


def list_of(parse: Callable[[str], Item]) -> Callable[[str], list[Item]]:
    return lambda text: [parse(part.strip()) for part in text.split(",")]


def named(parse: Callable[[str], Item], last: bool = False) -> Callable[[str], tuple[str, Item]]:
    """Returns a parser of NAME=VALUE, which splits the text at the first `=`.

    With `last`, it splits at the last `=`. Use that where only the name can contain one.
    """

    def parse_pair(text: str) -> tuple[str, Item]:
        name, sign, value = text.rpartition("=") if last else text.partition("=")
        if not sign or not name.strip():
            raise ArgumentTypeError(f"needs NAME=VALUE, not '{text}'")
        return name.strip(), parse(value)

    return parse_pair
