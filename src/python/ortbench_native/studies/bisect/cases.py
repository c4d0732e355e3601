"""Expands the range of a bisection into one case for each version, oldest first."""

from msgspec.structs import replace

from ... import engines
from ...core.case import Case
from ...core.errors import UsageError
from ...core.text import plural
from ...engines.loader import loader_class
from ...models import commits
from ...targets.local import LocalTarget
from ..grouping import one_model
from ..options import Options, cases_of, is_range

_MOST_VERSIONS = 200


def versions_of(model: str, options: Options, git: str | None) -> dict[str, Case]:
    runtimes = options.get("runtime", ())
    spans_runtimes = len(runtimes) > 1 or any(is_range(each) for each in runtimes)
    if spans_runtimes == (git is not None):
        raise UsageError(
            "give one range: --runtime 1.20.1.. for releases, or --git A..B for commits"
        )
    if git is not None:
        if not is_range(git) or git.startswith("..") or "..." in git:
            raise UsageError(f"--git needs a range such as v1.0..HEAD, not '{git}'")
        first, _, last = git.partition("..")
        names = commits.versions_between(model, first, last or "HEAD")
        _check_count(len(names), f"{git} holds {plural(len(names), 'version')} of {model}")
        return {
            commit: _tagged(_only_case(options, name), commit) for commit, name in names.items()
        }
    choices = list(dict.fromkeys(choice for text in runtimes for choice in _runtimes(text)))
    _check_count(
        len(choices), f"--runtime {','.join(runtimes)} holds {plural(len(choices), 'release')}"
    )
    model = one_model(model)
    return {choice: _only_case(options | {"runtime": (choice,)}, model) for choice in choices}


def _runtimes(text: str) -> list[str]:
    if not is_range(text):
        return [text]
    first, last = text.split("..", 1)
    return loader_class(engines.default())(LocalTarget()).versions_between(first, last)


def _check_count(count: int, what: str) -> None:
    if count < 2:
        raise UsageError(
            f"{what}, so there is nothing to compare; widen it, with the older end first"
        )
    if count > _MOST_VERSIONS:
        raise UsageError(f"{what}, and the limit is {_MOST_VERSIONS}; narrow the range")


def _only_case(options: Options, model: str) -> Case:
    case, *others = cases_of(options, [model])
    if others:
        raise UsageError("bisect follows one case; give each size and setting one value")
    return case


def _tagged(case: Case, commit: str) -> Case:
    return replace(case, workload=replace(case.workload, tags={"commit": commit}))
