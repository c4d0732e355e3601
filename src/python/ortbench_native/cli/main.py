"""The `ortbench` program: parses a command, runs it, and turns errors into one line."""

import atexit
import gc
import io
import logging
import os
import signal
import sys
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack

from ..core.errors import BenchmarkError, UsageError
from .parser import Command, build_parser, overview
from .status import BAD_USAGE, FAILED, INTERRUPTED


class _StderrHandler(logging.Handler):
    """Prints log messages about slow steps, such as a download.

    sys.stderr is looked up for each message, because a progress bar may have replaced it.
    """

    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr)


def _joined_to_values(words: Sequence[str], flags: Collection[str]) -> list[str]:
    """Joins each of `flags` to its value with `=`.

    Otherwise argparse would take a value that starts with a dash for the next flag.
    """
    joined: list[str] = []
    for word in words:
        if joined and joined[-1] in flags:
            joined[-1] += f"={word}"
        else:
            joined.append(word)
    return joined


def _dispatch(commands: Mapping[str, Command], words: Sequence[str]) -> int:
    if not words:
        overview(commands).print_help(sys.stderr)
        return BAD_USAGE
    name, *rest = words
    if name in ("-h", "--help"):
        overview(commands).parse_args([name])
    if name not in commands:
        # Prints the version or raises an error.
        build_parser(commands, with_flags=False)[0].parse_args(words)
    handler = commands[name].load()
    if not hasattr(handler, "add_arguments"):
        return int(handler.main(rest))  # it has its own flag syntax and exit statuses
    parser = build_parser({name: commands[name]})[1][name]
    # What follows `--` may be another program's command line.
    end = rest.index("--") if "--" in rest and hasattr(handler, "TAKES_COMMAND") else len(rest)
    rest, command = rest[:end], rest[end + 1 :]
    rest = _joined_to_values(rest, getattr(handler, "flags_with_flags", ()))
    # A command may pass some flags on to another library without parsing them.
    prefix = getattr(handler, "FOREIGN_PREFIX", ())
    arguments = parser.parse_intermixed_args([word for word in rest if not word.startswith(prefix)])
    arguments.command, arguments.commands = command, commands
    arguments.foreign_flags = [word for word in rest if word.startswith(prefix)]
    with ExitStack() as arguments.cleanup:  # releases what the command holds, once it ends
        return int(handler.execute(arguments))


def _on_hangup(*_: object) -> None:
    # Both the shell and the kernel send SIGHUP, and the second must not interrupt saving the
    # results.
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    for descriptor in (1, 2):
        try:
            os.write(descriptor, b"")
        except OSError:  # the terminal is gone
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    raise KeyboardInterrupt


def run_program(commands: Mapping[str, Command], argv: Sequence[str] | None = None) -> int:
    if argv is None:
        # Garbage collection during imports and at exit would take a tenth of a short command's
        # time.
        gc.set_threshold(50_000)
        atexit.register(gc.freeze)
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    # NumPy's idle thread pool would otherwise spin while the first samples are timed.
    words = sys.argv[1:] if argv is None else argv
    if list(words[:1]) != ["record"]:  # a recorded application keeps its own threads
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Both signals cause a clean stop, even if a shell started this process with SIGINT ignored.
    stop_signals = (signal.SIGINT, signal.SIGTERM)
    previous = {
        stop_signal: signal.signal(stop_signal, signal.default_int_handler)
        for stop_signal in stop_signals
    }
    # Under nohup, SIGHUP is ignored and stays so.
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        previous[signal.SIGHUP] = signal.signal(signal.SIGHUP, _on_hangup)
    log, log_handler = logging.getLogger("ortbench_native"), _StderrHandler()
    log.setLevel(logging.INFO)
    log.addHandler(log_handler)
    try:
        return _dispatch(commands, words)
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
        log.removeHandler(log_handler)
        for stop_signal, handler in previous.items():
            signal.signal(stop_signal, handler)
