"""The commands, as Python functions.

Their keywords are the commands' flags, and lists sweep. A case that fails is a result whose status
is "failed". A wrong request raises BenchmarkError. After Ctrl-C or a lost link, the exception's
`report` holds what was measured.
"""

from __future__ import annotations

import io
import os
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from msgspec.structs import asdict

from . import engines
from .core.errors import BenchmarkError, GateError, UsageError
from .core.files import NEVER_OVERWRITTEN, user_path, write_atomically
from .core.schema import OPTIONS
from .core.text import listing, plural
from .models import in_memory
from .models.discovery import find_models
from .report import formats, terminal
from .report.formats.csv import table_of
from .report.labels import setting_text
from .results import records, result_file
from .results.result_file import is_result_file
from .results.superseded import replace_result_file
from .results.warnings import Audience
from .studies import STUDIES
from .studies.declaration import declaration_of
from .studies.frontend import Frontend, call_study
from .studies.views import view_of

if TYPE_CHECKING:
    from onnx import ModelProto
    from typing_extensions import Unpack

    from .core.keywords import GenerationKeywords, Keywords

# The callable is a torch.nn.Module, whose package is optional.
Model: TypeAlias = "str | os.PathLike[str] | bytes | ModelProto | Callable[..., Any]"
LossChoice: TypeAlias = "str | Callable[[dict[str, Any], dict[str, Any]], Any] | None"


class Report(records.Report, frozen=True, kw_only=True):
    """The fields of a result file, with ways to show and save them."""

    def __str__(self) -> str:
        return self._text(has_details=False)

    def details(self) -> str:
        """The text with every table and figure, as --details shows it."""
        return self._text(has_details=True)

    def _text(self, has_details: bool) -> str:
        view, stream = view_of(self), io.StringIO()
        width = shutil.get_terminal_size((120, 0)).columns
        parts = [*view.answer(has_details), *view.problems(), *view.gate_lines()]
        terminal.show(parts, stream, width)
        return stream.getvalue().rstrip()

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> str:
        from .report.formats.html import fragment  # Jinja is slow to import

        view = view_of(self)
        return fragment([*view.answer(has_details=True), *view.gate_lines(), *view.problems()])

    def rows(self) -> list[dict[str, Any]]:
        """The rows of the CSV format, as `pandas.DataFrame` takes them."""
        columns, rows = table_of([view_of(self)])
        return [{name: _cell_value(row.get(name)) for name in columns} for row in rows]

    def save(self, path: str | os.PathLike[str], format: str | None = None) -> None:
        """The format is json, csv, markdown, html or an export. By default, the suffix says."""
        file = user_path(os.fspath(path))
        suffix, known = file.suffix.lower(), [*formats.summaries(), *formats.EXPORTS]
        name = format or {".md": "markdown", ".htm": "html"}.get(suffix, suffix[1:])
        if name not in known:
            raise UsageError(f"there is no format '{name}'; give `format` one of {listing(known)}")
        if suffix in NEVER_OVERWRITTEN or (name != "json" and is_result_file(file)):
            raise UsageError(f"{file} is a model's or a result's file; give another name")
        if name == "json":
            replace_result_file(file, self)
        else:
            write_atomically(file, formats.render(name, view_of(self)))


def _cell_value(value: object) -> object:
    return setting_text(value) if isinstance(value, dict | tuple) else value


def load_results(path: str | os.PathLike[str]) -> Report:
    """Read a result file, with every row that a killed command had finished."""
    return Report(**asdict(result_file.load_results(path)))


def run(
    models: Model | Iterable[Model], /, *, bound: str | None = None, **options: Unpack[Keywords]
) -> Report:
    """Time models, as `ortbench run` does. `bound` is a latency to keep, such as "p99=20ms"."""
    is_list = isinstance(models, Iterable) and not isinstance(models, str | bytes | bytearray)
    all_models: Any = models if is_list and not engines.for_object(models) else [models]
    return study("run", *all_models, bound=bound, **options)


def compare(
    *models: Model,
    margin: float | None = None,
    metric: str | None = None,
    vs: Keywords | Sequence[Keywords] = (),
    layers: bool = False,
    loss: LossChoice = None,
    max_loss: float | None = None,
    fail_if_slower: float | None = None,
    fail_if_worse: Mapping[str, float] | None = None,
    fail_if_different: bool = False,
    **options: Unpack[Keywords],
) -> Report:
    """Compare models, one model's settings or saved results, as `ortbench compare` does.

    The first is the baseline. `margin` and the limits are shares: 0.01 is 1%. `metric` is what to
    compare, such as "p99". Unless the limits are shown to hold, it raises GateError.
    """
    limits = {
        "fail_if_slower": fail_if_slower,
        "fail_if_worse": fail_if_worse,
        "fail_if_different": fail_if_different,
    }
    verdicts = {"margin": margin, "metric": metric, "loss": loss, "max_loss": max_loss, **limits}
    return study("compare", *models, vs=vs, layers=layers, **verdicts, **options)


