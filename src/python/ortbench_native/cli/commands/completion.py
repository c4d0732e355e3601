"""Print a script that makes your shell complete ortbench's commands and flags."""

from argparse import ArgumentParser, Namespace

from ..parser import build_parser
from ..status import OK


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh", "tcsh"))
    parser.epilog = "In bash, save it as ~/.local/share/bash-completion/completions/ortbench."


def execute(arguments: Namespace) -> int:
    import shtab

    parser, commands = build_parser(arguments.commands)
    for action in (action for each in commands.values() for action in each._actions):
        metavar = str(action.metavar)
        if any(word in metavar for word in ("MODEL", "RESULT", "FILE", "PATH", "FOLDER", "DIR")):
            vars(action)["complete"] = shtab.FILE
        elif "|" in metavar and metavar.islower():
            action.choices = metavar.split("|")
    print(shtab.complete(parser, arguments.shell))
    return OK
