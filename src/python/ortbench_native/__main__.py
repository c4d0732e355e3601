"""The `ortbench` program, with the registry of its commands."""

import sys
from collections.abc import Sequence
from functools import partial

from .cli.main import run_program
from .cli.parser import Command
from .studies import STUDIES


def _study_command(name: str) -> object:
    from .cli.study_command import StudyCommand  # `ortbench --help` does not need it

    return StudyCommand(name)


def _conv_command() -> object:
    from .compat.google_benchmark.command import ConvCommand

    return ConvCommand()


_SETUP_HEADING, _SUITES_HEADING = "results and set-up", "suites and stand-ins"
COMMANDS = {
    **{
        name: Command(heading, f"studies.{name}", partial(_study_command, name))
        for name, heading in STUDIES.items()
    },
    "record": Command("timing", "cli.commands.record"),
    "inspect": Command("timing", "cli.commands.inspect"),
    "conv": Command(_SUITES_HEADING, "studies.conv", _conv_command),
    "cpp-benchmark": Command(_SUITES_HEADING, "compat.cpp_benchmark.command"),
    "device": Command(_SUITES_HEADING, "compat.paddle_lite.command"),
    "perf-test": Command(_SUITES_HEADING, "compat.perf_test"),
    "transformers": Command(_SUITES_HEADING, "compat.transformers.command"),
    "report": Command(_SETUP_HEADING, "cli.commands.report"),
    "providers": Command(_SETUP_HEADING, "cli.commands.providers"),
    "cache": Command(_SETUP_HEADING, "cli.commands.cache"),
    "build-runner": Command(_SETUP_HEADING, "cli.commands.build_runner"),
    "completion": Command(_SETUP_HEADING, "cli.commands.completion"),
}


def main(argv: Sequence[str] | None = None) -> int:
    return run_program(COMMANDS, argv)


if __name__ == "__main__":
    sys.exit(main())
