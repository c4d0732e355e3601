"""Times each convolution as a model of one node."""

from collections.abc import Sequence

from ...core.case import Case
from ...core.errors import UsageError
from ...measure.method import Method
from ...measure.paired import Paired, compare
from ...measure.scheduler import Scheduler
from ...results.events import Finished
from ...results.records import Notice, Part, Report
from ..frontend import Frontend, connected
from ..grouping import groups_across
from ..options import Options, settings_of
from ..peaks import measure_peaks
from .cases import TABLES, conv_cases, rows_named, with_distinct_tables
from .meter import ConvMeter
from .model import build

# The durations are short so that 45 shapes take under a minute. A comparison needs more processes
# than a single timing does.
_DEFAULT_PLAN = {"duration": 0.4}
_DEFAULT_PAIRED_PLAN = {"duration": 0.8, "processes": 10}


def measure(
    shapes: Sequence[str],
    options: Options,
    frontend: Frontend,
    from_model: Sequence[str] = (),
    blocked: bool = False,
) -> Report:
    frontend.protect(from_model)
    with connected(options) as (target, options):
        cases, warnings = suite_cases(shapes, options, from_model, blocked)
        across = _compared_setting(options)
        method = Paired(meter=ConvMeter) if across else Method(ConvMeter)
        method.make_model = build

        def work(scheduler: Scheduler) -> None:
            on_cpu = [case.settings for case in cases if case.settings.provider == "cpu"]
            scheduler.sink(Finished(Part(peaks=measure_peaks(target, on_cpu))))
            if across and isinstance(method, Paired):
                compare(scheduler, groups_across(cases, across), method)
            else:
                scheduler.sweep(cases, method)

        return frontend.run(target, work, cases, frontend.header(target, warnings=tuple(warnings)))


def suite_cases(
    shapes: Sequence[str], options: Options, from_model: Sequence[str] = (), blocked: bool = False
) -> tuple[list[Case], list[Notice]]:
    if blocked and any(each.provider != "cpu" for each in settings_of(options)):
        raise UsageError("--blocked is a layout of the CPU provider; leave out one of them")
    if options.keys() & {"batch", "dim", "shape"} and not from_model:
        raise UsageError(
            "--batch, --dim and --shape size the inputs of --from-model; "
            "write a shape of your own with no flag, as N=8,Cpg=3,Fpg=64,I=224x224,K=7"
        )
    # For a single Conv, the only difference between these two levels is the blocked (NCHWc) layout.
    levels = ("extended", "all") if blocked else ("extended",)
    options = {"threads": (1,), "optimization": levels} | options
    if "runs" not in options and "duration" not in options:
        options = (_DEFAULT_PAIRED_PLAN if _compared_setting(options) else _DEFAULT_PLAN) | options
    rows = rows_named(shapes or ([] if from_model else TABLES))
    warnings: list[Notice] = []
    for model in from_model:
        from .from_model import convolutions_of  # onnx is slow to import

        found, notices = convolutions_of(model, options)
        rows, warnings = rows + found, warnings + notices
    return conv_cases(with_distinct_tables(rows), options), warnings


def _compared_setting(options: Options) -> str | None:
    settings = settings_of(options)
    for name in ("runtime", "provider"):
        if len({getattr(each, name) for each in settings}) > 1:
            return name
    return None
