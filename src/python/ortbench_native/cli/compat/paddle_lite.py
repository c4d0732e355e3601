"""The order, progress lines and result file of Paddle-Lite's benchmark.sh."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from ...core.case import Case
from ...core.errors import UsageError
from ...core.files import write_atomically
from ...core.text import listing, printable
from ...measure.listener import Collector, Listener
from ...models.discovery import entries_of
from ...models.quantization import about_quantization
from ...options import Options, cases_of
from ...records import Notice, Report, Result
from ...report import terminal
from ...report.old_tools.paddle_lite import result_text
from ...report.sections import results as results_view
from ...sites import open_site
from .. import flags
from ..outputs import Outputs
from ..status import OK
from ..sweeping import execute_recorded

_RULE = "-" * 38


class _OldScript(Collector):
    """Passes everything on, and rewrites the result file after each row."""

    def __init__(
        self,
        inner: Listener,
        empty: Report,
        cases: Sequence[Case],
        names: Mapping[str, str],
        path: Path,
        is_quiet: bool,
    ) -> None:
        super().__init__(empty)
        self._inner, self._cases, self._names, self._path = inner, cases, names, path
        self._is_quiet, self._is_in_order = is_quiet, True

    def expects(self, ids: Sequence[str]) -> None:
        super().expects(ids)
        self._inner.expects(ids)
        self._is_in_order = False

    def started(self, label: str, done: int, total: int) -> None:
        if done == 0:  # an earlier run's figures must not pass for this one's
            write_atomically(self._path, self.text().encode())
        if self._is_in_order:
            self._announce(self._cases[done])
        self._inner.started(label, done, total)

    def transferred(self, name: str, sent: int, size: int) -> None:
        self._inner.transferred(name, sent, size)

    def advanced(self, share: float) -> None:
        self._inner.advanced(share)

    def finished(self, result: Result, is_new: bool = True) -> None:
        super().finished(result, is_new)
        self._inner.finished(result, is_new)
        if not self._is_in_order:
            self._announce(result)
        write_atomically(self._path, self.text().encode())

    def _announce(self, row: Case | Result) -> None:
        if not self._is_quiet:
            name = self._names[printable(row.workload.model)]
            print(f"Model={name} Threads={row.settings.threads}", flush=True)

    def text(self) -> str:
        return result_text(self.report, self._names)


def _cases(options: Options, models: Sequence[str], optimize: bool) -> list[Case]:
    cases = cases_of(options, models)
    if len(cases) > len(models) * len(options["threads"]):
        raise UsageError("the old layout has a place for a list of --threads alone; use 'run'")
    if 0 in options["threads"]:
        raise UsageError("the old layout names each thread count; give --threads numbers")
    cases.sort(key=lambda case: options["threads"].index(case.settings.threads))
    return [replace(c, settings=replace(c.settings, saved_optimized=optimize)) for c in cases]


def run(arguments: Namespace) -> int:
    runner = None if arguments.runner_file == "auto" else arguments.runner_file
    options = flags.options_from(
        arguments, on="adb", runner=runner, threads=(1, 2, 4), warmup=10, runs=30, processes=1
    )
    entries, others = entries_of(arguments.models_dir)
    inputs = [
        *entries,
        *filter(None, [runner]),
        *options.get("custom_ops", ()),
        *options.get("runtime", ()),
    ]
    outputs = Outputs(arguments, inputs, shows_answer=False)
    path = outputs.another("RESULT_FILE", arguments.result_file)
    with open_site(options) as (site, options):
        cases = _cases(options, list(entries), arguments.optimize)
        if arguments.dry_run:
            terminal.show(results_view.planned(cases), sys.stdout)
            return OK
        environment, warnings = site.environment, []
        if others:
            warnings.append(Notice("not_a_model", f"no model, so left out: {listing(others)}"))
        if arguments.quantized:
            warnings += [each for model in entries for each in about_quantization(model)]
        empty = Report(kind="device", environment=environment, warnings=tuple(warnings))
        names = {printable(model): printable(name) for model, name in entries.items()}

        def measure(listener: Listener, earlier: Report | None) -> None:
            script = _OldScript(listener, empty, cases, names, path, outputs.is_piped)
            try:
                site.sweep(cases, script, earlier)
            finally:
                if script.report.results and not outputs.is_piped:
                    print(_RULE, script.text() + _RULE, sep="\n", flush=True)

        key = ["device:", arguments.models_dir]
        return execute_recorded(measure, len(cases), empty, outputs, key, arguments.resume)
