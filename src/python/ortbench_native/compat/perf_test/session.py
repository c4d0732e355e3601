"""Turns perf-test's session flags into settings and the fields of a worker's request."""

import re
import sys
from pathlib import Path
from typing import NamedTuple

from packaging.version import Version

from ...core.case import Settings
from ...core.errors import UsageError
from ...core.provider_names import short_name
from ...models.discovery import ModelFile
from ...studies.protection import check_writable
from ...targets.machine import check_affinity
from ...workers.protocol import Fields
from ...workloads.probe import unknown_free_dims
from .flags import ParsedFlags, rejected, spelled

_LEVELS = {0: "none", 1: "basic", 2: "extended", 3: "layout", 99: "all"}
_MAX_BACKOFF = 64
# The original tool ignores the first flag of each pair unless the second is given too.
_ONLY_WITH = {
    "y": "P",
    "S": "I",
    "hold_ms_after_session_creation": "n",
    "opt_data": "u",
    "opt_weight_min_size": "opt_data",
    "opt_save_prepacks": "opt_data",
    "compile_model_path": "compile_ep_context",
    "compile_binary_embed": "compile_ep_context",
}
_NOT_WITH = {
    "spin_duration_us": "D",
    "spin_backoff_max": "D",
    "shrink_arena_between_runs": "A",
    "g": "plugin_ep_force_cpu_allocator",
}
# The minor version of the first ONNX Runtime that supports each flag. The version is checked
# because a runtime silently ignores config entries that it does not know.
_FIRST_RELEASES = {
    "opt_save_prepacks": 21,
    "compile_ep_context": 23,
    "compile_only": 23,
    "list_ep_devices": 23,
    "plugin_ep_libs": 23,
    "plugin_eps": 23,
    "spin_duration_us": 26,
    "spin_backoff_max": 26,
}


class SessionFlags(NamedTuple):
    settings: Settings
    extra: Fields  # for every session of the model
    products: Fields  # only for the timed session, since these fields make it write files
    notices: list[str]  # the lines that the original prints first


def warn(message: str) -> None:
    print(f"warning: {message}", file=sys.stderr)


def drop_ineffective_flags(given: ParsedFlags) -> None:
    """Warns about and removes each flag that has no effect, given the other flags."""
    for name in ("enable_telemetry", "telemetry_smoke_sessions"):
        if given.has(name):
            raise UsageError(
                f"{spelled(name)} cannot be honoured: telemetry is always off; drop it"
            )
    if given.has("compile_only"):
        given.values.setdefault("compile_ep_context", ["1"])
    for name, other in _ONLY_WITH.items():
        if given.has(name) and not given.has(other):
            warn(f"{spelled(name)} has no effect without {spelled(other)}")
            del given.values[name]
    for name, other in _NOT_WITH.items():
        if given.has(name) and given.has(other):
            warn(f"{spelled(name)} has no effect with {spelled(other)}")
            del given.values[name]


def check_release(given: ParsedFlags, version: str) -> None:
    needs = {spelled(name): first for name, first in _FIRST_RELEASES.items() if given.has(name)}
    if given.number("o", 99) == 3:
        needs["-o 3"] = 23
    for name, first in needs.items():
        if Version(version).release[:2] < (1, first):
            raise UsageError(
                f"{name} needs ONNX Runtime 1.{first} or newer, and this is {version}; "
                "upgrade it, or drop the flag"
            )


def sizes_of(given: ParsedFlags, name: str) -> dict[str, int]:
    sizes = {}
    for item in " ".join(given.values.get(name, ())).split():
        key, _, size = item.partition(":")
        if not key or not re.fullmatch("[0-9]{1,18}", size) or not int(size):
            raise rejected(name, f"needs NAME:N with N above 0, not '{item}'")
        sizes[key] = int(size)
    return sizes


