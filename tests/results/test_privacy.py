"""A result holds none of the user's values, and we keep and delete only our own files."""

import json
import os
import stat
import subprocess
import sys

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
import soundfile
from PIL import Image, PngImagePlugin

import ortbench_native
from data_readers import TOKENS, echo, save_tokenizer
from ortbench_native.core.cache import cache_entry, cache_root
from support import ORTBENCH, QUICK
from tiny_models import floats

WORD, NUMBER = "zebra-marker", 73_519_284_605
STRINGS = "g (string[n, 1] s) => (string[n, 1] t) { t = Identity(s) }"
INTEGERS = "g (int64[n, 2] x) => (int64[n, 2] out) { out = Neg(x) }"
APPLICATION = f"""
import numpy as np, onnxruntime as ort, sys
options, run = ort.SessionOptions(), ort.RunOptions()
options.add_session_config_entry("my.token", "{WORD}")
options.add_session_config_entry("session.licence", "{NUMBER}")
run.add_run_config_entry("my.user", "{WORD}")
ort.InferenceSession(sys.argv[1], options).run(None, {{"s": [["{WORD}"]]}}, run)
"""


@pytest.fixture
def shown(cli, tmp_path):
    """All that a command shows or saves, in every format."""

    def call(*arguments, status=0):
        (folder := tmp_path / "out").mkdir(exist_ok=True)
        flags = [f"--{name}={folder}/r.{name}" for name in ("json", "csv", "markdown", "html")]
        flags += [f"--export={name}={folder}/{name}" for name in ("bencher", "github-benchmark")]
        ran = cli(*arguments, *QUICK, *flags)
        assert (ran.status, (folder / "r.html").exists()) == (status, True), ran.err
        return ran.out + ran.err + "".join(path.read_text("utf-8") for path in folder.iterdir())

    return call


def assert_clean(text):
    assert [marker for marker in (WORD, str(NUMBER), f"{NUMBER:,}") if marker in text] == []


SAVERS = {
    "t.txt": (STRINGS, lambda path: path.write_text(f"{WORD}\n")),
    "t.csv": (STRINGS, lambda path: path.write_text(f"s,note\n{WORD},{WORD}\n")),
    "t.jsonl": (STRINGS, lambda path: path.write_text(json.dumps({"s": WORD}))),
    "t.parquet": (STRINGS, lambda p: pyarrow.parquet.write_table(pyarrow.table({"s": [WORD]}), p)),
    "n.csv": (INTEGERS, lambda path: path.write_text(f"a,b\n{NUMBER},{NUMBER}\n")),
    "n.npy": (INTEGERS, lambda path: np.save(path, np.full((1, 2), NUMBER))),
    "n.npz": (INTEGERS, lambda path: np.savez(path, x=np.full((20, 2), NUMBER))),
}


@pytest.mark.parametrize("name", SAVERS)
@pytest.mark.parametrize("command", ["run", "compare"])
def test_no_value_of_the_data_is_shown(shown, model, tmp_path, name, command):
    graph, save = SAVERS[name]
    save(tmp_path / name)
    models = [model(graph)] * (1 + (command == "compare"))
    assert_clean(shown(command, *models, "--data", tmp_path / name))


def test_nor_is_one_of_an_input_file_a_test_set_or_an_inspection(cli, shown, model, tmp_path):
    path, file = model(INTEGERS), tmp_path / "x.npy"
    np.save(file, np.full((1, 2), NUMBER))
    assert_clean(shown("profile", path, "--input", f"x={file}"))
    assert_clean(cli("inspect", path, "--input", f"x={file}", "--save-inputs", path.parent).out)
    assert_clean(shown("run", path))
    assert str(NUMBER) in shown("run", path, "--input", f"x=[[{NUMBER},1]]")  # it is the command's


def test_nor_are_tokens_pixels_or_sound(run_one, model, tmp_path):
    save_tokenizer((reader := model(TOKENS, table=floats(9, 4))).parent)
    (tmp_path / "t.txt").write_text("a b")
    (notes := PngImagePlugin.PngInfo()).add_text("Author", WORD)
    Image.new("L", (2, 2), 77).save(tmp_path / "p.png", pnginfo=notes)
    soundfile.write(tmp_path / "s.wav", floats(8), 16000)
    kinds = {"t.txt": reader, "p.png": model(echo("1, 1, 2, 2")), "s.wav": model(echo("n, t"))}
    for name, path in kinds.items():
        result = run_one(path, data=tmp_path / name)
        assert {each.values for each in result.inputs} == {"given"}
        assert_clean(repr(result))