def generate(
    *models: str | os.PathLike[str],
    margin: float | None = None,
    metric: str | None = None,
    loss: LossChoice = None,
    max_loss: float | None = None,
    fail_if_slower: float | None = None,
    fail_if_worse: Mapping[str, float] | None = None,
    fail_if_different: bool = False,
    **options: Unpack[GenerationKeywords],
) -> Report:
    """Time token generation, as `ortbench generate` does. Several models are compared."""
    limits = {
        "fail_if_slower": fail_if_slower,
        "fail_if_worse": fail_if_worse,
        "fail_if_different": fail_if_different,
    }
    verdicts = {"margin": margin, "metric": metric, "loss": loss, "max_loss": max_loss, **limits}
    return study("generate", *models, **verdicts, **options)


def profile(
    *models: Model, trace: str | os.PathLike[str] | None = None, **options: Unpack[Keywords]
) -> Report:
    """Show where a model's time goes, or what explains two sides' difference."""
    return study("profile", *models, trace=trace, **options)


def tune(
    model: Model,
    /,
    *,
    objective: Literal["latency", "throughput", "memory", "cold-start"] | None = None,
    bound: str | None = None,
    budget: float | None = None,
    **options: Unpack[Keywords],
) -> Report:
    """Find a model's best settings within `budget` seconds, as `ortbench tune` does."""
    return study("tune", model, objective=objective, bound=bound, budget=budget, **options)


def optimize(
    model: Model,
    /,
    *,
    output: str | os.PathLike[str],
    max_loss: float | None = None,
    loss: LossChoice = None,
    objective: Literal["latency", "throughput", "size", "memory", "cold-start"] | None = None,
    budget: float | None = None,
    recipe: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    **options: Unpack[Keywords],
) -> Report:
    """Write the best model within `max_loss`, as `ortbench optimize` does.

    If nothing beats the original, the report's `optimization.file` is None.
    """
    search = {"objective": objective, "budget": budget, "recipe": recipe, "overwrite": overwrite}
    return study(
        "optimize", model, output=output, max_loss=max_loss, loss=loss, **search, **options
    )


def bisect(
    model: Model,
    /,
    *,
    git: str | None = None,
    metric: str | None = None,
    margin: float | None = None,
    **options: Unpack[Keywords],
) -> Report:
    """Find where the time changed, over `runtime="1.20.1.."` or over `git="v1.0..HEAD"`."""
    return study("bisect", model, git=git, metric=metric, margin=margin, **options)


def study(name: str, /, *models: Model, **options: Any) -> Report:
    """Do what the command `ortbench NAME` does, for any command that is a study."""
    if name not in STUDIES:
        raise UsageError(f"there is no study '{name}'; use one of {listing(STUDIES, 20)}")
    declaration = declaration_of(name)
    max_models = {0: 0, 1: 1, "?": 1}.get(declaration.models, len(models))
    if len(models) > max_models:
        raise UsageError(
            f"{name} takes at most {plural(max_models, 'model')}; leave the others out"
        )
    audience = Audience(name, frozenset(declaration.options), is_python=True)
    try:
        data, arrays = options.get("data"), []
        if isinstance(data, Iterable) and not isinstance(data, str | bytes):
            arrays = [data] if isinstance(data, Mapping) else list(data)
            options["data"] = in_memory.folder_for(arrays)
        names = _model_names(models, arrays, options) or (
            [] if declaration.models in (0, "?", "*") else find_models([])
        )
        frontend = Frontend(name, audience, options.get("label"))
        report = Report(**asdict(call_study(names, options, frontend)))
    except (BenchmarkError, KeyboardInterrupt) as stop:
        if measured := vars(stop).get("report"):
            vars(stop)["report"] = Report(**asdict(measured))
        if isinstance(stop, BenchmarkError):
            stop.args = (_with_keywords(str(stop), {*OPTIONS, *declaration.options}),)
        raise
    if report.gate and report.gate.status != "passed":
        reasons = ". ".join(each.removeprefix("error: ") for each in report.gate.reasons)
        error = GateError(_with_keywords(reasons, declaration.options))
        error.report = report
        raise error
    return report


def _with_keywords(message: str, keywords: Iterable[str]) -> str:
    """Rewrites the flags in an error message as Python keywords: --free-dim becomes `free_dim`."""
    by_flag = {f"--{name.replace('_', '-')}": f"`{name}`" for name in keywords}
    words = ((word, word.strip("(),.:;")) for word in message.split(" "))
    return " ".join(word.replace(bare, by_flag.get(bare, bare)) for word, bare in words)


def _model_names(
    models: Sequence[Any], arrays: Sequence[Mapping[str, Any]], options: Mapping[str, Any]
) -> list[str]:
    savers = list(map(engines.for_object, models))
    names = {
        place: os.fsdecode(model) if _is_path(model) else in_memory.name_for(model)
        for place, model in enumerate(models)
        if savers[place] is None
    }
    files = list(names.values())
    for place, engine in enumerate(savers):
        if engine:
            from .studies.model_objects import name_for_object  # it imports NumPy, which is slow

            names[place] = name_for_object(models[place], engine, files, arrays, options)
    return [names[place] for place in range(len(models))]


def _is_path(model: object) -> bool:
    """Tells a file name from the bytes of a serialised model.

    A serialised model starts with a control character, which a file name does not, or has the ORT
    format's marker.
    """
    if isinstance(model, bytes):
        return model[:1] >= b"!" and b"ORTM" not in model[:8]
    return isinstance(model, str | os.PathLike)
