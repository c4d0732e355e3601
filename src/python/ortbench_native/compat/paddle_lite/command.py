"""Time a folder of models on a phone, as Paddle-Lite's benchmark.sh does."""

from argparse import ArgumentParser, Namespace
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from ...cli import flags
from ...cli.driver import Driver
from ...core import values as v
from ...core.case import Case
from ...core.errors import UsageError
from ...core.files import write_atomically
from ...core.schema import every_section
from ...core.text import listing, printable
from ...measure.scheduler import Scheduler
from ...models.discovery import entries_of
from ...results.events import Collector, Event, Finished, Started
from ...results.records import Report, Result
from ...results.warnings import warning
from ...studies.frontend import connected
from ...studies.options import Options, cases_of
from .quantization import about_quantization
from .result_text import result_text

_RULE = "-" * 38
_EXCLUDED_OPTIONS = ("runner", "engine", "streams", "rate", "duration", "tensors", "data", "input")


def _boolean(text: str) -> bool:
    return v.one_of("true", "false", "1", "0", "yes", "no")(text) in ("true", "1", "yes")


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "The defaults are --on adb --threads 1,2,4 --warmup 10 --runs 30 --processes 1."
    add = parser.add_argument
    add("runner_file", metavar="RUNNER", help="'auto', or a file from 'ortbench build-runner'")
    add("models_dir", metavar="MODELS_DIR", help="each entry is an ONNX or a Paddle model")
    add("result_file", metavar="RESULT_FILE", help="written in the old script's layout")
    for name, meaning in (
        ("optimize", "true: save an optimised model on the device first, and time that"),
        ("quantized", "true: the models are quantised, so warn of one that is not"),
    ):
        add(name, nargs="?", type=_boolean, default=False, metavar=name.upper(), help=meaning)
    flags.add_resume(parser, with_dry_run=True)
    flags.add_options(parser, *every_section(without=_EXCLUDED_OPTIONS))
    flags.add_formats(parser)


class _ScriptOutput(Collector):
    """Prints benchmark.sh's progress lines, and rewrites its result file after each case."""

    def __init__(self, header: Report, names: Mapping[str, str], path: Path, quiet: bool) -> None:
        super().__init__(header)
        self._names, self._path, self._is_quiet = names, path, quiet

    def __call__(self, event: Event) -> None:
        super().__call__(event)
        # On a cluster, cases finish out of order, so each is announced when it ends instead.
        if isinstance(event, Started) and not self.order:
            self._announce(event.cases)
        elif isinstance(event, Finished) and self.order:
            self._announce(event.part.results)
        # Writing at the start clears an earlier run's figures, which could be mistaken for ours.
        if isinstance(event, Finished) or (isinstance(event, Started) and event.done == 0):
            write_atomically(self._path, self.text().encode())

    def _announce(self, rows: Sequence[Case | Result]) -> None:
        if self._is_quiet:
            return
        for row in rows:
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


def execute(arguments: Namespace) -> int:
    runner = None if arguments.runner_file == "auto" else arguments.runner_file
    options = flags.options_from(
        arguments, on="adb", runner=runner, threads=(1, 2, 4), warmup=10, runs=30, processes=1
    )
    entries, others = entries_of(arguments.models_dir)
    driver = Driver("device", arguments, [arguments.models_dir], shows_answer=False)
    driver.protect([*entries, arguments.runner_file])
    path = driver.outputs.another("RESULT_FILE", arguments.result_file)
    with connected(options) as (target, options):
        cases = _cases(options, list(entries), arguments.optimize)
        warnings = []
        if others:
            warnings.append(warning("not_a_model", entries=listing(others)))
        if arguments.quantized:
            warnings += [each for model in entries for each in about_quantization(model)]
        header = driver.header(target, warnings=tuple(warnings))
        names = {printable(model): printable(name) for model, name in entries.items()}
        script = _ScriptOutput(header, names, path, driver.outputs.is_piped)

        def work(scheduler: Scheduler) -> None:
            try:
                scheduler.sweep(cases)
            finally:
                if script.report.results and not driver.outputs.is_piped:
                    print(_RULE, script.text() + _RULE, sep="\n", flush=True)

        driver.sinks.append(script)
        report = driver.run(target, work, cases, header)
    return driver.finish(report)
