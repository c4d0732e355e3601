"""A real ssh and sshd, and through them all that devices have in common."""

import json
import os
import re
import signal
import time
from contextlib import suppress
from datetime import datetime

import numpy as np
import psutil
import pytest

import ortbench_native
from labs import ENTRIES, assert_old_layout
from links import cut_midway, run_device
from manual import device_commands
from ortbench_native.engines.onnxruntime.runtimes import find_runtime_for
from ortbench_native.engines.onnxruntime.sessions import start_native
from ortbench_native.studies.frontend import connected
from ortbench_native.targets.device import relay
from ortbench_native.targets.device.facts import detect_abi
from ortbench_native.targets.device.shell import DeviceInfo
from ortbench_native.targets.device.ssh import parse_address
from support import QUICK, start, wait_for
from tiny_models import build, floats

ON = ("--on", "ssh://board")


def pushed(ran):
    return re.findall(r"^pushed (.*) \(.*\)$", ran.err, re.M)


def busy_runner(lab):
    def find():
        for each in lab.runners():
            with suppress(psutil.NoSuchProcess):
                if "--relay" not in each.cmdline() and sum(each.cpu_times()[:2]) > 0.4:
                    return each
        return None

    return wait_for(find)


def test_the_sweep_and_then_only_what_changed(cli, board, three_models, tmp_path):
    ran, text, report = run_device(cli, three_models, tmp_path, "--on", "ssh://root@127.0.0.1:2222")
    assert_old_layout(text, report)
    assert {"model.onnx", "w $(x).data", ENTRIES[2]} <= set(pushed(ran))
    assert "emulates" not in ran.err
    again = ("run", three_models, *ON, *QUICK)
    assert pushed(cli(*again)) == []
    (three_models / "dense/w $(x).data").write_bytes((2 * floats(4, 3)).tobytes())
    ran = cli(*again)
    assert pushed(ran) == ["w $(x).data"] and "does not match" in ran.err
    next(board.root.rglob(ENTRIES[2])).write_bytes(b"damaged")
    assert pushed(cli(*again)) == [ENTRIES[2]]
    assert not list(board.root.glob("ortbench_native/scratch/*/*"))


def test_optimize_and_quantized(cli, board, three_models, tmp_path, monkeypatch):
    (three_models / "int8.onnx").write_bytes(
        build(
            "g (float[2,4] x) => (uint8[2,4] y) { y, s, z = DynamicQuantizeLinear(x) }"
        ).SerializeToString()
    )
    (three_models / "old.nb").write_bytes(b"\2\0v2.10")
    (three_models / "notes.txt").touch()
    (three_models / "test_data_set_0/output_0.npy").unlink()
    result = tmp_path / "result.txt"
    ran = cli("device", "auto", three_models, result, "true", "true", *ON, *QUICK, "--json", "-")
    rows = ran.report["results"]
    assert [row["status"] for row in rows] == ["ok"] * 4 + ["failed"] and ran.status == 1
    assert all(row["settings"]["saved_optimized"] for row in rows) and rows[1]["verified"]
    assert (
        "Paddle Lite's own" in rows[4]["error"]
        and "-- old.nb                failed" in result.read_text()
    )
    unquantised = [line for line in ran.err.splitlines() if "no quantised operator" in line]
    assert len(unquantised) == 3 and "int8.onnx" not in "".join(unquantised)
    assert "left out: notes.txt" in ran.err


def test_a_cut_link_loses_no_finished_row(cli, board, three_models, tmp_path):
    def cut(running):
        next(each for each in running.children() if each.name() == "ssh").kill()

    cut_midway(cli, board, "ssh://board", three_models, tmp_path, cut)


