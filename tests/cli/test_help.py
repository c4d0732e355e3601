import subprocess

import pytest

from ortbench_native.__main__ import COMMANDS, main
from ortbench_native.cli.parser import build_parser


@pytest.mark.parametrize("command", ["", *build_parser(COMMANDS)[1]])
def test_every_command_shows_its_help(command, capsys):
    with pytest.raises(SystemExit) as stopped:
        main([*command.split(), "--help"])
    shown = capsys.readouterr().out
    assert stopped.value.code == 0
    assert f"ortbench {command}" in shown
    assert "%%" not in shown


def test_commands_are_grouped_by_task(capsys):
    with pytest.raises(SystemExit):
        main(["--help"])
    shown = capsys.readouterr().out.lower()
    assert shown.index("comparing:") < shown.index(" bisect ") < shown.index("stand-ins")
    assert all(f"  {name} " in shown for name in [*build_parser(COMMANDS)[1], "perf-test"])


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("bi", "bisect"), ("run --flush", "--flush-l2"), ("run --tensors p", "pinned")],
)
def test_bash_completes(cli, typed, offered):
    words = ["ortbench", *typed.split()]
    asking = f"COMP_WORDS=({' '.join(words)}); COMP_CWORD={len(words) - 1}; _shtab_ortbench"
    script = f'{cli("completion", "bash").out}\n{asking}; echo "${{COMPREPLY[@]}}"'
    done = subprocess.run(["bash"], input=script, capture_output=True, text=True)
    assert done.stdout.split() == [offered]
