"""Time token generation: the first token and each later one, of one model or of several."""

from argparse import ArgumentParser, Namespace
from functools import partial

from ...core import schema
from ...core.errors import UsageError
from ...core.text import printable
from ...report.sections.results import planned
from ...studies.compare import compare
from ...studies.generate import Generating, PairedGenerating
from ...studies.generation_cases import generation_groups
from ...studies.peaks import measure_peaks
from ...studies.study import Study
from .. import flags, gate
from ..driver import Driver

_INPUTS = flags.only(
    "inputs (a comma list of sizes sweeps)", "batch", "dim", "input", "feedback", "seed"
)
_LEFT_OUT = (
    "engine",
    "streams",
    "rate",
    "refill",
    "free_dim",
    "free_denotation",
    "graph",
    "flush_l2",
)


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = (
        "Several models, or one and a list of a session setting or --cache, are compared. "
        "--input 'input_ids=[[1,2,3]]' gives an exact prompt."
    )
    parser.add_argument(
        "models",
        nargs="+",
        metavar="MODEL",
        help="a decoder's .onnx file or its folder, hf:OWNER/REPO[/FILE], or example:decoder",
    )
    generation = "generation (a comma list sweeps)", schema.GENERATION
    flags.add_options(parser, generation, _INPUTS, *flags.EVERY_SECTION[1:], without=_LEFT_OUT)
    gate.add_arguments(parser)
    flags.add_resume(parser, with_dry_run=True)
    flags.add_formats(parser)


def execute(arguments: Namespace) -> int:
    options, names, text = flags.options_from(arguments), arguments.models, arguments.text
    if text is not None and any("\ud800" <= character <= "\udfff" for character in text):
        raise UsageError(
            f"--text '{printable(text)}' is not valid text; check the terminal's encoding"
        )
    lists = {
        each.name: getattr(arguments, each.name) or [] for each in schema.GENERATION if each.sweeps
    }
    groups = generation_groups(names, options, lists, text)
    workloads = [case.workload for case in groups[0]]
    read = [name for each in workloads for name in (each.model, *each.companions.values())]
    driver, checks = Driver("generate", arguments, read), gate.gate_of(arguments)
    if len(groups[0]) == 1 and (checks.is_set or checks.metric):
        raise UsageError(
            "there is nothing to compare; give a second model, or a list such as --threads 1,2"
        )
    with driver.connected(options) as options:
        groups = generation_groups(names, options, lists, text)
        cases = [case for group in groups for case in group]
        if arguments.dry_run:
            return driver.dry_run(planned(cases))
        on_cpu = [case.settings for case in cases if case.settings.provider == "cpu"]
        header = driver.header(peaks=measure_peaks(driver.target, on_cpu, with_reads=True))
        work = partial(Study.sweep, cases=cases, method=Generating())
        if len(groups[0]) > 1:
            method = PairedGenerating(checks.margin, checks.slower_by, checks.metric)
            work = partial(compare, groups=groups, method=method)
        status = driver.run(work, names, len(cases) == 1, header)
    return status or checks.status_of(driver.report)
