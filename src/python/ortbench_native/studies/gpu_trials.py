"""Short trials that `tune` makes on a GPU. They give no rows."""

from msgspec.structs import replace

from ..analysis.tuning import changed
from ..core.case import Case
from ..core.errors import BenchmarkError
from ..core.text import difference
from ..records import Notice
from .compare import Paired
from .study import Method, Study


def failure_of(study: Study, case: Case) -> BenchmarkError | None:
    method = Method()
    method.watches_gpu = False
    group = study.group([replace(case, plan=replace(case.plan, runs=1, warmup=0))], method)
    study.measure(group, method)
    return group.sides[0].error


def tf32_effect(study: Study, case: Case) -> Notice | None:
    """TF32 trades exactness for speed, so it is the user's choice and no part of the search."""
    if "use_tf32" in case.settings.provider_options:
        return None
    case = replace(case, plan=replace(case.plan, duration=0.3, processes=3))
    method = Paired()
    method.watches_gpu = False
    group = study.group([changed(case, {"provider_options": {"use_tf32": "0"}}), case], method)
    study.measure(group, method)
    for each in method.conclude(group).comparisons:
        if each.outputs and each.outputs.max_abs_error:
            speed = (
                difference(each.ratio)
                if each.verdict in ("faster", "slower")
                else "not clearly faster"
            )
            return Notice(
                "tf32_effect",
                f"TF32 is on, as is the default: it makes this model {speed}, and moves its "
                f"outputs by up to {each.outputs.max_abs_error:.2g}; add --provider-option "
                "use_tf32=0 to tune for exact float32",
            )
    return None
