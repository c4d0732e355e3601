"""Python runs this at its start, since `ortbench record` puts this folder on PYTHONPATH."""

import importlib.machinery
import importlib.util
import os
import sys
from contextlib import suppress
from pathlib import Path

with suppress(Exception):  # a bug in the recorder must not break the application
    import ortbench_recorder  # type: ignore[import-not-found]

    ortbench_recorder.start_from_environment()

# This file shadows the environment's own sitecustomize, which must still run.
_others = [entry for entry in sys.path if Path(entry or os.curdir) != Path(__file__).parent]
_hidden = importlib.machinery.PathFinder.find_spec("sitecustomize", _others)
if _hidden and _hidden.loader:
    sys.modules["sitecustomize"] = importlib.util.module_from_spec(_hidden)
    _hidden.loader.exec_module(sys.modules["sitecustomize"])