def test_nor_is_a_cell_that_fails_a_row(shown, model, tmp_path):
    (data := tmp_path / "t.csv").write_text(f"s,a,b\nx,1,2\ny,{WORD},4\nz,5,6\n")
    text = shown("run", model(STRINGS), model(INTEGERS), "--data", data, status=1)
    assert "row 2, column 'a'" in text
    assert_clean(text)


def test_a_recording_shows_no_value_argument_or_secret(shown, model, tmp_path):
    (folder := tmp_path / "calls").mkdir(0o777)
    (app := tmp_path / "app.py").write_text(APPLICATION)
    command = sys.executable, app, (path := model(STRINGS)), "--api-key", WORD
    subprocess.run([*ORTBENCH, "record", folder, "--", *command], check=True)
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    text = shown("run", folder)
    assert "app.py" in text
    assert_clean(text)
    assert_clean(shown("compare", folder, "--optimization", "none,all"))
    assert_clean(shown("run", path, "--data", folder))


def test_a_program_that_calls_us_gives_only_its_name(dense, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["/srv/tool.py", "--password", WORD])
    assert ortbench_native.run(dense, runs=2).environment.command == "tool.py"


def test_the_cache_is_private_and_deletes_only_its_own(cli, dense, tmp_path, monkeypatch):
    monkeypatch.setenv("ORTBENCH_CACHE", str(home := tmp_path / "mine"))
    own = [
        home / name / "0123456789abcdef.json" for name in ("sweeps", "traces", "given", "speeds")
    ]
    for path in own:
        path.parent.mkdir(parents=True)
        path.write_text("mine")
    stale, used = (cache_entry("given", name) for name in ("stale", "used"))
    for path in (stale, used):
        path.write_text("ours")
    for path in home.rglob("*"):
        os.utime(path, (0, 0))
    cache_entry("given", "used")
    ortbench_native.run(dense, data=[{"x": floats(1, 4)}], runs=2)
    assert (stale.exists(), used.exists()) == (False, True)
    assert stat.S_IMODE(used.parent.stat().st_mode) == 0o700
    cli("run", "example:tiny", "--batch", "1,2", *QUICK)
    assert {"given", "sweeps", "examples", str(cache_root())} <= set(cli("cache").out.split())
    assert cli("cache", "--clear", "sweeps").status == 0
    assert (used.exists(), "sweeps" in cli("cache").out) == (True, False)
    assert (cli("cache", "--clear").status, used.exists()) == (0, False)
    assert [path.read_text() for path in own] == ["mine"] * 4


@pytest.mark.parametrize("name", ["tokenizer.json", "config.json", "preprocessor_config.json"])
def test_a_file_beside_any_model_of_a_sweep_is_not_overwritten(cli, model, dense, name):
    (file := (path := model(echo("n, 4"))).with_name(name)).write_text("{}")
    cli("run", dense, path, "--json", file).assert_refused(2, "overwrite an input")
    assert file.read_text() == "{}"


def test_nothing_that_was_read_is_overwritten(cli, model, tmp_path):
    (data := tmp_path / "data/cats").mkdir(parents=True)
    Image.new("L", (2, 2)).save(picture := data / "p.png")
    path, content = model(echo("1, 1, 2, 2")), picture.read_bytes()
    cli("run", path, "--data", data.parent, "--html", picture).assert_refused(2, "overwrite an")
    with pytest.raises(ortbench_native.BenchmarkError, match="read as an input"):
        ortbench_native.run(path, data=data, runs=2).save(picture, "json")
    assert picture.read_bytes() == content


def test_every_labelled_result_is_kept(cli, dense, tmp_path):
    for label in ("v1", "v2", "v3", "v3", "v3"):
        cli("run", dense, *QUICK, "--label", label, "--json", tmp_path / "r.json")
    kept = map(ortbench_native.load_results, tmp_path.glob("r*.json"))
    assert sorted(each.environment.label for each in kept) == ["v1", "v2", "v3", "v3"]
