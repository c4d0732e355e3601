"""Runs the conv suite under Google Benchmark, with the MLAS benchmark's case names."""

import json
import os
import pickle
import re
import subprocess
import sys
import tempfile
from argparse import Namespace
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from ...core.case import Case
from ...core.errors import BenchmarkError, UsageError
from ...core.files import write_atomically
from ...measure.resolve import Resolver
from ...records import Notice
from ...report import formats
from ...suites.conv import gbench_host
from ...targets.target import Target
from ...workers.commands import python_command
from ..protection import check_writable, files_in_options
from ..status import BAD_USAGE, FAILED, INTERRUPTED

_OURS_ONLY = (
    "runs", "duration", "warmup", "processes", "refill", "resume", "dry_run", "cooldown", "on",
    "export", "label", *formats.summaries(),
)  # fmt: skip
# Its release builds read these without checking them.
_VALUES = {
    "min_time": (r"[0-9.]+(e-?\d+)?s?|[1-9][0-9]*x", "0.5s or 100x"),
    "repetitions": (r"[1-9][0-9]*", "9"),
}


def run_suite(cases: Sequence[Case], arguments: Namespace, warnings: Sequence[Notice]) -> int:
    _check(cases, arguments)
    if find_spec("google_benchmark") is None:
        raise UsageError(
            "google-benchmark has no wheel for this platform; build it with "
            "'pip install google-benchmark', or leave out the --benchmark_* flags"
        )
    given = dict(word.partition("=")[::2] for word in arguments.foreign_flags)
    target = None
    if text := given.get("--benchmark_out"):
        read = [*arguments.shapes, *(arguments.from_model or ()), *files_in_options(arguments)]
        target = check_writable("--benchmark_out", text, read)
    for notice in warnings:
        print(f"warning: {notice.message}", file=sys.stderr)
    resolver = Resolver(Target())
    resolver.check(cases)
    variables = resolver.providers(cases[0].settings).variables()
    words = ["--benchmark_color=true"] if sys.stdout.isatty() else []
    for word in arguments.foreign_flags:
        # It calls a case with our own timing manual_time, where the original has real_time.
        is_filter = word.startswith("--benchmark_filter")
        words.append(word.replace("real_time", "manual_time") if is_filter else word)
    with tempfile.TemporaryDirectory() as folder:
        draft = Path(folder, "out")
        if target:
            words.append(f"--benchmark_out={draft}")
        try:
            return _run_host(cases, words, variables)
        finally:
            if target and draft.exists() and (content := draft.read_bytes()):
                _save(target, _renamed(content))


def _check(cases: Sequence[Case], arguments: Namespace) -> None:
    for name in _OURS_ONLY:
        if (value := getattr(arguments, name)) is not None and value is not False:
            raise UsageError(
                f"--{name.replace('_', '-')} does not go with --benchmark_* flags, since Google "
                "Benchmark then measures and reports; use its flags alone, or ours"
            )
    layouts = 1 + arguments.blocked
    if len({repr(case.settings) for case in cases}) > layouts:
        raise UsageError(
            "Google Benchmark's names cannot tell the values of a list apart; give each flag one "
            "value, or leave out the --benchmark_* flags"
        )
    for word in arguments.foreign_flags:
        name, _, value = word.partition("=")
        pattern, example = _VALUES.get(name.removeprefix("--benchmark_"), (".*", ""))
        if not re.fullmatch(pattern, value, re.S):
            raise UsageError(f"{word} is not valid; give a value such as {name}={example}")


def _renamed(output: bytes) -> bytes:
    """On the console, two spaces keep the columns in line."""
    padded = re.sub(rb"(/manual_time\w*) ", rb"\1   ", output)
    return padded.replace(b"/manual_time", b"/real_time")


def _save(target: Path, content: bytes) -> None:
    """Cases that were skipped have a time of 0, which would spoil compare.py's mean."""
    if content.startswith(b"{"):
        try:
            saved = json.loads(content)
        except ValueError:  # cut short, so it must not replace a whole one
            write_atomically(target.with_name(f"{target.name}.partial"), content)
            return
        kept = [each for each in saved["benchmarks"] if each.get("error_message") != "interrupted"]
        if len(kept) < len(saved["benchmarks"]):
            content = json.dumps(saved | {"benchmarks": kept}, indent=2).encode()
    write_atomically(target, content)


def _run_host(cases: Sequence[Case], words: Sequence[str], variables: dict[str, str]) -> int:
    command = python_command(gbench_host.__name__, json.dumps(words))
    pipe, environment = subprocess.PIPE, os.environ | variables
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment) as host:
        assert host.stdin is not None and host.stdout is not None
        host.stdin.write(pickle.dumps(cases))
        host.stdin.close()
        if host.stdout.readline().strip() != gbench_host.READY.encode():
            host.stdout.read()
            if host.wait() == BAD_USAGE:
                return BAD_USAGE  # it has named the flag
            raise UsageError(
                "Google Benchmark refuses a flag or its value; check each --benchmark_NAME=VALUE"
            )
        lines, interrupted = 0, False
        while True:
            try:
                for line in host.stdout:
                    lines += 1
                    sys.stdout.buffer.write(_renamed(line))
                    sys.stdout.flush()
                break
            except KeyboardInterrupt:  # it skips the cases that are left, and ends its files well
                if interrupted:
                    host.kill()
                elif os.name != "nt":  # there this would kill it, and Ctrl-C has reached it anyway
                    host.terminate()
                interrupted = True
            except BrokenPipeError:
                host.kill()
                raise
    if interrupted:
        print("interrupted", file=sys.stderr)
        return INTERRUPTED
    if host.returncode not in (0, FAILED):
        raise BenchmarkError(
            f"Google Benchmark's process ended with status {host.returncode}; "
            "leave out the --benchmark_* flags to find the shape at fault"
        )
    # It has said why, as of a filter that matches nothing.
    return host.returncode if lines else BAD_USAGE
