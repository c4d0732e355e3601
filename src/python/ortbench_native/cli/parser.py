"""Builds the parsers of the program and its commands, importing only the requested command."""

import argparse
from collections.abc import Callable, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from .. import _core
from ..core.errors import UsageError


class Command(NamedTuple):
    """An entry in the program's table of commands."""

    heading: str  # under which `ortbench --help` lists it
    module: str  # the first line of its docstring is the command's summary
    # Returns an object with either `add_arguments(parser)` and `execute(arguments)`, or
    # `main(words)`. By default, the module itself is that object.
    handler: Callable[[], Any] | None = None

    def summary(self) -> str:
        """Returns the summary from the module's source. Importing it would slow `--help` down."""
        path = Path(__file__).parents[1].joinpath(*self.module.split("."))
        file = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
        return file.read_text("utf-8").partition("\n")[0].strip('"')

    def load(self) -> Any:
        return self.handler() if self.handler else import_module(f"..{self.module}", __package__)


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # An abbreviation that works today would break when a later flag shares its start.
        super().__init__(allow_abbrev=False, **options)

    def format_help(self) -> str:
        from rich_argparse import RichHelpFormatter  # slow to import, so only now

        class Formatter(RichHelpFormatter):
            help_markup = text_markup = False

        self.formatter_class = Formatter
        return super().format_help()

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message.removeprefix('argument ')} (see '{self.prog} --help')")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        print(f"ortbench {_core.version}")
        parser.exit()


def _top_parser(**options: Any) -> Parser:
    parser = Parser(
        prog="ortbench",
        description="Benchmark ONNX models on ONNX Runtime. Try: ortbench run example:cnn",
        **options,
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    return parser


def overview(commands: Mapping[str, Command]) -> Parser:
    """Returns a parser that only prints help, since argparse cannot list subcommands in groups."""
    parser = _top_parser(usage="%(prog)s COMMAND [ARGUMENT ...]")
    for heading in dict.fromkeys(command.heading for command in commands.values()):
        group = parser.add_argument_group(heading)
        for name, command in commands.items():
            if command.heading == heading:
                group.add_argument(name, help=command.summary())
    return parser


def build_parser(
    commands: Mapping[str, Command], with_flags: bool = True
) -> tuple[Parser, dict[str, Parser]]:
    """Returns the program's parser, and that of each command which argparse parses."""
    parser = _top_parser()
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    command_parsers = {}
    for name, command in commands.items():
        summary = command.summary()
        command_parser = subparsers.add_parser(name, help=summary, description=summary)
        if with_flags and hasattr(handler := command.load(), "add_arguments"):
            handler.add_arguments(command_parser)
            command_parsers[name] = command_parser
    return parser, command_parsers
