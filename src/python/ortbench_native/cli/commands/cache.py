"""Show what the cache holds, or clear it."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from ...core.cache import KEPT_DAYS, SECTIONS, cache_root, entries_of, remove_entry
from ...core.text import size
from ...report import terminal
from ...report.document import Line, Part, Table
from ..status import OK


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--clear",
        nargs="*",
        choices=list(SECTIONS),
        metavar="SECTION",
        help="delete these sections, or all of them",
    )


def _bytes_in(entry: Path) -> int:
    return sum(path.lstat().st_size for path in (entry, *entry.rglob("*")) if not path.is_dir())


def execute(arguments: Namespace) -> int:
    entries = {section: entries_of(section) for section in arguments.clear or SECTIONS}
    sizes = {section: sum(map(_bytes_in, found)) for section, found in entries.items()}
    total = size(sum(sizes.values()))
    if arguments.clear is not None:
        for entry in (entry for found in entries.values() for entry in found):
            remove_entry(entry)
        terminal.show([Line(f"deleted {total} from {cache_root()}")], sys.stdout)
        return OK
    rows = [
        (section, SECTIONS[section].contents, f"{len(entries[section]):,}", size(sizes[section]))
        for section in sorted(sizes, key=sizes.__getitem__, reverse=True)
        if entries[section]
    ]
    parts: list[Part] = [Line(f"{total} in {cache_root()}", "title")]
    if rows:
        parts.append(Table(("section", "holds", "entries", "size"), rows, 2))
    note = f"An entry goes after {KEPT_DAYS} days without use, when its section next grows."
    terminal.show([*parts, Line(note, "note")], sys.stdout)
    return OK
