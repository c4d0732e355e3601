"""Defines every warning. `make docs` generates the table in docs/warnings.md from this file."""

from collections.abc import Sequence
from typing import NamedTuple


class OnlyIf(NamedTuple):
    """A suggested step that is only shown if this field of the warning is not empty."""

    step: str
    field: str


class WarningKind(NamedTuple):
    """The texts of one warning, as format templates that are filled with its fields.

    `seen` says what was observed, and `steps` say what the user can do about it. A step may also
    use `{flag.NAME}`, `{flag.NAME:VALUE}` or `{command.NAME}`.
    """

    meaning: str  # for the manual
    seen: str
    steps: Sequence[str | OnlyIf] = ()  # alternatives, which are joined by "or"


_GIVE_DATA = OnlyIf("give real inputs with {flag.data} or {flag.input}", "is_generated")
_FEWER_THREADS = "lower {flag.threads}", OnlyIf("lower {flag.streams}", "has_streams")

# fmt: off
MACHINE = {
    "machine_busy": WarningKind(
        "Other programs, or the hypervisor, used over a quarter of a core (a tenth of a larger "
        "machine) during the timing",
        "other work used {cores} cores during the timing, so the times may be high",
        ["stop it", "use {command.compare}, whose ratios cancel such noise"]),
    "slow_spell": WarningKind(
        "The [reference workload](samples.md#the-machines-speed) took over 15% longer than usual",
        "the machine was in a slow spell: a fixed reference workload took {ratio}× its usual time, "
        "so these times are high",
        ["run again", "use {command.compare}"]),
    "throttled": WarningKind(
        "A container's CPU quota, heat or power saving [slowed the CPU](samples.md#throttling)",
        "{cause}",
        [OnlyIf("lower {flag.threads}", "by_quota"),
         OnlyIf("raise the container's CPU limit", "by_quota"),
         OnlyIf("turn power saving off", "by_heat"),
         OnlyIf("give {flag.cooldown} to let it cool", "by_heat")]),
    "processes_disagree": WarningKind(
        "The processes' medians differ by over 10%",
        "the processes' medians range from {least} to {most}",
        [OnlyIf("pin with {flag.cores}", "is_unpinned"),
         "use more {flag.processes} and a longer {flag.duration}"]),
    "outliers": WarningKind(
        "The mean is over 25% above the median. No sample is ever removed",
        "slow runs (up to {slowest}) lift the mean {excess} above the median, and none was removed",
        ["run again on a quiet machine, to see whether they are the model's own"]),
    "not_steady": WarningKind(
        "Runs were still speeding up when warm-up ended",
        "runs were still getting faster when warm-up ended",
        ["give a larger {flag.warmup}"]),
    "threads_exceed_cores": WarningKind(
        "There were more threads than available cores",
        "{threads} share {cores}, so they wait for each other",
        _FEWER_THREADS),
    "threads_exceed_quota": WarningKind(
        "There were more threads than the cgroup's CPU quota allows",
        "{threads} ran under a cgroup quota of {quota} cores, which stalls runs",
        [*_FEWER_THREADS, "raise the container's CPU limit"]),
    "default_threads_cost": WarningKind(
        "Under a CPU quota, the default threads were [compared with fewer](memory.md#containers)",
        "under this container's quota of {quota} cores, the default {threads} are {effect} "
        "{fewer}, by mean time; p99 is {tail} against {fewer_tail}",
        ["give {flag.threads}", "use {command.tune}"]),
    "emulated": WarningKind(
        "A device only emulates its processor",
        "the device only emulates {architecture}, so these times say nothing of a real one",
        ["measure on that hardware"]),
    "interrupted": WarningKind(
        "The case was cut short",
        "stopped early, so these figures rest on fewer runs",
        ["run again"]),
}
MODEL = {
    "memory_leak": WarningKind(
        "Memory [kept rising](memory.md#growth) while the same inputs were run again and again",
        "memory leaks: it keeps rising by {size} per run, on inputs that have run before",
        ["check any custom operator or provider", "try another {flag.runtime}"]),
    "non_finite_output": WarningKind(
        "An output holds NaN or infinity",
        "NaN or infinity in {outputs}, so the time may not be typical",
        [_GIVE_DATA, "check the data and the model's precision"]),
    "empty_output": WarningKind(
        "An output holds nothing",
        "nothing in {outputs}, so the model may be skipping work",
        [_GIVE_DATA, "check the data"]),
    "data_dependent_work": WarningKind(
        "[Generated values](inputs.md#how-they-are-chosen) may let the named node skip its work",
        "the work of {nodes} depends on the values, and these generated ones may skip most of it",
        ["give real inputs with {flag.data}", "use {command.record}"]),
    "constant_model": WarningKind(
        "Graph optimisation left no node to run",
        "graph optimisation folded the model to a constant, so this times an empty call",
        ["export it so that its outputs depend on its inputs", "give {flag.optimization:none}"]),
    "data_ignored": WarningKind(
        "Part of [the data](inputs.md#your-own-data) was not used",
        "the model does not take {names}, so that data was passed over",
        ["check that this is meant"]),
    "model_replaced": WarningKind(
        "A model's file changed between cases. A case during which it changed fails",
        "{model} was replaced during the command, and each row has the hash of what it timed",
        ["run again for rows of one file"]),
    "overload": WarningKind(
        "The model cannot keep up with `--rate`",
        "{rate} arrivals a second overload a capacity of about {capacity}, so latency is queueing "
        "that grows with the duration",
        ["lower {flag.rate}", "add {flag.streams}"]),
    "no_rate_found": WarningKind(
        "`--rate max` found no rate that keeps the bound",
        "no rate that was tried keeps the bound",
        ["loosen it", "speed the model up"]),
}
ACCELERATORS = {
    "cpu_fallback": WarningKind(
        "The provider left more than shape arithmetic to the CPU",
        "{cpu_nodes} of {nodes} nodes run on the CPU{operators}, not on {provider}, and all but "
        "shape arithmetic costs copies",
        ["replace those operators in the model"]),
    "launch_bound": WarningKind(
        "Launching the kernels takes about as long as running them",
        "enqueueing takes {enqueue} beside {compute} of compute, so the GPU waits for the host to "
        "launch kernels",
        ["try {flag.graph:on}", "try a larger batch"]),
    "copy_bound": WarningKind(
        "Copies to and from the GPU take at least half as long as its compute",
        "copies take {copies} beside {compute} of compute",
        ["try {flag.tensors:{place}}"]),
    "gpu_throttled": WarningKind(
        "Heat or a power cap held the GPU's clock over 5% below its top",
        "the GPU was slowed{clocks} by {causes}",
        ["give {flag.cooldown}", "lock its clock with nvidia-smi for steady times"]),
    "gpu_shared": WarningKind(
        "Other processes had the GPU open",
        "{others} had the GPU open, which may add to its times and its energy",
        ["stop them", "choose another device_id"]),
    "tf32_outputs": WarningKind(
        "The expected outputs are only met with TF32 off",
        "the outputs match the expected ones only with TF32 off, and were checked so, but the time "
        "is with TF32 on, as is the default",
        ["add {flag.provider_option:use_tf32=0} to time exact float32"]),
    "replay_unproven": WarningKind(
        "A captured graph could not be shown to read its inputs",
        "no other input changed the outputs, so a stale replay could not be told from a true one",
        ["compare with {flag.graph:off}"]),
}
RECORDINGS = {
    "pools_contend": WarningKind(
        "The models take over 15% longer together than apart",
        "the models are {difference} together than apart, because their thread pools contend",
        ["try {flag.spinning:off} or {flag.pool:shared}", "run {command.tune}"]),
    "replay_differs": WarningKind(
        "A model's outputs are not the recorded ones",
        "the outputs of {models} differ from the recorded ones",
        ["check whether a setting, the runtime or the machine has changed their precision"]),
    "settings_not_followed": WarningKind(
        "The application used a session option that a replay cannot",
        "the application used {settings}, which a replay cannot, so the time is without that",
        ["compare it with the recorded time"]),
    "calls_missed": WarningKind(
        "Some of the application's calls could not be recorded",
        "{calls} could not be recorded ({causes}), so the total leaves them out",
        ["make them with session.run and NumPy arrays"]),
    "calls_overlapped": WarningKind(
        "The application made several calls at once",
        "the application made about {overlap} calls at once, and the replay makes one at a time",
        ["add {flag.streams} to see the effect of that load"]),
}
COMPARISONS = {
    "tail_disagrees": WarningKind(
        "The mean or the tail changed in a way that the verdict does not show",
        "the verdict is of the {metric}, which is {ratio}× the baseline's, but {others}",
        ["judge the tail with {flag.metric:p99}"]),
    "alternating_processes": WarningKind(
        "The sides do not fit in memory together",
        "the sides do not fit in memory together, so whole processes alternated instead of short "
        "blocks, which is less precise",
        ["free some memory"]),
    "unpaired": WarningKind(
        "Saved files were compared, which is weaker evidence",
        "these files were measured at different times, so the interval is widened for drift in the "
        "machine",
        ["for a firm verdict, compare the models themselves"]),
    "partner_missing": WarningKind(
        "A row of the baseline's file has no partner, which fails any gate",
        "{file} has nothing to hold against {baseline}: {rows}",
        ["measure those again"]),
    "unmatched": WarningKind(
        "Rows of saved files were left out",
        "{rows} of {baseline} and {file} failed or had no partner, and are left out",
        ["measure both files with the same lists"]),
    "loose_pairing": WarningKind(
        "Saved rows were paired although they are not the same case",
        "{rows} were paired although they differ in {fields}",
        ["check that this is meant"]),
    "environment_differs": WarningKind(
        "Saved files come from different machines, systems or releases",
        "{difference}, so a change may be the machine's",
        ["measure on one machine, unless that is what you compare"]),
    "inputs_differ": WarningKind(
        "Saved files were measured on different input values",
        "{file} was measured on other input values, which may change the work",
        ["give both the same"]),
    "machine_speed_differs": WarningKind(
        "The reference workload took over 10% longer for one saved file than for the other",
        "the machine's speed differed: a fixed reference workload took {ratio}× as long for {file} "
        "as for the baseline",
        ["measure both again"]),
}
SEARCHES = {
    "advice_suspect": WarningKind(
        "Other work ran during `tune`, which changes what is best",
        "other work used {cores} cores during the search, which favours fewer threads and no "
        "spinning",
        ["unless your service shares its machine too, stop it and tune again"]),
    "changes_answers": WarningKind(
        "`tune` left out a faster setting, since it may change the answers",
        "a change of {settings} looked faster, but {effect}, so it was left out",
        ["weigh it with {command.compare} and {flag.data}"]),
    "tf32_effect": WarningKind(
        "What TF32 does to this model's speed and outputs on CUDA",
        "TF32 is on, as is the default: it makes this model {speed}, and moves its outputs by up "
        "to {error}",
        ["add {flag.provider_option:use_tf32=0} to tune for exact float32"]),
    "not_tried": WarningKind(
        "A search left out settings or recipes that failed, or that did not fit the time",
        "{changes}: {cause}",
        [OnlyIf("raise {flag.budget}", "lacked_time")]),
    "over_budget": WarningKind(
        "A search took over 10% longer than its budget",
        "the search took {seconds} s, since some of its steps were very slow",
        ["raise {flag.budget}"]),
    "version_skipped": WarningKind(
        "`bisect` could not fetch a release",
        "{version} is left out: {error}"),
    "not_profiled": WarningKind(
        "`bisect` could not find the operators behind a change",
        "the operators behind {version} are not known: {error}"),
    "profile_disturbed": WarningKind(
        "The machine changed its speed between the timing and the profile",
        "without the profiler's cost, its runs took {profiled} and the timed ones {timed}, so "
        "trust its shares more than its times and GFLOP/s",
        ["profile again on a quiet machine"]),
    "queued_times": WarningKind(
        "A GPU provider's node times are those of queueing its work",
        "a GPU provider's kernels may only queue their work, whose time then falls on a later node "
        "or outside any",
        ["open the trace for the device's own events"]),
    "no_trace": WarningKind(
        "A profile's trace could not be written",
        "{error}"),
    "unfinished": WarningKind(
        "`profile` was stopped between its stages",
        "profiling stopped early, so {missing} missing",
        ["add {flag.resume}"]),
}
SUITES = {
    "conv_left_out": WarningKind(
        "Some of a model's convolutions are not in the table",
        "{model}: {nodes} left out, of unknown sizes or another layout ({names})",
        ["type their shapes to time them"]),
    "fewer_inputs": WarningKind(
        "A model has fewer inputs than `-i` asks for",
        "{model} takes {inputs}, so -i {asked} counts as {most}",
        ["lower -i"]),
    "length_skipped": WarningKind(
        "A model cannot take one of the sequence lengths",
        "{model} takes at most {longest} tokens, so -s {lengths} is skipped",
        ["lower -s"]),
    "fusion_missing": WarningKind(
        "The optimiser missed fusions that this architecture should get",
        "not fused: {operators}, so ONNX Runtime could be faster",
        ["try {remedy}"]),
    "low_accuracy": WarningKind(
        "A quantised variant is far from the original's outputs",
        "its cosine to PyTorch in fp32 is {cosine}",
        ["compare it with -p {precision}"]),
    "not_a_model": WarningKind(
        "Entries of a folder of models hold none",
        "no model, so left out: {entries}",
        ["check that none is missing"]),
    "not_quantized": WarningKind(
        "A model that is said to be quantised is not",
        "{model} has no quantised operator, so its time is not an int8 figure",
        ["quantise it first"]),
}
# fmt: on
GROUPS = {
    "The machine": MACHINE,
    "The model and its inputs": MODEL,
    "Providers and GPUs": ACCELERATORS,
    "Recordings": RECORDINGS,
    "Comparisons": COMPARISONS,
    "Searches and profiles": SEARCHES,
    "Suites and stand-ins": SUITES,
}
WARNINGS = {code: kind for group in GROUPS.values() for code, kind in group.items()}
