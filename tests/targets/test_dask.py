"""A real Dask scheduler and two workers, on loopback."""

import json
import os
import re
import subprocess
import sys
from datetime import datetime, timedelta

import numpy as np
import psutil
import pytest

import ortbench_native
from labs import assert_old_layout
from manual import device_commands
from ortbench_native.results.events import Collector, Started, Transferred
from ortbench_native.targets.dask import connection, tasks
from support import QUICK, start, wait_for
from tiny_models import floats

pytestmark = pytest.mark.slow
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


class Dask:
    def __init__(self, folder):
        self.folder, self.workers, self._started = folder, [], 0
        listening = ("--dashboard-address", "127.0.0.1:0", "--no-dashboard")
        self._flags = (*listening, "--scheduler-file", folder / "scheduler.json")
        self.scheduler = self._start("scheduler", "--host", "127.0.0.1", "--port", 0)
        address = wait_for(lambda: self._address())
        self.on = address.replace("tcp://", "dask://")

    def _address(self):
        try:
            return json.loads((self.folder / "scheduler.json").read_text())["address"]
        except (OSError, ValueError):
            return None

    def _start(self, *words, **variables):
        command = map(str, [sys.executable, "-m", "dask", *words, *self._flags])
        return psutil.Popen(list(command), cwd=self.folder, env=os.environ | variables, **QUIET)

    def with_workers(self, count, host="127.0.0.1"):
        """Each has a cache of its own, as on two hosts."""
        from distributed import Client

        self.workers = [each for each in self.workers if each.poll() is None]
        while len(self.workers) < count:
            self._started += 1
            cache = str(self.folder / f"cache{self._started}")
            flags = ("--host", host, "--no-nanny", "--nthreads", 2)
            self.workers.append(self._start("worker", *flags, ORTBENCH_CACHE=cache))
        with Client(self._address(), set_as_default=False) as client:
            wait_for(lambda: len(client.nthreads()) == count)
        return self

    def close(self):
        for process in (self.scheduler, *self.workers):
            if process.poll() is None:
                process.kill()
            process.wait()


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    cluster = Dask(tmp_path_factory.mktemp("dask"))
    yield cluster
    cluster.close()


@pytest.fixture
def cluster(dask):
    return dask.with_workers(2)


def measuring(cluster):
    return [worker for worker in cluster.workers if worker.children()]


def test_the_sweep_survives_a_killed_worker(cluster, three_models, tmp_path):
    result, record = tmp_path / "result.txt", tmp_path / "r.json"
    flags = ("--on", cluster.on, "--json", record)
    running = start("device", "auto", three_models, result, *flags)
    wait_for(lambda: result.exists() and "avg" in result.read_text())
    wait_for(lambda: measuring(cluster))[0].kill()
    _, said = running.communicate(timeout=120)
    assert running.returncode == 0, said
    report = json.loads(record.read_text())
    assert_old_layout(result.read_text(), report)
    assert {row["host"] for row in report["results"]} == {os.uname().nodename}
    assert all(row["environment"]["cpu"] for row in report["results"])
    assert report["results"][0]["model"] == str(three_models / "conv/model.onnx")
    sendings = re.findall(r"^sent (w \$.*)", said, re.M)
    assert 1 <= len(sendings) == len(set(sendings))


def test_files_are_sent_once_by_content_and_resume_works(cli, cluster, model, tmp_path):
    path = model("g (float[7] x) => (float[7] y) { y = Abs(x) }")
    (copy := tmp_path / "copy.onnx").write_bytes(path.read_bytes())
    np.savez(tmp_path / "d.npz", x=floats(7), y=np.abs(floats(7)))
    (tmp_path / "bad.onnx").write_text("no model")
    command = ["run", path, copy, tmp_path / "bad.onnx", "--data", tmp_path / "d.npz", "--runs", 3]
    command += ["--threads", "1,2", "--on", cluster.on, "--json", tmp_path / "r.json"]
    ran = cli(*command)
    receivers = re.findall(r"^sent \w+\.onnx .* to (.*)", ran.err, re.M)
    assert 1 <= len(receivers) == len(set(receivers))
    rows = ortbench_native.load_results(tmp_path / "r.json").results
    assert [row.verified for row in rows] == [True] * 4 + [None] * 2
    assert rows[0].workload.data == str(tmp_path / "d.npz") and "not a valid ONNX" in rows[4].error
    assert "resumed: 4 cases" in cli(*command, "--resume").err


