"""No command destroys a file that it reads or a measured row, or reads the wrong rows."""

import json
import shutil
import signal

import numpy as np
import pytest

from ortbench_native import load_results
from support import QUICK, start, wait_for
from tiny_models import DENSE, build, detach, floats

POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 48\n"


@pytest.fixture
def external(model):
    """A model whose weights lie beside it, under a name that says nothing."""
    proto = build(DENSE, w=floats(4, 3))
    content = detach(proto.graph.initializer[0], "weights")
    path = model(proto)
    path.with_name("weights").write_bytes(content)
    return path


def sweep(cli, dense, path, batches="1,2,3", *flags):
    ran = cli("run", dense, *QUICK, "--batch", batches, "--json", path, *flags)
    assert ran.status == 0, ran.err
    return load_results(path)


def batches_in(path):
    return [row.workload.batch for row in load_results(path).results]


@pytest.fixture
def killed(dense, tmp_path):
    """The file of a sweep that was killed, with its journal beside it."""
    path, batches = tmp_path / "new.json", ",".join(map(str, range(10, 900)))
    process = start("run", dense, *QUICK, "--batch", batches, "--json", path)
    journal = tmp_path / "new.json.journal"
    wait_for(lambda: journal.exists() and journal.read_bytes().count(b"\n") > 3)
    process.send_signal(signal.SIGKILL)
    process.communicate()
    return path


@pytest.mark.parametrize("flag", ["--json", "--csv", "--html", "--markdown"])
@pytest.mark.parametrize("command", ["run", "compare", "tune", "profile", "overhead"])
def test_external_weights_are_not_overwritten(cli, external, command, flag):
    weights = external.with_name("weights")
    content = weights.read_bytes()
    models = [external] * (2 if command == "compare" else 1)
    cli(command, *models, flag, weights).assert_refused(2, "overwrite an input")
    assert weights.read_bytes() == content


def test_nothing_else_that_is_read_is_overwritten(cli, external, tmp_path):
    weights, link, table = external.with_name("weights"), tmp_path / "link", tmp_path / "t.csv"
    link.symlink_to(weights)
    table.write_text("Cpg,Fpg,I,K\n1,1,4,1\n")
    (library := tmp_path / "libops.so.1").write_bytes(b"library")
    np.save(tmp_path / "x.npy", floats(1, 4))
    (tmp_path / "x.json").symlink_to(tmp_path / "x.npy")
    (config := tmp_path / "config.json").write_text("{}")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    for words in (
        ("run", external.parent, "--json", link),
        ("compare", f"{tmp_path}/m*/*.onnx", "--threads", "1,2", "--csv", weights),
        ("inspect", external, "--json", weights),
        ("profile", external, "--trace", weights),
        ("conv", "--from-model", external, "--json", weights),
        ("conv", table, "--csv", table),
        ("run", external, "--custom-ops", library, "--json", library),
        ("tune", external, "--runtime", library, "--json", library),
        ("run", external, "--data", tmp_path / "x.npy", "--json", tmp_path / "x.json"),
        ("device", "auto", external.parent, weights),
        ("transformers", "-m", tmp_path, "--json", config),
    ):
        cli(*words).assert_refused(2, "overwrite an input")
    assert cli("perf-test", "-I", "-m", "times", "-r", 1, external, weights).status != 0
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before


def test_a_result_file_is_not_turned_into_another_format(cli, dense, tmp_path):
    one, other = tmp_path / "r1.json", tmp_path / "r2.json"
    saved = [sweep(cli, dense, path) for path in (one, other)]
    # As `report --html r*.json` is expanded.
    cli("report", "--html", one, other).assert_refused(2, "result file")
    cli("inspect", dense, "--json", one).assert_refused(2, "result file")
    one.write_text(json.dumps(json.loads(one.read_bytes()), sort_keys=True), "utf-16")
    cli("run", dense, "--csv", one).assert_refused(2, "result file")
    assert [load_results(path) for path in (one, other)] == saved
    for _ in range(2):
        assert cli("report", one, "--html", tmp_path / "r.html").status == 0


def test_a_finished_sweep_is_kept_aside_once(cli, dense, tmp_path):
    path, aside = tmp_path / "r.json", tmp_path / "r.superseded-1.json"
    first = sweep(cli, dense, path)
    ran = cli("run", dense, *QUICK, "--batch", 4, "--json", path)
    assert str(aside) in ran.err
    assert (batches_in(path), load_results(aside)) == ([4], first)
    for _ in range(3):
        sweep(cli, dense, path, "4")
    assert [batches_in(each) for each in sorted(tmp_path.glob("r.*"))] == [[4], [1, 2, 3], [4]]


def test_converting_onto_a_result_file_keeps_its_rows(cli, dense, tmp_path):
    old, new = sweep(cli, dense, tmp_path / "a.json"), sweep(cli, dense, tmp_path / "b.json", "4")
    for _ in range(2):
        assert cli("report", tmp_path / "b.json", "--json", tmp_path / "a.json").status == 0
    assert list(map(load_results, sorted(tmp_path.glob("a.*")))) == [new, old]


def test_a_result_file_of_a_later_release_is_kept_aside(cli, dense, tmp_path):
    (tmp_path / "r.json").write_text(content := '{"schema_version": 99}')
    sweep(cli, dense, tmp_path / "r.json")
    assert (tmp_path / "r.superseded-1.json").read_text() == content


