"""The result file, and the views of it."""

import csv
import io
import json
import os
import re
import shutil

import pytest
from markdown_it import MarkdownIt

import ortbench_native
from ortbench_native.results.result_file import to_json
from support import QUICK, ROOT
from tiny_models import build

SAMPLES = sorted((ROOT / "tests" / "samples").glob("format-*.json"))
SAMPLE = ROOT / "tests" / "samples" / "format-1-run.json"


def is_within(saved, loaded):
    if isinstance(saved, dict):
        return all(key in loaded and is_within(value, loaded[key]) for key, value in saved.items())
    if isinstance(saved, list):
        return len(saved) == len(loaded) and all(map(is_within, saved, loaded))
    return saved == loaded


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.name)
def test_every_released_format_opens_whole(cli, sample):
    loaded = json.loads(to_json(ortbench_native.load_results(sample)))
    assert is_within(json.loads(sample.read_bytes()), loaded)
    for flags in ((), ("--csv", "-"), ("--markdown", "-")):
        assert re.search(
            "example:|bert-base-cased|custom|recording-format", cli("report", sample, *flags).out
        )


def test_report_shows_what_run_showed(cli, dense, tmp_path):
    files = [f"--{kind}={tmp_path}/r.{kind}" for kind in ("json", "csv", "markdown")]
    ran = cli("run", dense, "--runs", 60, *files)
    assert cli("report", tmp_path / "r.json") == ran
    for kind in ("json", "csv", "markdown"):
        again = cli("report", tmp_path / "r.json", f"--{kind}", "-").out
        assert again == (tmp_path / f"r.{kind}").read_text("utf-8")
    (row,) = csv.DictReader(io.StringIO((tmp_path / "r.csv").read_text()))
    (result,) = ortbench_native.load_results(tmp_path / "r.json").results
    assert (int(row["p50_ns"]), row["inputs"]) == (result.latency_ns.p50, "x=1x4")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it(tmp_path, encoding):
    text = json.dumps(json.loads(SAMPLE.read_bytes()), indent=2).replace("\n", "\r\n")
    (tmp_path / "r.json").write_bytes(text.encode(encoding))
    assert ortbench_native.load_results(tmp_path / "r.json") == ortbench_native.load_results(SAMPLE)


@pytest.mark.parametrize(
    ("damage", "word"),
    [
        (lambda text: "", "damaged"),
        (lambda text: text[:900], "damaged"),
        (lambda text: "[]", "not a result file"),
        (lambda text: text.replace('"p50":', '"p50":-'), "p50"),
        (lambda text: text.replace('"schema_version": 1', '"schema_version": 2'), "upgrade"),
    ],
)
def test_a_bad_result_file_gets_one_line(cli, tmp_path, damage, word):
    (tmp_path / "r.json").write_text(damage(SAMPLE.read_text("utf-8")), "utf-8")
    cli("report", tmp_path / "r.json").assert_refused(2, word)


def test_fields_that_contradict_each_other_get_one_line(cli, tmp_path):
    report = json.loads(SAMPLE.with_name("format-1-conv.json").read_bytes())
    report["comparisons"] = []
    for row in report["results"]:
        row["conv"] = None  # a measured convolution always has these figures
    (tmp_path / "r.json").write_text(json.dumps(report))
    cli("report", tmp_path / "r.json", "--html", tmp_path / "r.html").assert_refused(2, "damaged")


def test_several_files(cli, tmp_path):
    files = SAMPLE, SAMPLE.with_name("format-1-compare.json")
    rows = [result.id for file in files for result in ortbench_native.load_results(file).results]
    table = csv.DictReader(io.StringIO(cli("report", *files, "--csv", "-").out))
    assert [row["id"].lstrip("'") for row in table] == rows
    cli("report", *files, "--json", tmp_path / "r.json").assert_refused(2, "one command's work")


def test_a_report_cannot_overwrite_its_own_source(cli, tmp_path):
    shutil.copy(SAMPLE, tmp_path / "r.json")
    cli("report", tmp_path / "r.json", "--csv", tmp_path / "r.json").assert_refused(2, "overwrite")


def test_links_modes_and_devices_survive_being_written(cli, tmp_path):
    (tmp_path / "real.csv").touch(0o600)
    (tmp_path / "link.csv").symlink_to("real.csv")
    assert cli("report", SAMPLE, "--csv", tmp_path / "link.csv", "--json", os.devnull).status == 0
    assert (tmp_path / "link.csv").is_symlink()
    assert (tmp_path / "real.csv").stat().st_mode & 0o777 == 0o600
    assert (tmp_path / "real.csv").read_text().startswith("id,")


def test_users_text_stays_text(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name, port = "=cmd()|<script>*a*.onnx", "[bold]x|`y`[/z]\x1b[2J"
    proto = build("g (float[2] x) => (float[2] y) { y = Neg(x) }")
    proto.graph.input[0].name = proto.graph.node[0].input[0] = port
    (tmp_path / name).write_bytes(proto.SerializeToString())
    ran = cli("run", name, *QUICK, "--csv", "r.csv", "--markdown", "r.md")
    assert "[bold]x|`y`[/z]\\x1b[2J" in ran.out
    assert (
        next(csv.DictReader(io.StringIO((tmp_path / "r.csv").read_text())))["model"] == f"'{name}"
    )
    page = MarkdownIt().enable("table").render((tmp_path / "r.md").read_text("utf-8"))
    assert "<h3>=cmd()|&lt;script&gt;*a*.onnx takes" in page
    assert "<td>[bold]x|`y`[/z]\\x1b[2J</td>" in page


def test_a_file_name_that_is_not_utf_8(cli, dense, tmp_path):
    path = shutil.copy(dense, tmp_path / os.fsdecode(b"caf\xe9.onnx"))
    assert cli("run", path, *QUICK, "--json", "-").report["results"][0]["status"] == "ok"


def test_the_public_names():
    public = [
        "BenchmarkError",
        "Comparison",
        "GateError",
        "Report",
        "Result",
        "bisect",
        "compare",
        "fill",
        "generate",
        "load_results",
        "optimize",
        "profile",
        "record",
        "run",
        "study",
        "tune",
    ]
    assert ortbench_native.__all__ == public
    assert [getattr(ortbench_native, name).__name__ for name in public] == public
