"""The flags that commands share, made from the schema of options."""

from __future__ import annotations

import os
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from .. import engines
from ..core import schema
from ..core import values as v
from ..core.errors import UsageError
from ..core.schema import OPTIONS, Option

if TYPE_CHECKING:
    from ..options import Options

MODEL_HELP = (
    "an .onnx or .ort file, a recording, a Paddle folder, hf:OWNER/REPO[/FILE][@REVISION], "
    "git:REVISION:PATH, or example:cnn, example:encoder, example:decoder or example:tiny"
)
Section = tuple[str, Iterable[Option]]

INPUTS = "inputs (a comma list of sizes sweeps)", schema.INPUTS
SESSION = "session (a comma list sweeps)", [each for each in schema.SESSION if each.sweeps]
FIXED = "session (the same for every case)", [each for each in schema.SESSION if not each.sweeps]
MEASURING = "measuring", schema.MEASURING
TARGET = "measuring elsewhere", schema.TARGET
EVERY_SECTION = (INPUTS, SESSION, FIXED, MEASURING, TARGET)


def only(title: str, *names: str) -> Section:
    return title, [option for option in OPTIONS.values() if option.name in names]


def add_options(parser: ArgumentParser, *sections: Section, without: Collection[str] = ()) -> None:
    for title, options in sections:
        group = parser.add_argument_group(title)
        for option in options:
            if option.name not in without:
                group.add_argument(option.flag, **_argument(option))


def _argument(option: Option) -> dict[str, Any]:
    if option.kind is schema.SWITCH:
        return {"action": "store_true", "help": option.help}
    metavar, parse, action, help = option.kind.metavar, option.kind.parse, "store", option.help
    if option.sweeps:
        parse, action = v.list_of(parse), "extend"
    if option.key:
        # Only a text value can hold an equals sign of its own.
        parse = v.named(parse, last=option.kind.type is not str)
        metavar = f"{option.key}={metavar}"
    if option.key or option.repeats:
        action = "append"
    if option.name == "engine":
        help += f": {', '.join(engines.OFFERED)}"
    return {"metavar": metavar, "type": parse, "action": action, "help": help}


def add_resume(parser: ArgumentParser, with_dry_run: bool = False) -> None:
    add = parser.add_argument_group("long commands").add_argument
    if with_dry_run:
        add("--dry-run", action="store_true", help="list the cases and stop")
    add("--resume", action="store_true", help="measure only what an earlier command left undone")


def add_formats(parser: ArgumentParser, with_label: bool = True) -> None:
    from ..report.formats import summaries

    group = parser.add_argument_group("output (each takes a file, or - for standard output)")
    for name, summary in summaries().items():
        help = summary[:1].lower() + summary[1:].replace("%", "%%")
        group.add_argument(f"--{name.replace('_', '-')}", metavar="FILE", help=help)
    group.add_argument(
        "--export",
        type=v.named(str),
        action="append",
        metavar="FORMAT=FILE",
        help="figures for a service that tracks them: bencher or github-benchmark",
    )
    if with_label:
        group.add_argument(schema.LABEL.flag, **_argument(schema.LABEL))


def options_from(arguments: Namespace, **defaults: Any) -> Options:
    from ..options import parse_options

    return parse_options(defaults | given_options(arguments))


def given_options(arguments: Namespace) -> dict[str, Any]:
    given = {}
    for name, option in OPTIONS.items():
        if (value := getattr(arguments, name, None)) is not None:
            value = list(_with_whole_names(value)) if name == "input" else value
            given[name] = _by_key(option, value) if option.key else value
    return given


def _with_whole_names(pairs: list[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    """An input's name may hold an equals sign, and the flag was split at the first.

    The planner mends that, once it knows the names. These two cases cannot wait for it.
    """
    counts = Counter(name for name, _ in pairs)
    for name, text in pairs:
        rest_of_name, sign, last = text.rpartition("=")
        names_file = os.path.isfile(last) and not os.path.isfile(text)  # noqa: PTH113
        if sign and (counts[name] > 1 or names_file):
            yield f"{name}={rest_of_name}", last
        else:
            yield name, text


def _by_key(option: Option, pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found and not option.sweeps:
            raise UsageError(f"{option.flag} gives '{key}' twice; keep one")
        found[key] = found[key] + value if key in found else value
    return found
