"""The `ortbench` program: parses a command, runs it, and turns errors into one line."""

import argparse
import atexit
import gc
import io
import logging
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

from .. import _core
from ..core.errors import BenchmarkError, UsageError
from .status import BAD_USAGE, FAILED, INTERRUPTED

_COMMANDS = Path(__file__).with_name("commands")
_TASKS = {
    "timing": ("run", "generate", "record", "inspect"),
    "comparing": ("compare", "bisect"),
    "optimising": ("tune", "profile", "overhead"),
    "results and set-up": ("report", "providers", "cache", "build-runner", "completion"),
    "suites and stand-ins": (),  # all the other commands
}
_PERF_TEST = "Stand in for onnxruntime_perf_test, with its flags, output and statuses."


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


class _Notes(logging.Handler):
    """Says what takes long, such as a download. A progress bar may have replaced sys.stderr."""

    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr)


def _command_names() -> list[str]:
    """Each file in commands/ is one, so a new suite edits no shared file."""
    files = _COMMANDS.glob("[!_]*.py")
    return sorted(file.stem.replace("_", "-") for file in files)


def _summary_of(command: str) -> str:
    source = (_COMMANDS / f"{command.replace('-', '_')}.py").read_text("utf-8")
    return source.partition("\n")[0].strip('"')


def _overview() -> Parser:
    """For help alone, since argparse cannot show the commands of a real parser in groups."""
    parser = _top_parser(usage="%(prog)s COMMAND [ARGUMENT ...]")
    summaries = {name: _summary_of(name) for name in _command_names()} | {"perf-test": _PERF_TEST}
    for task, names in _TASKS.items():
        group = parser.add_argument_group(task)
        for name in names or sorted(summaries):
            group.add_argument(name, help=summaries.pop(name))
    return parser


def _top_parser(**options: Any) -> Parser:
    parser = Parser(
        prog="ortbench",
        description="Benchmark ONNX models on ONNX Runtime. Try: ortbench run example:cnn",
        **options,
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    return parser


def _module_of(command: str) -> ModuleType:
    return import_module(f".commands.{command.replace('-', '_')}", __package__)


def build_parser(only: str = "", with_flags: bool = True) -> tuple[Parser, dict[str, Parser]]:
    """Without flags, no command is imported, so that `ortbench --help` stays quick."""
    parser = _top_parser()
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    commands = {}
    for name in [only] if only else _command_names():
        summary = _summary_of(name)
        commands[name] = subparsers.add_parser(name, help=summary, description=summary)
        if with_flags:
            _module_of(name).add_arguments(commands[name])
    subparsers.add_parser("perf-test", help=_PERF_TEST)
    return parser, commands


def _joined_to_value(words: Sequence[str], flag: str | None) -> list[str]:
    """argparse would take a value that starts with a dash for the next flag."""
    joined: list[str] = []
    for word in words:
        if joined and joined[-1] == flag:
            joined[-1] += f"={word}"
        else:
            joined.append(word)
    return joined


def _dispatch(words: Sequence[str]) -> int:
    if not words:
        _overview().print_help(sys.stderr)
        return BAD_USAGE
    name, *rest = words
    if name == "perf-test":
        from .compat import perf_test

        return perf_test.main(rest)  # its spellings and exit statuses are not argparse's
    if name in ("-h", "--help"):
        _overview().parse_args([name])
    if name not in _command_names():
        build_parser(with_flags=False)[0].parse_args(words)  # the version, or an error
    module, parser = _module_of(name), build_parser(name)[1][name]
    # What follows `--` may be another program's command line.
    end = rest.index("--") if "--" in rest and hasattr(module, "TAKES_COMMAND") else len(rest)
    rest, command = rest[:end], rest[end + 1 :]
    rest = _joined_to_value(rest, getattr(module, "TAKES_FLAGS", None))
    # A command may hand some flags on to another library, unread.
    prefix = getattr(module, "FOREIGN_PREFIX", ())
    arguments = parser.parse_intermixed_args([word for word in rest if not word.startswith(prefix)])
    arguments.command = command
    arguments.foreign_flags = [word for word in rest if word.startswith(prefix)]
    with ExitStack() as arguments.cleanup:  # of what the command holds until it ends
        return int(module.execute(arguments))


def _on_hangup(*_: object) -> None:
    # Both the shell and the kernel send one, and the second must not cut the saving short.
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    for descriptor in (1, 2):
        try:
            os.write(descriptor, b"")
        except OSError:  # the terminal is gone
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    raise KeyboardInterrupt


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:
        # Collecting while the modules load, and again at the exit, is a tenth of a short command.
        gc.set_threshold(50_000)
        atexit.register(gc.freeze)
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    # NumPy's idle pool would spin beside the first samples.
    words = sys.argv[1:] if argv is None else argv
    if list(words[:1]) != ["record"]:  # a recorded application keeps its own threads
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Both stop us in good order, even where a shell started us with SIGINT ignored.
    stops = (signal.SIGINT, signal.SIGTERM)
    previous = {stop: signal.signal(stop, signal.default_int_handler) for stop in stops}
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as by nohup
        previous[signal.SIGHUP] = signal.signal(signal.SIGHUP, _on_hangup)
    log, notes = logging.getLogger("ortbench_native"), _Notes()
    log.setLevel(logging.INFO)
    log.addHandler(notes)
    try:
        return _dispatch(words)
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
