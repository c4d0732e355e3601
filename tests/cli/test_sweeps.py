"""Sweeps, and resuming them."""

import random
import resource
import shutil
import time
from pathlib import Path

import pytest

from ortbench_native import load_results
from ortbench_native.measure.side import Side
from support import QUICK, start, wait_for
from tiny_models import DENSE, build, floats, put_tensor


@pytest.fixture
def folder(dense, tmp_path):
    def make(count):
        (tmp_path / "models").mkdir()
        for number in range(count):
            shutil.copy(dense, tmp_path / "models" / f"m{number}.onnx")
        return tmp_path / "models"

    return make


def names(results):
    return [Path(result.model).stem for result in results]


def test_folders_and_globs_are_searched_in_natural_order(cli, dense, tmp_path):
    for name in ("z/m10.onnx", "z/m2.ONNX", "z/deep/er/m1.onnx", "z/.hidden/m.onnx", "z/notes.txt"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(dense, tmp_path / name)
    (tmp_path / "z" / "loop").symlink_to(tmp_path / "z")
    lines = cli("run", tmp_path / "z", tmp_path / "z/m1*.onnx", "--dry-run").out.splitlines()
    assert [Path(line).name for line in lines if "/z/" in line] == [
        "m1.onnx",
        "m2.ONNX",
        "m10.onnx",
    ]


def test_lists_are_crossed_and_a_failure_is_a_row(cli, folder, tmp_path):
    models = folder(2)
    (models / "m0.onnx").write_bytes(b"")
    ran = cli(
        "run",
        models,
        "--threads",
        "1,2",
        "--batch",
        "1,8",
        "--runs",
        2,
        "--json",
        tmp_path / "r.json",
    )
    results = load_results(tmp_path / "r.json").results
    assert (ran.status, [result.status for result in results]) == (1, ["failed"] * 4 + ["ok"] * 4)
    assert [(r.inputs[0].shape[0], r.threads) for r in results[4:]] == [
        (1, 1),
        (1, 2),
        (8, 1),
        (8, 2),
    ]
    assert len({result.id for result in results}) == 8
    assert "4 cases failed" in ran.out


def test_a_fault_of_our_own_costs_one_row(cli, folder, monkeypatch):
    faults, real = [KeyError("odd")], Side.prepare

    def prepare(side, check):
        if faults:
            raise faults.pop()
        real(side, check)

    monkeypatch.setattr(Side, "prepare", prepare)
    ran = cli("run", folder(2), *QUICK, "--json", "-")
    ran.assert_refused(1, "KeyError('odd')")
    assert [result["status"] for result in ran.report["results"]] == ["failed", "ok"]


def test_too_many_cases_are_refused_at_once(cli, dense):
    sizes = ",".join(map(str, range(1, 1001)))
    ran = cli("run", dense, "--batch", sizes, "--threads", sizes, "--streams", sizes)
    ran.assert_refused(2, "1,000,000,000", "20,000")


def test_resume_runs_only_what_is_missing_or_changed(cli, folder, tmp_path):
    models, record = folder(3), tmp_path / "r.json"

    def resume(*flags):
        before = load_results(record).results
        ran = cli("run", models, *(flags or QUICK), "--json", record, "--resume")
        assert ran.status == 0, ran.err
        return names(result for result in load_results(record).results if result not in before)

    cli("run", models, *QUICK, "--json", record)
    first = load_results(record).results
    assert resume() == []
    (models / "m1.onnx").write_bytes(build(DENSE, w=floats(4, 3) * 2).SerializeToString())
    assert resume() == ["m1"]
    assert load_results(tmp_path / "r.superseded-1.json").results == first[1:2]
    put_tensor(models / "test_data_set_0/input_0.pb", floats(2, 4))
    assert resume() == ["m0", "m1", "m2"]
    assert resume("--runs", 3, "--threads", "1,2") == ["m0", "m1", "m2"]
    assert len(load_results(record).results) == 6


def test_resume_notices_another_machine(cli, folder, tmp_path, monkeypatch):
    flags = ("run", folder(2), *QUICK, "--json", tmp_path / "r.json", "--resume")
    cli(*flags)
    monkeypatch.setattr("ortbench_native.targets.machine._cpu_name", lambda: "another")
    assert "0 cases already done" in cli(*flags).err
    assert len(load_results(tmp_path / "r.json").results) == 2
    assert load_results(tmp_path / "r.superseded-1.json").environment.cpu != "another"


def test_resume_needs_no_result_file(cli, folder):
    models = folder(2)
    cli("run", models, *QUICK)
    assert "2 cases already done" in cli("run", models, *QUICK, "--resume").err


def test_resume_leaves_a_foreign_file_alone(cli, dense, tmp_path):
    (tmp_path / "r.json").write_text('{"mine": true}')
    cli("run", dense, "--json", tmp_path / "r.json", "--resume").assert_refused(
        1, "not a result file"
    )
    assert (tmp_path / "r.json").read_text() == '{"mine": true}'


def saved(record):
    return load_results(record).results if any(record.parent.glob("r.json*")) else ()


def finish(cli, command, record, earlier, count):
    assert cli(*command).status == 0
    results = load_results(record).results
    assert names(results) == [f"m{number}" for number in range(count)]
    assert all(result in results for result in earlier)
    assert [path.name for path in record.parent.glob("r.*")] == ["r.json"]


@pytest.mark.slow
def test_sigkill_at_random_moments_loses_and_doubles_nothing(cli, folder, tmp_path):
    record, moments, seen = tmp_path / "r.json", random.Random(0), ()
    command = ("run", folder(60), *QUICK, "--json", record, "--resume")
    for _ in range(6):
        parent = start(*command)
        wait_for(lambda known=seen: len(saved(record)) > len(known) or len(known) == 60)
        time.sleep(moments.uniform(0, 0.25))
        parent.kill()
        parent.communicate()
        assert all(result in saved(record) for result in seen)
        seen = saved(record)
    finish(cli, command, record, seen, 60)


def test_a_full_disk_stops_the_sweep_and_it_resumes(cli, folder, tmp_path):
    record = tmp_path / "r.json"
    command = ("run", folder(12), *QUICK, "--json", record, "--resume")
    # A limit on file size tears a write just as a full disk does.
    parent = start(
        *command, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9000,) * 2)
    )
    out, err = parent.communicate(timeout=120)
    assert parent.returncode == 1
    assert "cannot write" in err
    assert "Traceback" not in err
    assert "m0.onnx" in out
    earlier = saved(record)
    assert 0 < len(earlier) < 12
    finish(cli, command, record, earlier, 12)
