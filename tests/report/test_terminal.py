"""Answers fit their terminal, and say the right thing first."""

import io
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ortbench_native.core.text import difference
from ortbench_native.report import terminal
from ortbench_native.report.document import Table
from support import ROOT
from tiny_models import floats

WORDS = st.lists(st.text("abc", min_size=1, max_size=9), min_size=1, max_size=20).map(" ".join)


@pytest.mark.parametrize(
    ("ratio", "text"),
    [
        (1.5, "1.50× slower"),
        (1 / 1.5, "1.50× faster"),
        (1.032, "1.032× slower"),
        (1.004, "1.0040× slower"),
    ],
)
def test_a_difference_has_one_form(ratio, text):
    assert difference(ratio) == text


@given(
    st.lists(st.tuples(WORDS, st.integers(0, 10**9)), min_size=1, max_size=4), st.integers(50, 140)
)
def test_a_table_fits_and_loses_nothing(rows, width):
    cells = [[label, *(f"{number}.{n}" for n in range(12))] for label, number in rows]
    terminal.show([Table(["label", *"ABCDEFGHIJKL"], cells, 1)], stream := io.StringIO(), width)
    assert max(map(len, stream.getvalue().splitlines())) <= width
    assert {word for row in cells for cell in row for word in cell.split()} <= set(
        stream.getvalue().split()
    )


@pytest.mark.parametrize(
    "sample", sorted(ROOT.glob("tests/samples/format-*.json")), ids=lambda p: p.stem
)
@pytest.mark.details
def test_every_table_fits_a_narrow_terminal(cli, sample, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    rules = [line for line in cli("report", sample).out.splitlines() if line.startswith("─")]
    assert 0 < max(map(len, rules)) <= 100


@pytest.mark.details
def test_under_a_rate_the_tail_leads_and_nothing_is_per_item(cli, dense, scripted):
    scripted(lambda process: 1e6)
    out = cli("run", dense, "--rate", 500, "--duration", 3).out
    assert out.index("Tail  ") < out.index("Median") and "Per item" not in out


@pytest.mark.parametrize(("flags", "rest"), [(("--duration", 0.33), 0), (("--runs", 10), 3)])
def test_only_an_open_count_is_rounded_to_whole_cycles(cli, dense, scripted, tmp_path, flags, rest):
    for number in range(7):
        np.savez(tmp_path / f"{number}.npz", x=floats(2, 4))
    scripted(lambda process: 1e6)
    ran = cli("run", dense, "--data", tmp_path, *flags, "--json", "-")
    assert ran.report["results"][0]["runs"] % 7 == rest


@pytest.mark.parametrize(("factor", "words"), [(4, "4.00× as long"), (1e8, "stop other work")])
def test_nobody_is_told_to_measure_for_hours(cli, tmp_path, factor, words):
    report = json.loads((ROOT / "tests/samples/format-1-compare.json").read_bytes())
    report["comparisons"][0] |= {"verdict": "inconclusive", "more_time_factor": factor}
    (tmp_path / "r.json").write_text(json.dumps(report))
    assert words in cli("report", tmp_path / "r.json").out


@pytest.mark.parametrize(("runs", "has_interval"), [(200, False), (2000, True)])
def test_a_tail_of_too_few_runs_gets_no_interval(cli, dense, scripted, runs, has_interval):
    scripted(lambda process: 1e6)
    verdict = cli("run", dense, "--bound", "p99=1s", "--runs", runs).out.splitlines()[0]
    assert ("interval" in verdict) == has_interval
