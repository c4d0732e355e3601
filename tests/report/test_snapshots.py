"""Each command's default output at 80 columns, from saved results.

After a change that is meant, set UPDATE_SNAPSHOTS=1 to rewrite the files in snapshots/.
"""

import os
from pathlib import Path

import pytest

from support import QUICK, ROOT

SNAPSHOTS = Path(__file__).with_name("snapshots")
SAVED = sorted([*(ROOT / "tests/samples").glob("format-*.json"), *SNAPSHOTS.glob("*.json")])


@pytest.fixture(autouse=True)
def narrow(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")


def assert_matches(name, text):
    if os.environ.get("UPDATE_SNAPSHOTS"):
        (SNAPSHOTS / f"{name}.txt").write_text(text, "utf-8")
    assert text == (SNAPSHOTS / f"{name}.txt").read_text("utf-8")


@pytest.mark.parametrize("file", SAVED, ids=lambda file: file.stem)
def test_a_saved_result(cli, file):
    assert_matches(file.stem, cli("report", file).out)


def test_inspect(cli):
    assert_matches("inspect", cli("inspect", "example:encoder").out)


@pytest.mark.parametrize(
    ("command", "answer"),
    [
        ("run example:encoder", "per run (median)"),
        ("generate example:decoder", "tokens/s"),
        ("generate example:decoder --arena on,off", "answers"),
        ("compare example:encoder --arena on,off", "identical answers"),
        ("profile example:cnn", "slowest node"),
    ],
)
def test_the_answer_is_in_the_first_three_lines_of_24(cli, command, answer):
    ran = cli(*command.split(), *QUICK)
    lines = ran.out.splitlines()
    assert answer in " ".join(lines[:3]) and len(lines) <= 24
    assert max(map(len, lines)) <= 80
