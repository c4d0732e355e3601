import pytest

from ortbench_native.cli.main import build_parser, main


@pytest.mark.parametrize("command", ["", *build_parser()[1]])
def test_every_command_shows_its_help(command, capsys):
    with pytest.raises(SystemExit) as stopped:
        main([*command.split(), "--help"])
    shown = capsys.readouterr().out
    assert stopped.value.code == 0
    assert f"ortbench {command}" in shown
    assert "%%" not in shown