def test_a_second_command_on_one_file_is_refused(cli, dense, tmp_path):
    path = tmp_path / "r.json"
    (tmp_path / "link.json").symlink_to(path)
    first = start("run", dense, "--batch", "1,2,3", "--duration", 1, "--json", path)
    wait_for(path.exists)
    first.suspend()
    try:
        for name in ("r.json", "link.json"):
            ran = cli("run", dense, *QUICK, "--json", tmp_path / name)
            ran.assert_refused(2, "another ortbench command")
    finally:
        first.resume()
        first.communicate()
    assert (first.returncode, batches_in(path)) == (0, [1, 2, 3])
    assert sorted(each.name for each in tmp_path.iterdir()) == ["link.json", "m0", "r.json"]


def test_a_journal_counts_only_for_its_own_file(cli, dense, killed, tmp_path):
    journaled = batches_in(killed)
    assert len(journaled) > 3
    newer = sweep(cli, dense, tmp_path / "other.json", "1,2")
    shutil.copy(tmp_path / "other.json", killed)
    assert load_results(killed) == newer
    assert cli("compare", tmp_path / "other.json", killed).status == 0
    # The next command on that file loses the rows of neither.
    sweep(cli, dense, killed, "5", "--resume")
    kept = [batches_in(each) for each in tmp_path.glob("new.*")]
    assert sorted(kept) == [[1, 2], [5], journaled]


def test_a_journal_without_its_file_is_not_read_in_silence(cli, killed):
    killed.unlink()
    assert "new.json.journal is read" in cli("report", killed).err


@pytest.mark.parametrize("pattern", ["d [v2]/*.onnx", "d [v2]/m[0-9].onnx", "*/../d [v2]/*.onnx"])
def test_a_glob_in_a_folder_with_brackets(cli, dense, tmp_path, pattern):
    for name in ("d [v2]", "d v")[: 1 if pattern.startswith("*") else 2]:
        (tmp_path / name).mkdir()
        shutil.copy(dense, tmp_path / name / "m1.onnx")
    (row,) = cli("run", tmp_path / pattern, *QUICK, "--json", "-").report["results"]
    assert row["model"].endswith("d [v2]/m1.onnx")


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("m0/weights", ["run", "m0/model.onnx"]),
        ("m0/test_data_set_0/input_0.pb", ["run", "m0/model.onnx"]),
        ("x.npz", ["run", "m0/model.onnx", "--data", "x.npz"]),
        ("x.npy", ["run", "m0/model.onnx", "--input", "x=x.npy"]),
        ("ops.so", ["run", "m0/model.onnx", "--custom-ops", "ops.so"]),
        ("ort.so", ["run", "m0/model.onnx", "--runtime", "ort.so"]),
        ("m.pdiparams", ["run", "m.pdmodel"]),
        ("t.csv", ["conv", "t.csv"]),
        ("r.json", ["report", "r.json"]),
    ],
)
def test_an_lfs_pointer_is_named(cli, external, tmp_path, monkeypatch, name, words):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.pdmodel").touch()
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_bytes(POINTER)
    ran = cli(*words)
    assert ran.status in (1, 2)
    assert f"{name} is a Git LFS pointer" in ran.err


@pytest.mark.parametrize(
    ("given", "values"),
    [
        (["a=1=5"], ["5", None]),
        (["a=1=5", "a=2=0..9"], ["5", "0..9"]),
        (["a=2=v=1.npy"], [None, "given"]),
        (["a=2=v.npy"], [None, "given"]),
    ],
)
def test_an_equals_sign_in_an_inputs_name(cli, model, tmp_path, monkeypatch, given, values):
    monkeypatch.chdir(tmp_path)
    for name in ("v.npy", "v=1.npy"):
        np.save(name, np.float32([7]))
    path = model('g (float[1] "a=1", float[1] "a=2") => (float[1] y) { y = Add("a=1", "a=2") }')
    flags = [word for each in given for word in ("--input", each)]
    inputs = cli("run", path, *QUICK, *flags, "--json", "-").report["results"][0]["inputs"]
    assert [value and each["values"] for each, value in zip(inputs, values, strict=True)] == values


def test_scientific_notation_in_a_conv_table(cli, tmp_path):
    (table := tmp_path / "t.csv").write_text("Cpg;Fpg;I;K\n3E+00;6,40E+01;2.24E+02;1e0\n")
    plain = cli("conv", "Cpg=3,Fpg=64,I=224,K=1", "--runs", 1, "--json", "-").report
    found = cli("conv", table, "--runs", 1, "--json", "-").report
    assert found["results"][0]["model"] == plain["results"][0]["model"]
    table.write_text("Cpg,Fpg,I,K\n1.02E+03,1,1,1\n")
    cli("conv", table).assert_refused(2, "may have lost digits")
    table.write_text("Cpg,Fpg,I,K\n1.5E+00,1,1,1\n")
    cli("conv", table).assert_refused(2, "whole numbers")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_text_is_read_as_it_was_saved(cli, tmp_path, encoding):
    (table := tmp_path / "t.csv").write_text("name,Cpg,Fpg,I,K\ngröße €,1,1,4×4,1\n", encoding)
    assert "größe €" in cli("conv", table, "--dry-run").out
