"""Show what calling a model from Python costs, beside the C++ loop."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from functools import partial

from ... import engines
from .. import flags

_LEFT_OUT = ("engine", "streams", "rate", "provider", "provider_option", "tensors")
_NATIVE_ONLY = "only the C++ loop runs on a device; for the Python rows, install ortbench there"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "model",
        nargs="?",
        default="example:tiny",
        metavar="MODEL",
        help=f"{flags.MODEL_HELP} (the default); it runs on one thread unless --threads is given",
    )
    flags.add_options(parser, *flags.EVERY_SECTION, without=_LEFT_OUT)
    flags.add_formats(parser)


def execute(arguments: Namespace) -> int:

    from ...options import cases_of
    from ...records import Notice, Report
    from ...sides import groups_of, one_model
    from ...sites import open_site
    from ...studies.compare import Rules
    from ..outputs import Outputs
    from ..pairing import run_groups
    from ..sweeping import execute_recorded

    options = flags.options_from(arguments, engine=tuple(engines.OFFERED), threads=1)
    models, outputs = [one_model(arguments.model)], Outputs(arguments, [arguments.model])
    with open_site(options) as (site, options):
        if site.has_python:
            groups = groups_of(models, options, across="engine")
            return run_groups(site, groups, Rules(), outputs, "overhead")[1]
        cases = cases_of(options | {"engine": ("native",)}, models)
        note = Notice("native_only", _NATIVE_ONLY)
        empty = Report(kind="overhead", environment=site.environment, warnings=(note,))
        measure = partial(site.sweep, cases)
        return execute_recorded(measure, 1, empty, outputs, models, resume=False)
