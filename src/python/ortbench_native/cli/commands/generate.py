"""Time token generation: the first token and each later one, of one model or of several."""

from argparse import ArgumentParser, Namespace
from functools import partial

from ...core import schema
from ...core.errors import UsageError
from ...report.sections.results import planned
from ...studies.generate import PairedGenerating, generate
from ...studies.generation_cases import generation_groups
from .. import flags, gate
from ..driver import Driver

_INPUTS = flags.only(
    "inputs (a comma list of sizes sweeps)",
    "batch",
    "dim",
    "input",
    "feedback",
    "seed",
    "tokenizer",
    "rtol",
    "atol",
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
    parser.add_argument(
        "--data",
        metavar="PATH",
        help="a .txt file or sound: it gives the prompt, and the sides are compared on all of it",
    )
    generation = "generation (a comma list sweeps)", schema.GENERATION
    flags.add_options(parser, generation, _INPUTS, *flags.EVERY_SECTION[1:], without=_LEFT_OUT)
    gate.add_arguments(parser)
    flags.add_resume(parser, with_dry_run=True)
    flags.add_formats(parser)


def execute(arguments: Namespace) -> int:
    options, names, text = flags.options_from(arguments), arguments.models, arguments.text
    lists = {
        each.name: getattr(arguments, each.name) or [] for each in schema.GENERATION if each.sweeps
    }
    groups = generation_groups(names, options, lists, text)
    workloads = [case.workload for case in groups[0]]
    read = [name for each in workloads for name in (each.model, *each.companions.values())]
    driver, checks = Driver("generate", arguments, read), gate.gate_of(arguments)
    if len(groups[0]) == 1 and (checks.is_set or checks.metric or checks.loss):
        raise UsageError(
            "there is nothing to compare; give a second model, or a list such as --threads 1,2"
        )
    with driver.connected(options) as options:
        groups = generation_groups(names, options, lists, text, driver.target.environment)
        cases = [case for group in groups for case in group]
        if arguments.dry_run:
            return driver.dry_run(planned(cases))
        paired = PairedGenerating(checks.margin, checks.slower_by, checks.metric, checks.loss)
        work = partial(generate, groups=groups, paired=paired)
        status = driver.run(work, names, len(cases) == 1, gate=checks.outcome)
    return status or gate.status_of(driver.report)