def test_a_silent_link_ends_on_both_sides(board, monkeypatch):
    monkeypatch.setattr(relay, "HEARTBEAT_S", 0.3)
    with connected({"on": "ssh://board"}) as (target, _):
        runtime = find_runtime_for(target, "installed")
        worker = start_native(target, runtime)
        worker.preload({"library": runtime.library})
        worker.wait_until_ready()
        worker.process.set_suspended(True)
        session = next(each for each in board.runners() if "--relay" in each.cmdline()).parent()
        session.suspend()
        try:
            with pytest.raises(ortbench_native.BenchmarkError, match=r"was lost \(no answer"):
                worker.memory()
            wait_for(lambda: not board.runners())
        finally:
            session.kill()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_nothing_keeps_running_after_us(board, stop):
    flags = ("--duration", 60, "--processes", 1, "--threads", 1, "--json", "-")
    running = start("run", "example:cnn", *ON, *flags, start_new_session=True)
    busy_runner(board)
    (os.killpg if stop == signal.SIGINT else os.kill)(running.pid, stop)
    out, _ = running.communicate(timeout=30)
    wait_for(lambda: not board.runners(), 10)
    if stop == signal.SIGINT:
        assert running.returncode == 130 and json.loads(out)["results"][0]["runs"] > 0


def test_a_crash_on_the_device_costs_one_row(board):
    flags = ("--duration", 1.5, "--processes", 1, "--threads", 1, "--json", "-")
    running = start("run", "example:cnn", "example:tiny", *ON, *flags)
    busy_runner(board).send_signal(signal.SIGSEGV)
    crashed, other = json.loads(running.communicate(timeout=60)[0])["results"]
    assert "crashed (SIGSEGV)" in crashed["error"] and other["status"] == "ok"


def test_compare_suspends_the_waiting_side(board, chain):
    flags = ("--duration", 0.6, "--processes", 4, "--threads", 1, "--json", "-")
    running = start("compare", chain(4), chain(40), *ON, *flags)

    def is_stopped(process):
        try:
            return process.status() == psutil.STATUS_STOPPED
        except psutil.NoSuchProcess:
            return False

    wait_for(lambda: any(map(is_stopped, board.runners())))
    (comparison,) = json.loads(running.communicate(timeout=60)[0])["comparisons"]
    assert (comparison["verdict"], comparison["method"]) == ("slower", "blocks")


def test_tune_conv_and_overhead(cli, board):
    tuned = cli("tune", "example:tiny", *ON, "--budget", 5, "--json", "-").report
    assert tuned["tuning"] and all(row["host"] for row in tuned["results"])
    shape = ("conv", "Cpg=16,Fpg=16,I=9x9,K=3", "--blocked", "--runs", 3, "--json", "-")
    there, here = (cli(*shape, *place).report["results"] for place in (ON, ()))
    assert [(r["conv"]["layout"], r["verified"]) for r in there] == [
        (r["conv"]["layout"], True) for r in here
    ]
    cli("overhead", *ON, "--runs", 5).assert_refused(2, "no Python", "ortbench run")


def test_large_data_goes_both_ways(board, model, tmp_path):
    np.savez(tmp_path / "d.npz", x=floats(500_000), y=-floats(500_000))
    path = model("g (float[500000] x) => (float[500000] y) { y = Neg(x) }")
    report = ortbench_native.run(path, on="ssh://board", runs=3, data=tmp_path / "d.npz")
    assert report.results[0].verified


def test_custom_operators(board, model, custom_op_library, tmp_path):
    np.savez(tmp_path / "d.npz", x=floats(4), y=2 * floats(4))
    path = model("g (float[4] x) => (float[4] y) { y = org.example.Sparkle(x) }")
    options = {"on": "ssh://board", "runs": 3, "data": tmp_path / "d.npz"}
    assert ortbench_native.run(path, custom_ops=custom_op_library, **options).results[0].verified
    error = ortbench_native.run(path, **options).results[0].error
    assert "--custom-ops" in error and "ortbench_native/files" not in error


def test_a_folder_name_stays_a_name(cli, board, tmp_path):
    folder = tmp_path / "a 'b' \"c\" $(touch owned) \\n"
    assert cli("run", "example:tiny", *ON, *QUICK, "--device-folder", folder).status == 0
    assert [path.name for path in folder.iterdir()] == ["ortbench_native"]


@pytest.mark.parametrize("is_signed", [True, False])
def test_our_own_cache_there_is_no_obstacle(cli, board, tmp_path, monkeypatch, is_signed):
    with monkeypatch.context() as there:
        there.delenv("ORTBENCH_CACHE")
        there.setenv("XDG_CACHE_HOME", str(tmp_path))
        assert cli("run", "example:tiny", "--runs", 1, "--resume").status == 0
    if not is_signed:  # as the first release left it
        (tmp_path / "ortbench_native/made-by-ortbench").rmdir()
    assert cli("run", "example:tiny", *ON, *QUICK, "--device-folder", tmp_path).status == 0
    assert list(tmp_path.glob("ortbench_native/examples/*.onnx"))


