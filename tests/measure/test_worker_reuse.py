"""Where workers run and how they start, with real processes."""

import json
import os
import signal
import subprocess
import sys

import psutil
import pytest

from ortbench_native import compare, run
from ortbench_native.engines.onnxruntime import python_api
from ortbench_native.targets.local.fork_server import ForkedProcess, ForkServer
from ortbench_native.workers.local_process import ThreadedProcess
from ortbench_native.workers.process import WorkerLost
from ortbench_native.workers.worker import Worker
from support import busy_worker, is_gone, need, start, wait_for

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these use Linux's core masks")


@pytest.fixture
def cores():
    need(len(os.sched_getaffinity(0)) > 1, "this needs two cores")
    return sorted(os.sched_getaffinity(0))


def test_an_inherited_mask_is_honoured(cores):
    flags = ("--duration", 60, "--processes", 1, "--json", "-")
    parent = start(
        "run", "example:cnn", *flags, preexec_fn=lambda: os.sched_setaffinity(0, cores[:1])
    )
    masks = [os.sched_getaffinity(thread.id) for thread in busy_worker(parent, 1.5).threads()]
    parent.terminate()
    (result,) = json.loads(parent.communicate(timeout=60)[0])["results"]
    assert masks == [{cores[0]}]
    assert (result["threads"], result["cores"]) == (1, cores[:1])


def test_the_parent_stays_off_the_measured_cores(cores, dense):
    parent = start("run", dense, "--cores", cores[-1], "--duration", 60, "--processes", 1)
    try:
        assert busy_worker(parent).cpu_affinity() == cores[-1:]
        assert wait_for(lambda: parent.cpu_affinity() == cores[:-1])
    finally:
        parent.kill()
        parent.communicate()


def test_a_caller_gets_its_own_cores_back_and_no_process_is_left(cores, dense):
    before = psutil.Process().children()
    run(dense, cores=cores[-1], runs=5)
    assert (sorted(os.sched_getaffinity(0)), psutil.Process().children()) == (cores, before)


def test_a_forked_worker_reports_the_memory_of_a_fresh_one(dense):
    forked = run(dense, runs=3, threads=1).results[0]
    fresh = run(dense, duration=0.001, processes=1, threads=1).results[0]
    assert forked.peak_memory_bytes == pytest.approx(fresh.peak_memory_bytes, rel=0.05)


def busy_fork(parent):
    fork = busy_worker(parent, 0.3, recursive=True)
    assert fork.ppid() != parent.pid
    return fork


def test_a_fork_that_crashes_costs_one_row(dense):
    flags = ("--runs", 10**9, "--processes", 1, "--threads", 1, "--json", "-")
    parent = start("run", dense, *flags)
    busy_fork(parent).send_signal(signal.SIGSEGV)
    (result,) = json.loads(parent.communicate(timeout=60)[0])["results"]
    assert "crashed (SIGSEGV)" in result["error"]


def test_a_fork_does_not_outlive_a_killed_parent(endless):
    parent = start("run", endless, "--runs", 1)
    fork = busy_fork(parent)
    parent.kill()
    parent.communicate()
    assert wait_for(lambda: is_gone(fork), 10)


def test_the_pipes_that_windows_uses_give_a_verdict(chain, monkeypatch):
    monkeypatch.setattr("ortbench_native.targets.local.start_process", ThreadedProcess)
    assert compare(chain(4), chain(40), threads=1, runs=60).comparisons[0].verdict == "slower"


def test_a_plain_model_is_timed_without_the_slow_imports(chain):
    script = """
import sys
from ortbench_native.__main__ import main
assert main(["run", sys.argv[1], "--runs", "100"]) == 0
assert not (slow := {"numpy", "onnx", "psutil", "rich.console"} & set(sys.modules)), slow
"""
    done = subprocess.run([sys.executable, "-c", script, chain(2)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.fixture
def forked():
    """Starts workers of a Python engine from one server."""
    server = ForkServer(["numpy", "no_such_module"])

    def fork():
        worker = Worker(ForkedProcess(server, python_api.__name__, "python"))
        assert worker.memory().peak_bytes > 0
        return worker

    fork.server = server
    yield fork
    server.kill()


def test_python_workers_are_forked_side_by_side_and_a_crash_is_named(forked):
    one, other = forked(), forked()
    os.kill(one.process.number, signal.SIGSEGV)
    with pytest.raises(WorkerLost, match=r"crashed \(SIGSEGV\)"):
        one.memory()
    assert other.memory().peak_bytes > 0
    other.close()
    assert not psutil.pid_exists(other.process.number)


def test_a_suspended_python_fork_ends_with_its_server(forked):
    worker = forked()
    process = psutil.Process(worker.process.number)
    worker.process.set_suspended(True)
    forked.server.kill()
    assert wait_for(lambda: is_gone(process), 10)
    worker.close()
