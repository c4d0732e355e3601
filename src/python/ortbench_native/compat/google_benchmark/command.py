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

from ...cli.status import BAD_USAGE, FAILED, INTERRUPTED
from ...cli.study_command import StudyCommand
from ...core.case import Case
from ...core.errors import BenchmarkError, UsageError
from ...core.files import write_atomically
from ...measure.resolve import Resolver
from ...report import formats
from ...results.records import Notice
from ...studies.conv.study import suite_cases
from ...studies.frontend import connected, split_options
from ...studies.protection import check_writable, files_in_options
from ...targets.local import LocalTarget
from ...workers.commands import python_command
from .host import READY

_INCOMPATIBLE_OPTIONS = (
    "runs", "duration", "warmup", "processes", "refill", "resume", "dry_run", "cooldown", "on",
    "export", "label", *formats.summaries(),
)  # fmt: skip
# Google Benchmark's release builds do not validate these flags. Each has a pattern and an example.
_VALUE_PATTERNS = {
    "min_time": (r"[0-9.]+(e-?\d+)?s?|[1-9][0-9]*x", "0.5s or 100x"),
    "repetitions": (r"[1-9][0-9]*", "9"),
}


class ConvCommand(StudyCommand):
    """The `conv` command. It runs under Google Benchmark if any --benchmark_* flag is given."""

    FOREIGN_PREFIX = "--benchmark_"

    def __init__(self) -> None:
        super().__init__("conv")

    def execute(self, arguments: Namespace) -> int:
        if not arguments.foreign_flags:
            return super().execute(arguments)
        _check_flags(arguments)
        options, own = split_options(self.study, self.given(arguments))
        with connected(options) as (_, options):
            cases, warnings = suite_cases(arguments.models, options, **own)
        return _run_suite(cases, arguments, warnings)


def _run_suite(cases: Sequence[Case], arguments: Namespace, warnings: Sequence[Notice]) -> int:
    if len({repr(case.settings) for case in cases}) > 1 + arguments.blocked:
        raise UsageError(
            "Google Benchmark's names cannot tell the values of a list apart; give each flag one "
            "value, or leave out the --benchmark_* flags"
        )
    if find_spec("google_benchmark") is None:
        raise UsageError(
            "google-benchmark has no wheel for this platform; build it with "
            "'pip install google-benchmark', or leave out the --benchmark_* flags"
        )
    given = dict(word.partition("=")[::2] for word in arguments.foreign_flags)
    target = None
    if text := given.get("--benchmark_out"):
        read = [
            *arguments.models,
            *(arguments.from_model or ()),
            *files_in_options(vars(arguments)),
        ]
        target = check_writable("--benchmark_out", text, read)
    for notice in warnings:
        print(f"warning: {notice.message}", file=sys.stderr)
    resolver = Resolver(LocalTarget())
    resolver.check(cases)
    settings = cases[0].settings
    variables = dict(resolver.loader(settings).command(settings).variables)
    words = ["--benchmark_color=true"] if sys.stdout.isatty() else []
    for word in arguments.foreign_flags:
        # Google Benchmark adds manual_time to the name of a case that we time ourselves. The MLAS
        # benchmark's names, and so the user's filters, have real_time instead.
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
                _save(target, _with_real_time_names(content))


def _check_flags(arguments: Namespace) -> None:
    for name in _INCOMPATIBLE_OPTIONS:
        if (value := getattr(arguments, name)) is not None and value is not False:
            raise UsageError(
                f"--{name.replace('_', '-')} does not go with --benchmark_* flags, since Google "
                "Benchmark then measures and reports; use its flags alone, or ours"
            )
    for word in arguments.foreign_flags:
        name, _, value = word.partition("=")
        pattern, example = _VALUE_PATTERNS.get(name.removeprefix("--benchmark_"), (".*", ""))
        if not re.fullmatch(pattern, value, re.S):
            raise UsageError(f"{word} is not valid; give a value such as {name}={example}")


def _with_real_time_names(output: bytes) -> bytes:
    """Replaces manual_time with real_time in the case names.

    The new name is shorter, so two spaces are added to keep the console's columns aligned.
    """
    padded = re.sub(rb"(/manual_time\w*) ", rb"\1   ", output)
    return padded.replace(b"/manual_time", b"/real_time")


def _save(target: Path, content: bytes) -> None:
    """Writes Google Benchmark's output file.

    Cases that an interrupt skipped are removed from JSON output: they have a time of 0, which would
    distort compare.py's mean.
    """
    if content.startswith(b"{"):
        try:
            saved = json.loads(content)
        except ValueError:  # the output is truncated, so it must not replace a complete file
            write_atomically(target.with_name(f"{target.name}.partial"), content)
            return
        kept = [each for each in saved["benchmarks"] if each.get("error_message") != "interrupted"]
        if len(kept) < len(saved["benchmarks"]):
            content = json.dumps(saved | {"benchmarks": kept}, indent=2).encode()
    write_atomically(target, content)


def _run_host(cases: Sequence[Case], words: Sequence[str], variables: dict[str, str]) -> int:
    command = python_command(f"{__package__}.host", json.dumps(words))
    pipe, environment = subprocess.PIPE, os.environ | variables
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment) as host:
        assert host.stdin is not None and host.stdout is not None
        host.stdin.write(pickle.dumps(cases))
        host.stdin.close()
        if host.stdout.readline().strip() != READY.encode():
            host.stdout.read()
            if host.wait() == BAD_USAGE:
                return BAD_USAGE  # the host has already said which flag is wrong
            raise UsageError(
                "Google Benchmark refuses a flag or its value; check each --benchmark_NAME=VALUE"
            )
        lines, interrupted = 0, False
        while True:
            try:
                for line in host.stdout:
                    lines += 1
                    sys.stdout.buffer.write(_with_real_time_names(line))
                    sys.stdout.flush()
                break
            except KeyboardInterrupt:
                # On the first Ctrl-C, the host skips the remaining cases and completes its files.
                # On Windows, terminate() would kill it, and it receives the Ctrl-C anyway.
                if interrupted:
                    host.kill()
                elif os.name != "nt":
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
    # If there was no output, the host has printed why, such as a filter that matches nothing.
    return host.returncode if lines else BAD_USAGE