def test_two_commands_take_turns_on_a_host(cluster):
    flags = ("--threads", "1,2", "--duration", 0.4, "--processes", 1, "--on", cluster.on)
    both = [start("run", "example:tiny", *flags, "--json", "-") for _ in range(2)]
    rows = [row for each in both for row in json.loads(each.communicate(timeout=60)[0])["results"]]
    ends = sorted(datetime.fromisoformat(row["date"]) for row in rows)
    assert len(ends) == 4
    assert min(np.diff(ends)) >= timedelta(seconds=0.4)


def on_event(monkeypatch, kind, action):
    real = Collector.__call__

    def call(collector, event):
        real(collector, event)
        if isinstance(event, kind):
            action(*event)

    monkeypatch.setattr(Collector, "__call__", call)


def test_a_file_waits_while_its_host_measures(cli, cluster, model, monkeypatch):
    path = model("g (float[11] x) => (float[11] y) { y = Neg(x) }")
    measurement, progress = tasks._host_lock(), []

    def end_it_on_the_second_wait(name, sent, size):
        progress.append(sent)
        if sent or len(progress) == 2:
            measurement.release()

    on_event(monkeypatch, Transferred, end_it_on_the_second_wait)
    with measurement:
        assert cli("run", path, *QUICK, "--on", cluster.on).status == 0
    assert progress[:3] == [0, 0, path.stat().st_size]


def test_every_host_gets_cases(cli, cluster, model):
    """A host is known by its address."""
    path = model("g (float[13] x) => (float[13] y) { y = Neg(x) }")
    other = cluster.with_workers(3, host="127.0.0.2").workers[-1]
    ran = cli("run", path, "--threads", "1,2,3", "--runs", 3, "--on", cluster.on, "--json", "-")
    other.kill()
    other.wait()
    assert [row["status"] for row in ran.report["results"]] == ["ok"] * 3
    assert set(re.findall(r"^sent .* to tcp://(.*):", ran.err, re.M)) == {"127.0.0.1", "127.0.0.2"}


def test_a_comparison_keeps_its_sides_together(cli, cluster, chain):
    flags = ("--threads", 1, "--duration", 0.2, "--processes", 4, "--on", cluster.on, "--json", "-")
    report = cli("compare", chain(3), chain(40), *flags).report
    (comparison,) = report["comparisons"]
    assert (comparison["verdict"], comparison["method"]) == ("slower", "blocks")
    assert [comparison["baseline"], comparison["candidate"]] == [r["id"] for r in report["results"]]


def test_an_interrupt_stops_the_case_on_its_host(cluster):
    running = start("run", "example:tiny", "--duration", 600, "--processes", 1, "--on", cluster.on)
    wait_for(lambda: measuring(cluster))
    running.terminate()
    assert running.wait(30) == 130
    wait_for(lambda: not measuring(cluster), 20)


def test_the_manuals_commands(cli, cluster, three_models, monkeypatch):
    monkeypatch.chdir(three_models.parent)
    for words in device_commands("dask"):
        words[words.index("--on") + 1] = cluster.on
        ran = cli(*words)
        assert ran.status == 0 and ran.out, (words, ran.err)


def test_it_waits_for_a_worker_and_then_gives_up(cli, cluster, monkeypatch):
    monkeypatch.setattr(connection, "WORKER_WAIT_S", 0.5)

    def kill_them_all(*_):
        for worker in cluster.workers:
            if worker.poll() is None:
                worker.kill()

    on_event(monkeypatch, Started, kill_them_all)
    ran = cli("run", "example:tiny", "--on", cluster.on)
    assert ran.status == 1 and "waiting" in ran.err and "(no worker is left)" in ran.err


def test_refusals(cli, cluster):
    cli("tune", "example:tiny", "--on", cluster.on).assert_refused(2, "name one machine")
    cli("run", "example:tiny", "--on", "dask://nowhere").assert_refused(2, "dask://HOST:PORT")
    flags = ("--on", cluster.on, *QUICK)
    cli("run", "example:tiny", "--dim", "absent=1", *flags).assert_refused(2, "absent")


def test_a_lost_scheduler_keeps_finished_rows(cluster, tmp_path):
    record = tmp_path / "r.json"
    flags = ("--duration", 1, "--processes", 1, "--on", cluster.on, "--json", record)
    running = start("run", "example:tiny", "--threads", "1,2,3,4", *flags)
    wait_for(record.exists)
    cluster.scheduler.kill()
    _, said = running.communicate(timeout=90)
    assert running.returncode == 1 and "was lost" in said and "Traceback" not in said
    assert {row.status for row in ortbench_native.load_results(record).results} == {"ok"}
