"""List the execution providers and the engines that --provider and --engine can name."""

import sys
from argparse import ArgumentParser, Namespace

from ... import engines
from ...engines.loader import loader_class
from ...report import terminal
from ...report.document import Line, Table
from ...targets.local import LocalTarget
from ..status import OK


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "libraries", nargs="*", metavar="LIBRARY", help="plugin libraries to list as well"
    )
    parser.add_argument(
        "--runtime",
        default="installed",
        metavar="VERSION|PATH",
        help="ONNX Runtime to ask (default: installed)",
    )


def execute(arguments: Namespace) -> int:
    loader = loader_class(engines.default())(LocalTarget())
    found = loader.list_providers(arguments.runtime, arguments.libraries)
    table = Table(("--provider", "name", "from", "device"), found.rows)
    terminal.show([Line(found.title, "title"), table, _engine_table()], sys.stdout)
    terminal.show((Line(f"warning: {text}", "warning") for text in found.problems), sys.stderr)
    return OK


def _engine_table() -> Table:
    rows = []
    for engine in map(engines.find, engines.file_engine_names()):
        state = loader_class(engine)(LocalTarget()).availability()
        rows.append((engine.name, engine.library, " ".join(engine.suffixes), engine.loop, state))
    return Table(("--engine", "library", "reads", "loop", "release"), rows, 5)
