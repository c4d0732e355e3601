"""Crashes, hangs, signals and terminals, with real processes."""

import json
import os
import signal
import sys
import time
from contextlib import suppress

import psutil
import pytest

from support import busy_worker, is_gone, start, wait_for

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="these use POSIX signals")

LONG = ("--duration", 600, "--threads", 1, "--processes", 1)


@pytest.mark.parametrize(
    ("sent", "word"), [("SIGKILL", "killed"), ("SIGSEGV", "crashed (SIGSEGV)"), ("SIGSTOP", "hung")]
)
def test_a_lost_worker_is_a_failed_row_that_keeps_its_samples(dense, sent, word):
    parent = start("run", dense, *LONG, "--timeout", 3, "--json", "-")
    worker = busy_worker(parent)
    # Each turn starts by waking its worker, which undoes a stop that fell between two turns.
    for _ in range(3):
        with suppress(psutil.NoSuchProcess):
            worker.send_signal(getattr(signal, sent))
        time.sleep(0.1)
    out, err = parent.communicate(timeout=60)
    (result,) = json.loads(out)["results"]
    assert (parent.returncode, result["status"]) == (1, "failed")
    assert word in result["error"]
    assert result["runs"] > 0
    assert len(err.splitlines()) == 1
    assert is_gone(worker)


def test_an_endless_model_fails_its_row_and_the_sweep_goes_on(cli, endless, dense):
    results = cli("run", endless, dense, "--runs", 1, "--timeout", 1, "--json", "-").report[
        "results"
    ]
    assert [result["status"] for result in results] == ["failed", "ok"]
    assert "--timeout" in results[0]["error"]


@pytest.mark.parametrize("command", ["run", "compare"])
def test_ctrl_c_keeps_what_was_measured(dense, tmp_path, command):
    models = [dense] * (1 + (command == "compare"))
    parent = start(command, *models, *LONG, "--json", tmp_path / "r.json", start_new_session=True)
    busy_worker(parent)
    workers = parent.children()
    os.killpg(parent.pid, signal.SIGINT)
    _, err = parent.communicate(timeout=30)
    result = json.loads((tmp_path / "r.json").read_text())["results"][0]
    assert (parent.returncode, result["stop_reason"]) == (130, "interrupted")
    assert result["runs"] > 0
    assert "Traceback" not in err
    assert all(map(is_gone, workers))


@pytest.mark.parametrize("sent", ["SIGINT", "SIGKILL"])
def test_a_worker_in_an_endless_run_does_not_outlive_its_parent(endless, sent):
    parent = start("run", endless, "--threads", 1)
    worker = busy_worker(parent)
    parent.send_signal(getattr(signal, sent))
    parent.communicate(timeout=30)
    assert wait_for(lambda: is_gone(worker), 10)


def test_suspended_workers_do_not_outlive_a_killed_parent(dense):
    parent = start("compare", dense, dense, *LONG)
    busy_worker(parent)
    workers = parent.children()
    assert wait_for(lambda: "stopped" in [worker.status() for worker in workers])
    assert workers[0].cpu_affinity() == workers[1].cpu_affinity()
    parent.kill()
    parent.communicate()
    assert wait_for(lambda: all(map(is_gone, workers)), 10)


def test_a_stall_shows_in_p99_under_a_rate(dense, tmp_path):
    flags = ("--rate", 500, "--duration", 2, "--processes", 1, "--warmup", 0, "--threads", 1)
    parent = start("run", dense, *flags, "--json", tmp_path / "r.json")
    # How long it takes to start is unknown, so its workers are stalled until it ends.
    while parent.poll() is None:
        time.sleep(0.5)
        for worker in parent.children():
            with suppress(psutil.NoSuchProcess):
                worker.suspend()
                time.sleep(0.3)
                worker.resume()
    parent.communicate()
    (result,) = json.loads((tmp_path / "r.json").read_bytes())["results"]
    # About 150 of 1,000 arrivals fall in each stall; a loop that waits for replies would see one.
    assert result["latency_ns"]["p99"] > 200e6


def test_a_terminal_gets_a_progress_bar(dense):
    ours, theirs = os.openpty()
    parent = start("run", dense, "--duration", 1, stderr=theirs, env=os.environ | {"TERM": "xterm"})
    os.close(theirs)
    drawn = b""
    while b"left" not in drawn:
        drawn += os.read(ours, 4096)
    assert "per run (median)" in parent.communicate(timeout=60)[0]
    assert b"%" in drawn
    os.close(ours)


def test_a_closed_pipe_and_an_ascii_terminal_give_no_traceback(dense):
    parent = start("run", dense, "--runs", 50)
    parent.stdout.close()
    assert "Traceback" not in parent.stderr.read()
    parent.wait()
    parent = start("run", dense, "--runs", 50, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    out, _ = parent.communicate(timeout=60)
    assert " us" in out
    assert "\\" not in out
