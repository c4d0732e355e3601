"""The manual's commands and examples run, and it names only what exists."""

import re
import shlex
from importlib.metadata import requires

import pytest

from ortbench_native import Comparison, Report, Result
from ortbench_native.analysis import stopping
from ortbench_native.cli.compat.perf_test import flags as perf_test_flags
from ortbench_native.cli.main import build_parser
from support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MANUAL = "\n".join(page.read_text("utf-8") for page in PAGES)


def blocks(page):
    return re.findall(r"```(sh|python)\n(.*?)```", page.read_text("utf-8"), re.S)


def commands(block):
    lines = block.splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("ortbench ")]


@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.name)
def test_commands_and_examples_run(page, cli, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(stopping, "BUDGET_NS", 30_000_000)
    for language, block in blocks(page):
        if language == "python":
            exec(block, {})
        for words in commands(block):
            if "webgpu" in " ".join(words):
                request.getfixturevalue("webgpu")
            ran = cli(*words, *(["--budget", "2"] if words[0] == "tune" else []))
            # A stall on a busy machine can put every setting beyond a bound.
            assert ran.status == 0 or "No setting met the bound" in ran.out, (words, ran.err)
            assert ran.out


def test_the_manual_and_the_parser_have_the_same_flags():
    parsers = build_parser()[1].values()
    real = {flag for parser in parsers for flag in parser._option_string_actions if len(flag) > 2}
    real |= {f"--{name}" for name in perf_test_flags.FLAGS if len(name) > 1}
    named = set(re.findall(r"(?<![\w-])--(?!benchmark_)[a-z][\w-]+", MANUAL))
    assert named - {"--no-deps", "--body-file"} == real


def test_the_options_of_perf_test_are_the_parsers():
    assert (ROOT / "docs/perf-test.md").read_text("utf-8").endswith(perf_test_flags.option_tables())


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
