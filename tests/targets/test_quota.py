"""Measuring in a real cgroup with a CPU quota, where the machine lets us make one."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from support import wait_for

pytestmark = pytest.mark.slow


@pytest.fixture
def in_half_a_core():
    root, name = Path("/sys/fs/cgroup"), f"ortbench-test-{os.getpid()}"
    is_version_2 = (root / "cgroup.controllers").exists()
    folder = root / name if is_version_2 else root / "cpu" / name
    try:
        folder.mkdir()
        (folder / ("cpu.max" if is_version_2 else "cpu.cfs_quota_us")).write_text("50000")
    except OSError as error:
        if folder.is_dir():
            folder.rmdir()
        pytest.skip(f"this machine does not let us make a cgroup: {error}")

    def call(*arguments):
        done = subprocess.run(
            [sys.executable, "-m", "ortbench_native", *map(str, arguments), "--json", "-"],
            capture_output=True,
            preexec_fn=lambda: (folder / "cgroup.procs").write_text("0"),
        )
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    yield call
    wait_for(lambda: not (folder / "cgroup.procs").read_text())
    folder.rmdir()


@pytest.fixture
def serial(model):
    """One of its nodes wakes the pool, whose threads then spin while the others run on one."""
    from tiny_models import floats

    nodes = " ".join(f"v{i + 1} = CumSum(v{i}, zero)" for i in range(40))
    graph = f"g (float[128, 128] x) => (float[128, 128] v40) {{ v0 = MatMul(x, w) {nodes} }}"
    return model(graph, w=floats(128, 128) * 1e-30, zero=floats(1)[0].astype("i8"))


def test_run_says_what_the_default_threads_cost(in_half_a_core, serial):
    report = in_half_a_core("run", serial, "--duration", 1, "--processes", 1)
    (row,), (notice,) = report["results"], report["warnings"]
    assert report["environment"]["cgroup_quota_cores"] == 0.5
    assert row["conditions"]["quota_throttled_ns"] > 0
    assert (
        notice["code"] == "default_threads_cost" and "1 thread, by mean time" in notice["message"]
    )
    assert "× faster" not in notice["message"]


def test_tune_stops_the_spinning_threads(in_half_a_core, serial):
    report = in_half_a_core("tune", serial, "--budget", 45)
    # On a disturbed machine, the few rounds of the confirmation may leave the verdict open.
    (found,) = report["comparisons"]
    (best,) = (row for row in report["results"] if row["id"] == found["candidate"])
    assert best["settings"]["threads"] == 1 or best["settings"]["spinning"] is False
    assert found["metric"] == "mean" and found["verdict"] in ("faster", "inconclusive")
    assert (report["tuning"]["winner"] == best["id"]) == (found["verdict"] == "faster")
