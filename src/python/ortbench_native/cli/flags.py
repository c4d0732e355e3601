"""The flags that commands share, made from the schema of options."""

from __future__ import annotations

import os
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from .. import engines
from ..core import schema
from ..core import values as v
from ..core.errors import UsageError
from ..core.schema import OPTIONS, Option, Section
from ..targets import TARGETS

if TYPE_CHECKING:
    from ..studies.options import Options


def add_options(parser: ArgumentParser, *sections: Section) -> None:
    for title, options in sections:
        group = parser.add_argument_group(title)
        for option in options:
            group.add_argument(
                *filter(None, (option.short, option.flag)), **_argument_keywords(option)
            )


def _argument_keywords(option: Option) -> dict[str, Any]:
    help = option.help.replace("%", "%%")
    if option.kind is schema.SWITCH:
        return {"action": "store_true", "help": help}
    metavar, parse, action = option.kind.metavar, option.kind.parse, "store"
    if option.sweeps:
        parse, action = v.list_of(parse), "extend"
    if option.key:
        # Only a text value can hold an equals sign of its own.
        parse = v.named(parse, last=option.kind.type is not str)
        metavar = f"{option.key}={metavar}"
    if option.key or option.repeats or option.kind is schema.CHANGES:
        action = "append"
    if option.name == "engine":
        help += f": {', '.join(engines.file_engine_names())} (default: by the model's suffix)"
    if option.name == "on":
        help += f": {', '.join(TARGETS)}"
    return {"metavar": metavar, "type": parse, "action": action, "help": help}


def add_resume(parser: ArgumentParser, with_dry_run: bool = False) -> None:
    add = parser.add_argument_group("long commands").add_argument
    if with_dry_run:
        add("--dry-run", action="store_true", help="list the cases and stop")
    add("--resume", action="store_true", help="measure only what an earlier command left undone")


def add_details(parser: ArgumentParser) -> None:
    parser.add_argument("--details", action="store_true", help="show every table and figure")


def add_formats(parser: ArgumentParser, with_label: bool = True) -> None:
    from ..report.formats import summaries

    add_details(parser)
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
        group.add_argument(schema.LABEL.flag, **_argument_keywords(schema.LABEL))


def options_from(arguments: Namespace, **defaults: Any) -> Options:
    from ..studies.options import parse_options

    return parse_options(defaults | given_options(arguments))


def given_options(arguments: Namespace, options: Mapping[str, Option] = OPTIONS) -> dict[str, Any]:
    given = {}
    for name, option in options.items():
        if (value := getattr(arguments, name, None)) is not None:
            value = list(_with_rejoined_names(value)) if name == "input" else value
            given[name] = _by_key(option, value) if option.key else value
    return given


def _with_rejoined_names(pairs: list[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    """Repairs INPUT=VALUE pairs whose name contains `=`, since the flag was split at the first.

    The planner does this in general, once it knows the inputs' names. Two cases must be repaired
    before then: a name that now seems to be given twice, and a value that names a file.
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
