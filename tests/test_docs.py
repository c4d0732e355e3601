"""The manual's commands and examples run, and it names only what exists."""

import re
import shlex
from importlib.metadata import requires

import pytest

from ortbench_native import Comparison, Report, Result
from ortbench_native.analysis import stopping
from ortbench_native.cli.main import build_parser
from support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MANUAL = "\n".join(page.read_text("utf-8") for page in PAGES)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.S)


def commands(page):
    lines = (line for block in blocks(page, "sh") for line in block.splitlines())
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("ortbench ")]


@pytest.mark.parametrize("page", list(filter(commands, PAGES)), ids=lambda page: page.name)
def test_commands_and_examples_run(page, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(stopping, "BUDGET_NS", 30_000_000)
    for words in commands(page):
        ran = cli(*words, *(["--budget", "2"] if words[0] == "tune" else []))
        # A stall on a busy machine can put every setting beyond a bound.
        assert ran.status == 0 or "No setting met the bound" in ran.out, (words, ran.err)
        assert ran.out
    for example in blocks(page, "python"):
        exec(example, {})


def test_the_manual_and_the_parser_have_the_same_flags():
    parsers = build_parser()[1].values()
    real = {flag for parser in parsers for flag in parser._option_string_actions if len(flag) > 2}
    assert (
        set(re.findall(r"(?<![\w-])--[a-z][a-z-]+", MANUAL)) - {"--no-deps", "--body-file"} == real
    )


def test_every_field_of_the_result_file_is_described():
    fields = {name for record in (Report, Result, Comparison) for name in record.__struct_fields__}
    assert fields <= set(re.findall(r"`(\w+)`", (ROOT / "docs/results.md").read_text("utf-8")))


def test_links_lead_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\(([\w/.]*)#?([\w-]*)\)", page.read_text("utf-8")):
            headings = re.findall(
                r"^#+ (.*)", (page.parent / (target or page.name)).read_text("utf-8"), re.M
            )
            assert not anchor or anchor in [title.lower().replace(" ", "-") for title in headings]


def test_the_install_line_for_gpu_users_has_every_other_dependency():
    needed = {
        re.match(r"[\w-]+", line)[0] for line in requires("ortbench_native") if "extra" not in line
    }
    listed = shlex.split(re.search(r"pip install (.*huggingface_hub.*)", MANUAL)[1])
    assert {re.match(r"[\w-]+", name)[0] for name in listed} == needed - {"onnxruntime"}
