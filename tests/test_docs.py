"""The manual's commands and examples run, and it names only what exists."""

import re
import runpy
import shlex
from importlib.metadata import requires

import pytest

from manual import EXTENDING, PAGES, blocks, commands
from ortbench_native import Comparison, Report, Result
from ortbench_native.__main__ import COMMANDS
from ortbench_native.cli.parser import build_parser
from ortbench_native.compat.perf_test import flags as perf_test_flags
from ortbench_native.results.records import (
    Agreement,
    Conditions,
    OutputAgreement,
    Peak,
    Profile,
    ProfiledNode,
)
from ortbench_native.stats import stopping
from support import ROOT

MANUAL = "\n".join(page.read_text("utf-8") for page in PAGES)
OTHER_PROGRAMS_FLAGS = {
    "--no-deps",
    "--target",
    "--body-file",
    "--relay",
    "--forks",
    "--adapter",
    "--file",
}
LOCAL_PAGES = [page for page in PAGES if blocks(page) and page.name != "devices.md"]


@pytest.mark.parametrize("page", LOCAL_PAGES, ids=lambda page: page.name)
@pytest.mark.slow
def test_commands_and_examples_run(page, cli, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(stopping, "BUDGET_NS", 30_000_000)
    for language, block in blocks(page):
        if language == "python":
            exec(block, {})
        for words in commands(block):
            if "webgpu" in " ".join(words):
                request.getfixturevalue("webgpu")
            ran = cli(*words, *(["--budget", "8"] if words[0] == "tune" else []))
            # A stall on a busy machine can put every setting beyond a bound.
            # With this test's short budget, a bound may also stay unsettled.
            is_missed = any(each in ran.out for each in ("No setting met", "MISSES", "NOT SHOWN"))
            assert ran.status == 0 or is_missed, (words, ran.err)
            assert ran.out


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "console")], ids=lambda p: p.name)
def test_a_command_that_is_shown_with_its_output_has_one_and_still_parses(page):
    parser = build_parser(COMMANDS)[0]
    for _, block in blocks(page, "console"):
        assert not block.splitlines()[-1].startswith("$ ")
        for line in re.findall(r"^\$ ortbench (.*)", block, re.M):
            words = shlex.split(line)
            if "--" in words:  # what follows is the recorded program's
                words = words[: words.index("--")]
            if words[0] != "perf-test":  # it reads its own flags
                parser.parse_args(words)


def test_a_command_that_takes_minutes_is_at_least_planned(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ((_, block),) = blocks(ROOT / "docs/transformers.md", "text")
    (words,) = commands(block)
    assert cli(*words, "--dry-run").status == 0


def test_the_manual_and_the_parser_have_the_same_flags():
    parsers = build_parser(COMMANDS)[1].values()
    real = {flag for parser in parsers for flag in parser._option_string_actions if len(flag) > 2}
    real |= {f"--{name}" for name in perf_test_flags.FLAGS if len(name) > 1}
    named = set(re.findall(r"(?<![\w-])--(?!benchmark_)[a-z][\w-]+", MANUAL))
    assert named - OTHER_PROGRAMS_FLAGS == real


@pytest.mark.parametrize("name", ["options", "warnings"])
def test_a_generated_page_is_up_to_date(name):
    script = runpy.run_path(str(ROOT / f"docs/update_{name}.py"))
    assert script["PAGE"].read_text("utf-8") == script["updated_page"]()


def test_every_field_of_the_result_file_is_described():
    records = (
        Report,
        Result,
        Comparison,
        Agreement,
        OutputAgreement,
        Conditions,
        Profile,
        ProfiledNode,
        Peak,
    )
    fields = {name for record in records for name in record.__struct_fields__}
    assert fields <= set(re.findall(r"`(\w+)`", (ROOT / "docs/results.md").read_text("utf-8")))


def test_links_lead_somewhere():
    for page in (*PAGES, EXTENDING):
        for target, anchor in re.findall(r"\]\(([\w/.-]*)#?([\w-]*)\)", page.read_text("utf-8")):
            text = (page.parent / (target or page.name)).read_text("utf-8", "replace")
            titles = re.findall(r"^#+ (.*)", text.lower(), re.M)
            anchors = [re.sub(r"[^\w-]", "", title.replace(" ", "-")) for title in titles]
            assert not anchor or anchor in anchors


def test_the_install_line_for_gpu_users_has_every_other_dependency():
    needed = {
        re.match(r"[\w-]+", line)[0] for line in requires("ortbench_native") if "extra" not in line
    }
    listed = shlex.split(re.search(r"pip install (.*huggingface_hub.*)", MANUAL)[1])
    assert {re.match(r"[\w-]+", name)[0] for name in listed} == needed - {"onnxruntime"}
