"""The `ortbench` program: parses a command, runs it, and turns errors into one line."""

from __future__ import annotations

import argparse
import io
import logging
import os
import signal
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from ..core.errors import BenchmarkError, UsageError
from .commands import (
    build_runner,
    compare,
    conv,
    cpp_benchmark,
    device,
    inspect,
    overhead,
    profile,
    providers,
    report,
    run,
    transformers,
    tune,
)
from .compat import perf_test
from .status import BAD_USAGE, FAILED, INTERRUPTED

_COMMANDS = {
    "run": run,
    "inspect": inspect,
    "compare": compare,
    "tune": tune,
    "profile": profile,
    "overhead": overhead,
    "report": report,
    "providers": providers,
    "conv": conv,
    "transformers": transformers,
    "device": device,
    "build-runner": build_runner,
    "cpp-benchmark": cpp_benchmark,
}


def _formatter(prog: str, **options: Any) -> argparse.HelpFormatter:
    from rich_argparse import RichHelpFormatter

    class Formatter(RichHelpFormatter):
        help_markup = text_markup = False

    return Formatter(prog, **options)


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # An abbreviation that works today would break when a later flag shares its start.
        super().__init__(allow_abbrev=False, formatter_class=_formatter, **options)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message.removeprefix('argument ')} (see '{self.prog} --help')")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(f"ortbench {version('ortbench_native')}")
        parser.exit()


class _Notes(logging.Handler):
    """Says what takes long, such as a download. A progress bar may have replaced sys.stderr."""

    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr)


def build_parser() -> tuple[Parser, dict[str, Parser]]:
    parser = Parser(
        prog="ortbench",
        description="Benchmark ONNX models on ONNX Runtime. Try: ortbench run example:cnn",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    commands = {}
    for name, module in _COMMANDS.items():
        commands[name] = subparsers.add_parser(
            name, help=module.__doc__, description=module.__doc__
        )
        module.add_arguments(commands[name])
    subparsers.add_parser("perf-test", help=perf_test.__doc__)
    return parser, commands


def _dispatch(words: Sequence[str]) -> int:
    parser, commands = build_parser()
    if not words:
        parser.print_help(sys.stderr)
        return BAD_USAGE
    name, *rest = words
    if name == "perf-test":
        return perf_test.main(rest)  # its spellings and exit statuses are not argparse's
    if name not in commands:
        parser.parse_args(words)  # help, the version, or an error
    # A command may hand some flags on to another library, unread.
    prefix = getattr(_COMMANDS[name], "FOREIGN_PREFIX", ())
    arguments = commands[name].parse_intermixed_args([w for w in rest if not w.startswith(prefix)])
    arguments.foreign_flags = [word for word in rest if word.startswith(prefix)]
    return int(_COMMANDS[name].execute(arguments))


def main(argv: Sequence[str] | None = None) -> int:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    # NumPy's idle pool would spin beside the first samples.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Both stop us in good order, even where a shell started us with SIGINT ignored.
    stops = (signal.SIGINT, signal.SIGTERM)
    previous = {stop: signal.signal(stop, signal.default_int_handler) for stop in stops}
    log, notes = logging.getLogger("ortbench_native"), _Notes()
    log.setLevel(logging.INFO)
    log.addHandler(notes)
    try:
        return _dispatch(sys.argv[1:] if argv is None else argv)
    except BenchmarkError as error:
        print(f"error: {error}", file=sys.stderr)
        return BAD_USAGE if isinstance(error, UsageError) else FAILED
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:
        # The reader has gone; without this, Python would complain again while exiting.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
    except (OSError, MemoryError) as error:
        print(f"error: {error or 'out of memory'}; check space and permissions", file=sys.stderr)
        return FAILED
    finally:
        log.removeHandler(notes)
        for stop, handler in previous.items():
            signal.signal(stop, handler)
