"""Bad input gets one line, a non-zero exit, and no traceback."""

import subprocess

import pytest

import ortbench_native
from support import QUICK


@pytest.mark.parametrize(
    ("flags", "word"),
    [
        ("--runs 0", "--runs"),
        ("--runs -3", "--runs"),
        ("--runs 5 --duration 1", "give one"),
        ("--runs 2 --processes 3", "total"),
        ("--duration 0", "--duration"),
        ("--duration nan", "--duration"),
        ("--warmup -1", "--warmup"),
        ("--batch 0", "--batch"),
        ("--batch 1,,2", "--batch"),
        ("--threads 0", "'default'"),
        ("--threads 99999", "--threads"),
        ("--batch 4000000000000", "memory"),
        ("--dim bach=2", "did you mean 'batch'"),
        ("--dim batch", "NAME=VALUE"),
        ("--dim batch=2 --batch 3", "give one size"),
        ("--shape z=1x4", "no input 'z'"),
        ("--shape x=1x5", "[batch, 4]"),
        ("--shape x=1,4", "joined by x"),
        ("--shape x=1x-4", "1x3x224x224"),
        ("--input z=1", "no input 'z'"),
        ("--input x=3..1", "--input x"),
        ("--input x=[1,2]", "[batch, 4]"),
        ("--input x=absent.npy", "absent.npy"),
        ("--data absent", "does not exist"),
        ("--data . --random-inputs", "--random-inputs"),
        ("--inter-threads 2", "--execution-mode parallel"),
        ("--affinity 1;2", "--threads 3"),
        ("--cores 4000", "not available"),
        ("--custom-ops absent.so", "absent.so"),
        ("--spinning off --config session.intra_op.allow_spinning=1", "contradicts"),
        ("--engine python --streams 2", "native"),
        ("--runtime 1.17.3", "too old"),
        ("--runtime absent.so", "no ONNX Runtime library"),
        ("--json absent/out.json", "cannot be written"),
        ("--csv .", "folder"),
        ("--json - --csv -", "same place"),
        ("--json out --csv out", "same place"),
        ("--json m0/model.onnx", "overwrite"),
        ("--thread 2", "unrecognized"),
    ],
)
def test_bad_flags(cli, dense, monkeypatch, tmp_path, flags, word):
    monkeypatch.chdir(tmp_path)
    ran = cli("run", dense, *flags.split())
    ran.assert_refused(2, word)
    assert ran.out == ""
    assert [path.name for path in tmp_path.iterdir()] == ["m0"]


@pytest.mark.parametrize(
    ("name", "word"),
    [("absent.onnx", "no such file"), ("example:none", "example:cnn"), ("hf:owner", "OWNER/REPO")],
)
def test_bad_model_names(cli, name, word):
    cli("run", name).assert_refused(2, word)


@pytest.mark.parametrize(
    ("content", "word"),
    [
        (b"", "empty"),
        (b"some notes\n", "not a valid ONNX"),
        (b"\x08\x07", "not a valid ONNX"),
        (b"PK\x03\x04....", "PyTorch"),
        (b"<!DOCTYPE html>", "web page"),
        (b"\x14\x00\x00\x00ORTM" + bytes(40), "cannot load"),
    ],
)
def test_files_that_are_no_model(cli, tmp_path, content, word):
    (tmp_path / "m.onnx").write_bytes(content)
    cli("run", tmp_path / "m.onnx").assert_refused(1, word)


def test_every_truncation_is_refused(dense, tmp_path):
    content = dense.read_bytes()
    (tmp_path / "cuts").mkdir()
    for length in range(len(content)):
        (tmp_path / "cuts" / f"{length}.onnx").write_bytes(content[:length])
    results = ortbench_native.run(tmp_path / "cuts", runs=1).results
    assert [result.status for result in results] == ["failed"] * len(content)


def test_a_fixed_batch_is_not_relabelled(cli):
    cli("run", "example:tiny", "--batch", 8).assert_refused(2, "no dynamic batch axis")
    assert cli("run", "example:tiny", "--batch", 1, *QUICK).status == 0


OLD_RUNTIME = """
static const void* table(unsigned) { return nullptr; }
static const char* version() { return "1.16.3"; }
static const void* base[] = {(void*)table, (void*)version};
extern "C" const void* OrtGetApiBase() { return base; }
"""


@pytest.mark.parametrize(
    ("source", "word"),
    [(OLD_RUNTIME, "1.16.3"), ("int x;", "not ONNX Runtime"), (None, "cannot load")],
)
def test_libraries_that_will_not_do(cli, dense, tmp_path, source, word):
    library = tmp_path / "library.so"
    library.write_text("text")
    if source:
        command = ["c++", "-shared", "-fPIC", "-xc++", "-", "-o", library]
        subprocess.run(command, input=source.encode(), check=True)
    cli("run", dense, "--runtime", library).assert_refused(1, word, str(library))


@pytest.mark.parametrize(
    "options", [{"runs": 0}, {"threads": "many"}, {"colour": 1}, {"dim": {"batch": []}}]
)
def test_the_api_raises_on_a_wrong_request(dense, options):
    with pytest.raises(ortbench_native.BenchmarkError):
        ortbench_native.run(dense, **options)


def test_inspect_writes_a_name_that_is_not_utf_8_as_json(cli, model):
    path = model("g (float[2] inpuQ) => (float[2] y) { y = Neg(inpuQ) }")
    path.write_bytes(path.read_bytes().replace(b"inpuQ", b"inpu\xff"))
    assert cli("inspect", path, "--json", "-").report["inputs"][0]["name"].startswith("inpu")
