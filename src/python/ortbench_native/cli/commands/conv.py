"""Time single convolutions: the MLAS benchmark's tables, your own shapes, or a model's."""

from argparse import ArgumentParser, Namespace
from functools import partial

from ...core.errors import UsageError
from ...options import Options, settings_of
from ...records import Notice
from ...report.sections.conv import planned
from ...studies.compare import Paired, compare
from ...studies.grouping import groups_across
from ...studies.peaks import measure_peaks
from ...studies.study import Method, Study
from ...suites.conv.cases import TABLES, conv_cases, rows_named, with_distinct_tables
from ...suites.conv.meter import ConvMeter
from .. import flags
from ..driver import Driver

FOREIGN_PREFIX = "--benchmark_"
# Short, so that 45 shapes take under a minute; a verdict needs more processes than a time does.
_SECONDS, _PAIRED_SECONDS, _PAIRED_PROCESSES = 0.4, 0.8, 10
_SIZES = flags.only("sizes of the inputs of --from-model", "batch", "dim", "shape")
_SESSION = flags.only(
    "session (a list of runtimes or providers is compared; other lists sweep)",
    *("runtime", "provider", "provider_option", "tensors", "threads"),
    *("spinning", "denormals", "cores", "config"),
)


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = (
        "Shapes run on one thread unless --threads is given. With any --benchmark_* flag, such as "
        "--benchmark_filter=ResNet50, Google Benchmark runs them and writes its own formats."
    )
    parser.add_argument(
        "shapes",
        nargs="*",
        metavar="SHAPES",
        help="ResNet50, TeamsModel or 2d (default: all three); a CSV table; "
        "or a shape such as Cpg=3,Fpg=64,I=224x224,K=7,P=3,S=2",
    )
    parser.add_argument(
        "--from-model", action="append", metavar="MODEL", help="every distinct Conv of this model"
    )
    parser.add_argument(
        "--blocked", action="store_true", help="also time ONNX Runtime's blocked (NCHWc) layout"
    )
    flags.add_resume(parser, with_dry_run=True)
    flags.add_options(parser, _SIZES, _SESSION, flags.MEASURING, flags.TARGET)
    flags.add_formats(parser)


def execute(arguments: Namespace) -> int:
    models = arguments.from_model or []
    options, across = _options(arguments)
    names = [*arguments.shapes, *models]
    driver = Driver("conv", arguments, names)
    rows = rows_named(arguments.shapes or ([] if models else TABLES))
    warnings: list[Notice] = []
    for model in models:
        from ...suites.conv.from_model import convolutions_of  # onnx is slow to import

        found, notices = convolutions_of(model, options)
        rows, warnings = rows + found, warnings + notices
    with driver.connected(options) as options:
        cases = conv_cases(with_distinct_tables(rows), options)
        if arguments.foreign_flags:
            from ..compat.google_benchmark import run_suite

            return run_suite(cases, arguments, warnings)
        if arguments.dry_run:
            return driver.dry_run(planned(cases))
        on_cpu = [each for each in settings_of(options) if each.provider == "cpu"]
        header = driver.header(peaks=measure_peaks(driver.target, on_cpu), warnings=tuple(warnings))
        work = partial(Study.sweep, cases=cases, method=Method(ConvMeter))
        if across:
            groups = groups_across(cases, across)
            work = partial(compare, groups=groups, method=Paired(meter=ConvMeter))
        return driver.run(work, names, len(cases) == 1, header)


def _options(arguments: Namespace) -> tuple[Options, str | None]:
    """With the setting whose values are compared, if there is one."""
    # The blocked layout is all that the top level adds to a lone Conv.
    levels = ["extended", "all"] if arguments.blocked else ["extended"]
    options = flags.options_from(arguments, threads=1, optimization=levels)
    settings = settings_of(options)
    varied = (n for n in ("runtime", "provider") if len({getattr(s, n) for s in settings}) > 1)
    across = next(varied, None)
    if arguments.blocked and any(each.provider != "cpu" for each in settings):
        raise UsageError("--blocked is a layout of the CPU provider; leave out one of them")
    if options.keys() & {"batch", "dim", "shape"} and not arguments.from_model:
        raise UsageError(
            "--batch, --dim and --shape size the inputs of --from-model; "
            "write a shape of your own with no flag, as N=8,Cpg=3,Fpg=64,I=224x224,K=7"
        )
    if "runs" not in options and "duration" not in options:
        paired = {"duration": _PAIRED_SECONDS, "processes": _PAIRED_PROCESSES}
        options = (paired if across else {"duration": _SECONDS}) | options
    return options, across