def test_a_folder_of_the_users_is_left_alone(cli, board, tmp_path):
    (theirs := tmp_path / "ortbench_native/scratch/1").mkdir(parents=True)
    cli("run", "example:tiny", *ON, "--device-folder", tmp_path).assert_refused(2, "did not make")
    assert list(tmp_path.rglob("*")) == [theirs.parents[1], theirs.parent, theirs]


@pytest.mark.parametrize(
    ("said", "abi"),
    [
        ({"machine": "aarch64", "word_bits": "64"}, "linux-aarch64"),
        ({"machine": "aarch64", "word_bits": "32"}, "linux-armv7"),
        ({"machine": "armv8l", "linker": "yes", "android_abi": "arm64-v8a"}, "android-aarch64"),
    ],
)
def test_abis_are_detected(said, abi):
    assert str(detect_abi(DeviceInfo(**dict.fromkeys(DeviceInfo._fields, "") | said))) == abi


def test_saved_results_differ_only_in_what_differs(cli, board, tmp_path):
    for name, place in (("here", ()), ("there", ON)):
        cli("run", "example:tiny", *place, *QUICK, "--json", tmp_path / f"{name}.json")
    said = cli("compare", tmp_path / "here.json", tmp_path / "there.json").err
    assert "target: this machine against ssh://board" in said and "available_cores" not in said


def test_cooldown_comes_between_cases(board, monkeypatch):
    pauses, sleep = [], time.sleep
    monkeypatch.setattr(
        time, "sleep", lambda s: pauses.append(datetime.now().astimezone()) if s == 77 else sleep(s)
    )
    options = {"on": "ssh://board", "runs": 3, "threads": [1, 2], "cooldown": 77}
    first, second = ortbench_native.run("example:tiny", **options).results
    (pause,) = pauses
    assert datetime.fromisoformat(first.date) < pause < datetime.fromisoformat(second.date)


@pytest.mark.parametrize(
    ("flags", "status", "word"),
    [
        (("--on", "ssh://stranger"), 1, "Host key verification failed"),
        (("--on", "ssh://nobody@board"), 1, "Permission denied"),
        (("--on", "ssh://127.0.0.1:9"), 1, "Connection refused"),
        (("--on", "ssh://-oProxyCommand=id"), 2, "not an address"),
        (("--on", "board"), 2, "ssh://"),
        (("--abi", "aarch64"), 2, "needs a device"),
        ((*ON, "--engine", "python"), 2, "no Python"),
        ((*ON, "--cores", "999"), 2, "core 999"),
        ((*ON, "--device-folder", "/proc/x"), 1, "cannot make a folder"),
    ],
)
def test_refusals(cli, board, flags, status, word):
    cli("run", "example:tiny", *flags).assert_refused(status, word)


def test_addresses():
    assert parse_address("ssh://me@corp@[::1]:22/") == ["-l", "me@corp", "-p", "22", "::1"]
    assert parse_address("ssh://My-Pi.local") == ["My-Pi.local"]


def test_device_refuses_before_it_connects(cli, three_models, tmp_path):
    result = tmp_path / "result.txt"
    result.write_text("an earlier result")
    for words, word in (
        ((three_models,), "RESULT_FILE"),
        ((tmp_path / "absent", result), "not a folder"),
        ((three_models, result, "perhaps"), "true, false"),
        ((three_models, result, "--batch", "1,2"), "--threads alone"),
        ((three_models, three_models / ENTRIES[2]), "overwrite"),
    ):
        cli("device", "auto", *words).assert_refused(2, word)
    assert result.read_text() == "an earlier result"


def test_the_manuals_commands(cli, board, three_models, monkeypatch):
    monkeypatch.chdir(three_models.parent)
    for words in device_commands("ssh"):
        ran = cli(*words)
        assert ran.status == 0 and ran.out, (words, ran.err)
