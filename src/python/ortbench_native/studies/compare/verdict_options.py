"""The options of a verdict and its gates, which `compare` and `generate` share."""

from typing import Any

from ...core import values
from ...core.schema import SHARE, SWITCH, Kind, Option, Section, text
from ...quality.subject import NAMED_LOSSES

_SLOWDOWN = SHARE._replace(limits={"ge": 0})
_LOSS_LIMIT = SHARE._replace(metavar="LIMIT", parse=values.loss_limit, limits={"ge": 0})
_LOSS = Kind("NAME", str, Any)  # the Python API also accepts a function

# fmt: off
VERDICTS = Section("verdicts", [
    Option("margin", SHARE, "a smaller difference is too small to matter (default: 1%)"),
    Option("metric", text("NAME"),
           "what to compare: median (the default), mean (the default with several data sets), "
           "p90, p95, p99, p99.9, load_ns, first_run_ns, cold_start_ns, peak_memory_bytes, "
           "kept_memory_bytes, or a metric such as cpu_ns; generations go by each phase"),
    Option("fail_if_slower", _SLOWDOWN,
           "exit 0 only if a slowdown of more than this, such as 2%, is ruled out; exit 3 if "
           "one is shown, and 1 if neither"),
    Option("fail_if_worse", _SLOWDOWN,
           "the same for any metric, such as peak_memory_bytes=10%; repeatable", key="METRIC"),
    Option("fail_if_different", SWITCH,
           "exit 3 unless each side's outputs match the baseline's, within --rtol and --atol"),
    Option("max_loss", _LOSS_LIMIT,
           "exit 0 only if each side's loss is shown to be within this, such as 1%, or 0.05 "
           "for kl; exit 3 beyond it"),
    Option("loss", _LOSS,
           f"how to measure the loss: {', '.join(NAMED_LOSSES)} or FILE.py:FUNCTION (default: "
           "by the kind of each output)"),
])
# fmt: on