def read_session_flags(given: ParsedFlags, model: ModelFile) -> SessionFlags:
    threads, inter_threads = (given.number(name, 0, 0, 4096) for name in "xy")
    if (level := min(given.number("o", 99), 99)) not in _LEVELS:
        raise rejected("o", f"needs 0, 1, 2, 3 or 99, not {level}")
    if given.has("R") and not Path(given.text("R")).is_file():
        raise UsageError(f"-R {given.text('R')} does not exist; check the path")
    notices = [f"Setting intra_op_num_threads to {threads}"] if threads else []
    config = given.pairs("C")
    for key, value, notice in _config_entries(given):
        if key in config:
            warn(f"-C and another flag both set {key}; the other flag wins")
        config[key] = value
        if notice:
            notices.append(notice)
    if given.has("l") and model.side_files:
        folder = "session.model_external_initializers_file_folder_path"
        config.setdefault(folder, str(model.path.parent))
    if inter_threads:
        notices.append(f"Setting inter_op_num_threads to {inter_threads}")
    extra: Fields = {"extension_ops": given.has("X"), "from_memory": given.has("l")}
    for name, kind in (("f", "name"), ("F", "denotation")):
        sizes = dict(sorted(sizes_of(given, name).items()))
        notices += [f"Overriding dimension with {kind}, {k}, to {n}" for k, n in sizes.items()]
        asked = Settings(free_dims=sizes) if name == "f" else Settings(free_denotations=sizes)
        for unknown in unknown_free_dims(asked, model):
            warn(f"-{name} {unknown} has no effect: no input of the model has that dimension")
    run_config = {}
    if arenas := given.text("shrink_arena_between_runs"):
        run_config["memory.enable_memory_arena_shrinkage"] = arenas
    # With this entry, Run returns as soon as it has submitted its work. The wait that follows
    # synchronises the whole device, so the entry is used only with a single stream.
    if given.has("g") and short_name(given.text("e")) == "cuda" and given.number("c", 1) == 1:
        run_config["disable_synchronize_execution_providers"] = "1"
    settings = Settings(
        threads=threads,
        inter_threads=inter_threads,
        execution_mode="parallel" if given.has("P") else "sequential",
        optimization=_LEVELS[level],
        arena=not given.has("A"),
        memory_pattern=not (given.has("M") or given.has("P")),
        config=config,
        run_config=run_config,
        free_dims=sizes_of(given, "f"),
        free_denotations=sizes_of(given, "F"),
        custom_ops=(given.text("R"),) if given.has("R") else (),
    )
    return SessionFlags(settings, extra, _output_file_fields(given, model), notices)


def _config_entries(given: ParsedFlags) -> list[tuple[str, str, str]]:
    """Returns (key, value, notice to print) for each session config entry that a flag sets."""
    found = []
    if groups := given.text("T"):
        check_affinity("-T", groups)
        if given.number("x", 0) == 1:
            raise rejected("T", "pins the threads after the first, and -x 1 has none")
        notice = f"Setting intra op thread affinity as {groups}"
        found.append(("session.intra_op_thread_affinities", groups, notice))
    if given.has("D") or short_name(given.text("e")) == "xnnpack":  # XNNPACK has a pool of its own
        notice = "Disabling intra-op thread spinning entirely" if given.has("D") else ""
        found.append(("session.intra_op.allow_spinning", "0", notice))
    if (spin := given.number("spin_duration_us", -1, -1)) >= 0:
        notice = f"Setting intra-op spin duration to {spin} us"
        found.append(("session.intra_op.spin_duration_us", str(spin), notice))
    if given.has("spin_backoff_max"):
        asked = int(given.text("spin_backoff_max"))
        if (backoff := min(max(asked, 1), _MAX_BACKOFF)) != asked:
            warn(f"--spin_backoff_max takes 1 to {_MAX_BACKOFF}, so {asked} counts as {backoff}")
        notice = f"Setting intra-op spin backoff max to {backoff}" if asked > 0 else ""
        found.append(("session.intra_op.spin_backoff_max", str(backoff), notice))
    if given.has("Z"):
        notice = "Disabling intra-op thread spinning between runs"
        found.append(("session.force_spinning_stop", "1", notice))
    if given.has("z"):
        found.append(("session.set_denormal_as_zero", "1", ""))
    weights = "session.optimized_model_external_initializers"
    if name := given.text("opt_data"):
        found.append((f"{weights}_file_name", name, ""))
    if (least := given.number("opt_weight_min_size", -1, -1)) >= 0:
        found.append((f"{weights}_min_size_in_bytes", str(least), ""))
    if given.has("opt_save_prepacks"):
        found.append(("session.save_external_prepacked_constant_initializers", "1", ""))
    return found


def check_product(name: str, path: Path, model: ModelFile) -> None:
    """Checks that an output model can be written, and would not overwrite the input model."""
    inputs = [str(file) for file in model.files]
    check_writable(spelled(name), str(path), inputs, may_be_model=True)


def _output_file_fields(given: ParsedFlags, model: ModelFile) -> Fields:
    products: Fields = {}
    if prefix := given.text("p"):
        check_writable("-p", f"{prefix}_.json")
        products["profile"] = prefix
    if saved := given.text("u"):
        check_product("u", Path(saved), model)
        products["save_optimized"] = saved
        if data := given.text("opt_data"):
            check_product("opt_data", Path(saved).parent / data, model)
    return products
