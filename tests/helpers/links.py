"""Checks that hold of adb and of ssh alike."""

import json

from ortbench_native import load_results
from support import start, wait_for


def cut_midway(cli, lab, on, models, tmp_path, cut, mend=lambda: None):
    record = tmp_path / "r.json"
    command = ["run", models, "--on", on, "--threads", 1, "--json", record]
    command += ["--duration", 0.6, "--processes", 1]
    running = start(*command)
    wait_for(record.exists, 120)
    wait_for(lambda: len(lab.runners()) > 1)
    cut(running)
    _, said = running.communicate(timeout=60)
    assert running.returncode == 1
    assert "was lost" in said.splitlines()[-1] and "--resume" in said and "Traceback" not in said
    finished = [row for row in load_results(record).results if row.status == "ok"]
    assert 1 <= len(finished) < 3
    wait_for(lambda: not lab.runners())
    mend()
    resumed = cli(*command, "--resume")
    assert resumed.status == 0 and f"resumed: {len(finished)} case" in resumed.err
    rows = load_results(record).results
    assert rows[: len(finished)] == tuple(finished)
    assert [row.verified for row in rows] == [True] * 3


def run_device(cli, models, tmp_path, *more):
    result, record = tmp_path / "result.txt", tmp_path / "r.json"
    ran = cli("device", "auto", models, result, *more, "--json", record)
    assert ran.status == 0, ran.err
    return ran, result.read_text(), json.loads(record.read_text())
