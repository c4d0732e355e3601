"""Every warning is a row of one table, and its advice fits whoever reads it."""

import ast
import string

import pytest

from ortbench_native.core.schema import OPTIONS
from ortbench_native.results.records import Notice, Part
from ortbench_native.results.warning_table import WARNINGS
from ortbench_native.results.warnings import Audience, reworded, warning
from support import SOURCE


def advice(notice, *audience, **more):
    (fitted,) = reworded(Part(warnings=(notice,)), Audience(*audience, **more)).warnings
    return fitted.message.partition("; ")[2]


def test_advice_leaves_out_the_running_command_and_the_flags_that_it_lacks():
    busy = warning("machine_busy", cores=1)
    assert advice(busy, "run").startswith("stop it, or use 'ortbench compare'")
    assert advice(busy, "compare") == "stop it"
    spread = warning("processes_disagree", least=1, most=2, is_unpinned=True)
    assert advice(spread, "tune", frozenset({"cores"})) == "pin with --cores"
    assert advice(spread, "tune", frozenset()) == ""


def test_advice_leaves_out_what_the_user_has_done_already():
    spread = warning("processes_disagree", least=1, most=2, is_unpinned=False)
    assert advice(spread) == "use more --processes and a longer --duration"


def test_advice_for_python_names_keywords_and_functions():
    contention = warning("pools_contend", difference="2× slower")
    assert advice(contention, is_python=True) == (
        "try `spinning=False` or `pool='shared'`, or run `tune()`"
    )
    assert "`provider_option={'use_tf32': '0'}`" in advice(warning("tf32_outputs"), is_python=True)


def test_a_users_text_is_not_taken_for_a_template_or_a_flag():
    notice = warning("data_ignored", names="{flag.runs} --runs")
    (fitted,) = reworded(Part(warnings=(notice,)), Audience(is_python=True)).warnings
    assert "take {flag.runs} --runs, so" in fitted.message


@pytest.mark.parametrize("code", ["machine_busy", "from_another_release"])
def test_a_warning_that_was_saved_without_fields_keeps_its_text(code):
    assert advice(Notice(code, "seen; an old step"), "compare") == "an old step"


def placeholders(kind):
    steps = [(step, None) if isinstance(step, str) else step for step in kind.steps]
    found = {condition for _, condition in steps if condition}
    pending = [kind.seen, *(text for text, _ in steps)]
    while pending:
        for _, name, spec, _ in string.Formatter().parse(pending.pop()):
            if name:
                found.add(name)
                pending.append(spec)
    return found


def test_every_flag_in_the_table_exists():
    named = {name for kind in WARNINGS.values() for name in placeholders(kind)}
    flags = {name.removeprefix("flag.") for name in named if name.startswith("flag.")}
    assert flags - OPTIONS.keys() == {"budget", "metric", "resume"}


def test_the_source_gives_each_warning_with_exactly_its_fields():
    given = set()
    for path in SOURCE.rglob("*.py"):
        for call in ast.walk(ast.parse(path.read_text("utf-8"))):
            function = getattr(call, "func", None)
            name = getattr(function, "id", getattr(function, "attr", ""))
            assert name != "Notice" or path.name == "warnings.py", path
            is_ours = name == "warning" or getattr(function, "attr", "") == "warn"
            if is_ours and isinstance(call.args[0], ast.Constant):
                code, keywords = call.args[0].value, {each.arg for each in call.keywords}
                fields = {each for each in placeholders(WARNINGS[code]) if "." not in each}
                assert None in keywords or keywords == fields, (path, code)
                given.add(code)
    assert given == WARNINGS.keys()
