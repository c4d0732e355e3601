"""Starts the JavaScript worker, after the set-up for which Node has no calls."""

import os
import subprocess
import sys
from pathlib import Path
from typing import NoReturn

from ... import _core

NODE_VARIABLE, CORES_VARIABLE = "ORTBENCH_NODE", "ORTBENCH_CORES"


def serve(name: str) -> NoReturn:
    _core.follow_parent()
    if cores := os.environ[CORES_VARIABLE].split():
        _core.pin_to_cores(list(map(int, cores)))
    node = os.environ[NODE_VARIABLE]
    words = [node, "--expose-gc", str(Path(__file__).with_name("worker.mjs"))]
    if os.name == "nt":  # there, exec would end this process, which the parent watches
        sys.exit(subprocess.call(words))
    os.execv(node, words)
