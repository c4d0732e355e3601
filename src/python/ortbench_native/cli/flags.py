"""The flags that commands share."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any

from ..core import values as v
from ..core.errors import UsageError

if TYPE_CHECKING:
    from ..options import Options

MODEL_HELP = (
    "an .onnx or .ort file, a Paddle folder, hf:OWNER/REPO[/FILE], "
    "or example:cnn, example:encoder or example:tiny"
)
Flag = tuple[str, dict[str, Any]]


def _single(name: str, metavar: str, parse: Callable[[str], object], help: str) -> Flag:
    return name, {"metavar": metavar, "type": parse, "help": help}


def _swept(name: str, metavar: str, parse: Callable[[str], object], help: str) -> Flag:
    return name, {"metavar": metavar, "type": v.list_of(parse), "action": "extend", "help": help}


def _repeated(name: str, metavar: str, parse: Callable[[str], object], help: str) -> Flag:
    return name, {"metavar": metavar, "type": parse, "action": "append", "help": help}


def _choice(name: str, choices: str, help: str) -> Flag:
    return _swept(name, choices, v.one_of(*choices.split("|")), help)


def _switch(name: str, help: str) -> Flag:
    return name, {"action": "store_true", "help": help}


# fmt: off
INPUTS = "inputs (a comma list of sizes sweeps)", [
    _swept("--batch", "N", v.count, "size of the batch axis (default 1)"),
    _repeated("--dim", "NAME=N", v.named(v.list_of(v.whole), last=True),
              "size of a dynamic dimension"),
    _repeated("--shape", "INPUT=1x3x224x224", v.named(v.list_of(v.shape), last=True),
              "whole shape of an input"),
    _repeated("--input", "INPUT=VALUES", v.named(str),
              "a range (0..9), a constant, a list ([1,2]), an .npy or .pb file, or 'none'"),
    _single("--data", "PATH", str, "an .npz or .npy file, or test_data_set_N folders"),
    _switch("--generate", "generate inputs even where data lies beside the model"),
    _single("--seed", "N", v.whole, "seed of the generated inputs (default 0)"),
    _single("--rtol", "X", v.non_negative, "relative tolerance for outputs (default 1e-3)"),
    _single("--atol", "X", v.non_negative, "absolute tolerance for outputs (default 1e-7)"),
]
SESSION = "session (a comma list sweeps)", [
    _swept("--runtime", "VERSION|PATH", str, "ONNX Runtime to use (default: installed)"),
    _swept("--provider", "NAME|LIBRARY", str,
           "execution provider, as 'ortbench providers' lists them (default cpu)"),
    _choice("--tensors", "copied|resident",
            "on a device: copy inputs and outputs in each run (default), or keep them there"),
    _swept("--engine", "NAME", v.one_of("native", "python-binding", "python-iobinding", "python"),
           "who calls Run: native (default), python-binding, python-iobinding or python"),
    _swept("--threads", "N", v.threads, "intra-op threads, or 'default' for ONNX Runtime's choice"),
    _swept("--inter-threads", "N", v.threads, "inter-op threads, in parallel mode"),
    _choice("--execution-mode", "sequential|parallel", "how nodes run (default sequential)"),
    _choice("--optimization", "none|basic|extended|all", "graph optimisation (default all)"),
    _swept("--arena", "on|off", v.switch, "the CPU memory arena (default on)"),
    _swept("--memory-pattern", "on|off", v.switch, "memory pattern planning (default on)"),
    _swept("--spinning", "on|off", v.switch, "idle threads spin (default: ONNX Runtime's choice)"),
    _choice("--denormals", "keep|flush", "flush treats denormal floats as zero (default keep)"),
    _swept("--streams", "N", v.count, "callers that share the session (default 1)"),
    _swept("--rate", "QPS", v.positive, "Poisson arrivals a second; latency includes queueing"),
]
FIXED = "session (the same for every case)", [
    _single("--cores", "LIST", v.cores, "confine the process to cores: 0,2 or 0-3, big or little"),
    _single("--affinity", "GROUPS", str,
            "ONNX Runtime's affinity for each pool thread, such as '2;3-4' (counted from 1)"),
    _repeated("--config", "KEY=VALUE", v.named(str), "any session config entry"),
    _repeated("--provider-option", "[PROVIDER:]KEY=VALUE", v.named(str),
              "an option of the provider, or of the one that is named"),
    _repeated("--custom-ops", "LIBRARY", str, "a library of custom operators"),
]
MEASURING = "measuring", [
    _single("--runs", "N", v.count, "timed runs of a case, over all its processes"),
    _single("--duration", "SECONDS", v.seconds, "timed seconds for a case"),
    _single("--warmup", "N", v.whole, "warm-up runs in each process (default: until steady)"),
    _single("--processes", "N", v.count, "fresh processes for a case"),
    _switch("--refill", "write new inputs before each run, outside the sample"),
    _single("--timeout", "SECONDS", v.seconds, "longest wait for a load or a run (default 300)"),
    _single("--cooldown", "SECONDS", v.seconds, "stay idle for this long between cases"),
]
ELSEWHERE = "measuring elsewhere", [
    _single("--on", "PLACE", str, "adb[:SERIAL], ssh://[USER@]HOST[:PORT] or dask://HOST:PORT"),
    _single("--abi", "ABI", str, "the device's, such as linux-aarch64 (default: detected)"),
    _single("--runner", "FILE", str, "a runner from 'ortbench build-runner' (default: ours)"),
    _single("--device-folder", "FOLDER", str, "where our folder goes on the device"),
]
SWEEPING = "sweeping", [
    _switch("--dry-run", "list the cases and stop"),
    _switch("--resume", "run only the cases that are missing"),
]
FORMATS = "output (each takes a file, or - for standard output)", [
    _single("--json", "FILE", str, "the result file, from which every other view can be made"),
    _single("--csv", "FILE", str, "one row a case"),
    _single("--markdown", "FILE", str, "for a pull request or a page"),
    _single("--html", "FILE", str, "one page with charts, which works offline"),
]
# fmt: on
EVERY_GROUP = (INPUTS, SESSION, FIXED, MEASURING, ELSEWHERE, FORMATS)


def add_flags(
    parser: ArgumentParser, *groups: tuple[str, list[Flag]], without: Collection[str] = ()
) -> None:
    for title, flags in groups:
        group = parser.add_argument_group(title)
        for name, options in flags:
            if name not in without:
                group.add_argument(name, **options)


def only(title: str, *names: str) -> tuple[str, list[Flag]]:
    """A group of these shared flags."""
    return title, [flag for _, flags in EVERY_GROUP for flag in flags if flag[0] in names]


def options_from(arguments: Namespace, **defaults: Any) -> Options:
    from ..options import Options, flag_of, parse_options

    names = Options.__struct_fields__
    given = {k: value for k, value in vars(arguments).items() if k in names and value is not None}
    for flag in {"dim", "shape", "input", "config", "provider_option"} & given.keys():
        pairs, given[flag] = given[flag], {}
        for name, value in pairs:
            if name in given[flag] and not isinstance(value, list):
                raise UsageError(f"{flag_of(flag)} gives '{name}' twice; keep one")
            given[flag][name] = given[flag][name] + value if name in given[flag] else value
    return parse_options(defaults | given)
