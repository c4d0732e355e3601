"""The records of a result file; docs/results.md explains each field."""

from __future__ import annotations

from contextlib import suppress
from operator import attrgetter
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field
from msgspec.structs import replace

from ..core.case import Plan, Settings, Workload
from ..core.metrics import MAX_RATE
from ..core.recipe import Recipe
from .conv_shape import ConvRow

SCHEMA_VERSION = 1
FAST_MATH = "mlas.enable_gemm_fastmath_arm64_bfloat16"  # a config entry that lowers the precision
CPU_PROVIDER = "CPUExecutionProvider"
PERCENTILES = {"p50": 0.5, "p90": 0.9, "p95": 0.95, "p99": 0.99, "p999": 0.999}

_Count = Annotated[int, Meta(ge=1)]
_Time = Annotated[int, Meta(ge=0)]
_Amount = Annotated[float, Meta(ge=0)]


class Environment(Struct, frozen=True, kw_only=True):
    host: str
    cpu: str
    architecture: str
    physical_cores: int
    logical_cores: int
    available_cores: tuple[int, ...]
    cgroup_quota_cores: float | None
    memory_bytes: int
    governor: str | None
    os: str
    load_average: float | None
    versions: dict[str, str]
    command: str
    date: str
    target: str | None = None  # the --on address; None for this machine
    device_id: str | None = None  # a hash of its serial number
    top_frequencies_khz: dict[int, int] = field(default_factory=dict)  # for each core of a device
    emulated: bool = False
    label: str | None = None
    commit: str | None = None  # of the git repository in which the command was run
    has_uncommitted_changes: bool | None = False  # None if git timed out

    def machine(self) -> Environment:
        """Returns a copy without the fields that change from one command to the next."""
        steady = replace(self, load_average=0, command="", date="", label=None)
        steady = replace(steady, commit=None, has_uncommitted_changes=False)
        if self.device_id is None:
            return steady
        # A phone may reconnect on another port, and may switch cores off at any time.
        cores: dict[str, Any] = {"available_cores": (), "physical_cores": 0, "cpu": ""}
        return replace(steady, target=self.device_id, top_frequencies_khz={}, **cores)


class Transformer(Struct, frozen=True, kw_only=True):
    """One variant of a Hugging Face model: its inputs, engine, precision and optimiser."""

    model: str
    model_class: str | None = None
    layers: int | None = None  # set if the model's number of layers is overridden
    inputs: int
    engine: str
    precision: str
    optimizer: str | None  # None on PyTorch's engines
    switches: tuple[str, ...] = ()  # of the script optimiser

    @property
    def label(self) -> str:
        return " ".join(filter(None, (self.engine, self.precision, self.optimizer)))


class SuiteWorkload(Workload, frozen=True, kw_only=True):
    """A suite's workload. Two suites have their own field in the format; others use `tags`."""

    conv: ConvRow | None = None
    transformer: Transformer | None = None

    @property
    def label(self) -> str:
        if self.conv:
            return self.conv.label
        return self.transformer.model if self.transformer else self.model

    @property
    def suite_identity(self) -> tuple[object, ...]:
        """The fields that identify this case in its suite, whatever the model's file name."""
        return self.conv, self.transformer, self.tags

    def labels(self) -> dict[str, str]:
        if (form := self.transformer) is None:
            return Workload.labels(self)
        optimizer = form.optimizer or "-"
        return {"inputs": str(form.inputs), "precision": form.precision, "optimizer": optimizer}


class Runtime(Struct, frozen=True):
    version: str
    library: str
    settings: dict[str, str] = field(default_factory=dict)  # as the library reports them


class Provider(Struct, frozen=True, kw_only=True):
    name: str
    device: str | None = None
    library: str | None = None  # of a plugin
    # The next two fields count nodes in the optimised graph. They are empty for the CPU provider.
    nodes: dict[str, int] = field(default_factory=dict)
    cpu_operators: dict[str, int] = field(default_factory=dict)
    copy_nodes: dict[str, int] = field(default_factory=dict)  # between host and device
    waits_in_run: bool = False  # the host needs a result from the device before the run's end
    replays_graph: bool = False

    @property
    def cpu_nodes(self) -> int | None:
        return self.nodes.get(CPU_PROVIDER, 0) if self.nodes else None


class Gpu(Struct, frozen=True, kw_only=True):
    """NVML's readings while the case ran. A value that the device does not report is None."""

    name: str | None = None
    driver: str | None = None
    clock_mhz: int | None = None
    max_clock_mhz: int | None = None
    memory_clock_mhz: int | None = None
    celsius: int | None = None
    power_w: float | None = None
    throttled_by: tuple[str, ...] | None = None
    other_processes: int | None = None


class Input(Struct, frozen=True, kw_only=True):
    name: str
    dtype: str
    shape: tuple[int, ...] | None
    reason: str
    kind: str = "tensor"
    values: str = ""
    guessed: bool = False  # True if one of its sizes is only a default
    pairing: str = ""  # how it takes another model's input, where the name or the layout differs


class Output(Struct, frozen=True, kw_only=True):
    name: str
    dtype: str
    shape: tuple[int, ...] | None
    kind: str = "tensor"
    reused: bool = False


class Latency(Struct, frozen=True):
    min: int
    mean: float
    stddev: float | None
    p50: _Count
    p90: int
    p95: int
    p99: int
    p999: int
    max: int


class MetricValue(Struct, frozen=True, kw_only=True):
    value: float
    unit: str
    interval: tuple[float, float] | None = None  # 95%, across processes


class Notice(Struct, frozen=True):
    code: str
    message: str
    fields: dict[str, str] = field(default_factory=dict)  # the values in the message's template


class Process(Struct, frozen=True, kw_only=True):
    load_ns: int
    first_run_ns: int
    warmup_runs: int
    runs: int
    median_ns: _Count
    mean_ns: _Amount | None = None
    reference_ns: _Count | None = None  # the machine's speed: the time of a fixed workload
    cold_start_ns: int | None = None  # None unless it loaded the runtime itself, undisturbed
    peak_memory_bytes: int  # with our copies of any data, unlike the result's
    # (milliseconds since the case began, a block's median in nanoseconds)
    warmup_timeline: tuple[tuple[int, int], ...]
    timeline: tuple[tuple[int, int], ...]


class MemoryPoint(Struct, frozen=True, omit_defaults=True):
    run: int  # 0 is the loaded model
    bytes: int
    shape: str = ""  # of that run's inputs
    repeat: int = 0  # how often that shape had run before


class Memory(Struct, frozen=True, kw_only=True):
    """The resident memory of a process that holds only one set of inputs at a time."""

    base_bytes: int  # with the runtime loaded, and no model
    loaded_bytes: int  # before the first run
    private_bytes: int  # of the kept memory; the rest is mapped from files
    peaks: tuple[int, ...]  # this and the next have one value for each process
    kept: tuple[int, ...]
    growth: tuple[MemoryPoint, ...] = ()
    leak_bytes_per_run: float | None = None  # 0 if memory levels off; None if that was not tested


class Load(Struct, frozen=True, kw_only=True):
    service_mean_ns: float
    utilisation: float
    unserved: int
    overloaded: bool


class Bound(Struct, frozen=True):
    percentile: Literal["p50", "p90", "p95", "p99", "p999"]
    ns: int


class ConvFigures(Struct, frozen=True, kw_only=True):
    layout: str | None  # nchw, nchwc or nhwc; None where a provider chooses
    gflops_per_s: float
    flops_per_byte: float


class Conditions(Struct, frozen=True, kw_only=True):
    """The machine's state around a case. Frequencies are each core's lowest reading."""

    start_celsius: float | None = None
    hottest_celsius: float | None = None
    frequencies_khz: dict[int, int] = field(default_factory=dict)
    limits_khz: dict[int, int] = field(default_factory=dict)
    cooling: bool = False
    quota_throttled_ns: int = 0  # time throttled by a cgroup's CPU quota during the timing
    thermal_throttle_events: int = 0  # counted by the CPU during the timing


class DecoderCall(Struct, frozen=True, kw_only=True):
    """The state in which a single call of a decoder was timed. The numbers count tokens."""

    phase: str  # prefill or decode
    new: int
    cached: int
    encoded: int | None = None  # the length of an encoder's output


class StepTime(Struct, frozen=True):
    """The time that one model takes in one run of a program."""

    model: str
    calls: int
    ns: _Amount
    recorded_ns: _Amount | None = None  # what the calls took in the application
    threads: int | None = None
    recorded_threads: int | None = None
    p50_ns: int | None = None  # p50 and p99 are for a single call of a recorded model
    p99_ns: int | None = None


class RecordingFigures(Struct, frozen=True, kw_only=True):
    """Figures for the application, as it ran during the recording."""

    command: str  # the program's name, without its arguments
    versions: tuple[str, ...]  # of its ONNX Runtime
    calls: int
    stored_calls: int
    application_ns: _Count
    calls_ns: _Time
    calls_wall_ns: _Time | None = None  # overlapping calls are counted once
    is_changed: bool = False  # the replay has other models, settings or a device
    load_ns: _Time
    outside_share: float  # the fraction of its time spent outside calls and loading
    together_over_apart: float | None = None  # replay time / the models' times when run alone


class GenerationFigures(Struct, frozen=True, kw_only=True):
    prompt: int | None  # None where the encoder takes no text
    depth: int
    tokens: _Count
    audio_seconds: float | None
    cache: str  # shared, growing, fixed or none
    cache_bytes: int  # at the end of the generation
    fixed_cache_bytes: int = 0  # the part that does not grow, such as the cross-attention cache
    context: int | None = None  # the model's maximum context length, in tokens
    # Whether logits are computed for every prompt position; None if the prompt has only one.
    all_logits: bool | None
    weight_bytes: int  # the weights that one step reads
    step_curve: tuple[tuple[int, int], ...]  # (tokens in the cache, a step's mean nanoseconds)
    steps_timed: int
    own_share: float  # the fraction of the time spent outside ONNX Runtime's calls
    text: str | None


class Result(Struct, frozen=True, kw_only=True):
    id: str
    key: str | None = None  # identifies the case alone; None in older files
    model: str
    engine: str
    status: str
    error: str | None = None
    file: str | None = None  # the saved result that it came from, in an unpaired comparison
    host: str | None = None  # None for the machine on which the command was run
    environment: Environment | None = None  # on a cluster, where each row has its own
    conditions: Conditions | None = None
    runtime: Runtime | None = None
    provider: Provider | None = None
    gpu: Gpu | None = None
    threads: int | None = None
    cores: tuple[int, ...] = ()
    model_sha256: str | None = None
    model_bytes: int | None = None
    workload: SuiteWorkload
    settings: Settings
    plan: Plan
    inputs: tuple[Input, ...] = ()
    outputs: tuple[Output, ...] = ()
    dims: dict[str, int] = field(default_factory=dict)
    batch: int | None = None
    data_sets: int = 0
    verified: bool | None = None
    runs: int = 0
    timed_ns: int = 0
    stop_reason: str | None = None
    rank: int | None = None  # its place among the survivors of a race in `tune`, from 1
    relative_time: float | None = None  # in `tune`, its time over that of the defaults
    date: str | None = None  # when it ended
    latency_ns: Latency | None = None
    unsupported_percentiles: tuple[str, ...] = ()
    median_precision: float | None = None
    percentile_intervals: dict[str, tuple[int, int]] = field(default_factory=dict)  # 95%
    per_item_ns: float | None = None
    throughput_per_s: float | None = None
    items_per_s: float | None = None
    cpu_cores: float | None = None
    other_cores: _Amount | None = None  # the cores that other programs used during the timing
    peak_memory_bytes: int | None = None
    kept_memory_bytes: int | None = None
    memory: Memory | None = None
    load_ns: int | None = None
    first_run_ns: int | None = None
    cold_start_ns: int | None = None
    new_shape_ns: int | None = None  # the first run of each further shape, on average
    clock_ns: int | None = None
    metrics: dict[str, MetricValue] = field(default_factory=dict)
    load: Load | None = None
    bound: Bound | None = None
    keeps_bound: bool | None = None
    series: int | None = None  # in a trend, the rows of one case share this number
    conv: ConvFigures | None = None
    decoder_call: DecoderCall | None = None
    feedback: dict[str, str] = field(default_factory=dict)  # from an output to the next run's input
    generation: GenerationFigures | None = None
    generated_ids: tuple[int, ...] = ()  # the tokens of the first sequence in the batch
    steps: tuple[StepTime, ...] = ()
    recording: RecordingFigures | None = None
    warnings: tuple[Notice, ...] = ()
    processes: tuple[Process, ...] = ()
    histogram: tuple[tuple[_Time, _Count], ...] = ()  # (nanoseconds, runs)


# The suite-specific columns of a flat table, each with its attribute path in a Result.
SUITE_FIGURES = {
    **{f"conv_{name}": f"workload.conv.{name}" for name in ("table", "row", "count")},
    **{name: f"conv.{name}" for name in ConvFigures.__struct_fields__},
    **{name: f"workload.transformer.{name}" for name in ("precision", "optimizer")},
}


def suite_figures(result: Result) -> dict[str, object]:
    found = {}
    for name, path in SUITE_FIGURES.items():
        with suppress(AttributeError):  # the result is not of that suite
            found[name] = attrgetter(path)(result)
    return found


def asked_settings(result: Result) -> Settings:
    """Returns the settings without a rate found by a search, which differs from run to run."""
    is_searched = MAX_RATE.name in result.metrics
    return replace(result.settings, rate=None) if is_searched else result.settings


def is_whole(result: Result) -> bool:
    return result.status == "ok" and result.stop_reason not in ("interrupted", "other_side_failed")


class WorstSample(Struct, frozen=True):
    sample: str  # its file or row
    value: float


class Loss(Struct, frozen=True, kw_only=True):
    """How far a side's outputs are from the baseline's."""

    name: str  # top1, cosine, boxes, kl, equal or error; or FILE.py:FUNCTION
    value: float
    interval: tuple[float, float] | None  # 95%; None for one sample, or for generated inputs
    samples: int
    output: str | None = None
    items: int | None = None  # the predictions, tokens, boxes or values in those samples
    lost_samples: int = 0  # samples with a NaN or an infinity that the baseline does not have
    is_on_data: bool = True  # False for generated inputs
    worst: tuple[WorstSample, ...] = ()
    top_token_changes: float | None = None  # this and the next are only set for the kl loss
    perplexity_ratio: float | None = None
    scores: tuple[float, float] | None = None  # a function's means: the baseline's, and this side's


class OutputAgreement(Struct, frozen=True, kw_only=True):
    name: str
    paired_with: str | None = None  # the candidate's output, where that has another name
    layout: str | None = None  # how that was transposed to be compared, such as "NHWC to NCHW"
    status: str
    problem: str | None = None  # why it is incomparable or unknown, or has no loss
    likeness: str | None = None  # similar or unrelated; only set if the output is different
    max_abs_error: float | None = None
    samples: int = 0
    median_cosine: float | None = None
    worst_cosine: float | None = None
    top1_share: float | None = None  # only for outputs that are scores
    equal_share: float | None = None  # only for integer and string outputs
    loss: Loss | None = None
    counts: bool = True  # whether it counts towards the side's loss
    is_reordered: bool = False  # it has the same detections in another order


class LayerError(Struct, frozen=True, kw_only=True):
    """One of the baseline's nodes. Errors are relative: an RMS error over the baseline's RMS."""

    node: str
    operator: str
    tensor: str  # where the two were compared
    loss: float  # the error that it adds, when both sides are given the baseline's inputs to it
    total: float  # the error there in a whole run


class Agreement(Struct, frozen=True, kw_only=True):
    status: str  # identical, close, different, random, incomparable or unknown
    max_abs_error: float | None = None
    cosine: float | None = None
    problem: str | None = None
    likeness: str | None = None
    by_output: tuple[OutputAgreement, ...] = ()
    added: tuple[str, ...] = ()  # outputs that only the candidate has
    loss: Loss | None = None  # the loss of the worst output
    layers: tuple[LayerError, ...] = ()  # under --layers, worst first
    paired_tensors: int | None = None
    first_different: LayerError | None = None
    first_non_finite: LayerError | None = None

    @property
    def agrees(self) -> bool:
        return self.status in ("identical", "close")

    @property
    def differs(self) -> bool:
        """Random outputs neither agree nor differ."""
        return self.status in ("different", "incomparable")


class OtherBinary(Struct, frozen=True, kw_only=True):
    """A change between releases, measured again in the other of ONNX Runtime's two binaries."""

    engine: str  # python for its Python package, or native for its C library
    ratio: Annotated[float, Meta(gt=0)]
    interval: tuple[float, float] | None
    shares_change: bool | None  # None where the interval is too wide to tell


class Comparison(Struct, frozen=True, kw_only=True):
    baseline: str
    candidate: str
    ratio: Annotated[float, Meta(gt=0)]
    interval: tuple[float, float] | None
    verdict: str
    method: str  # blocks, processes or unpaired
    metric: str = "median"  # the statistic that the ratio compares
    pairs: int
    margin: float
    more_time_factor: float | None = None
    mean_ratio: float | None = None  # the ratio of means, if the verdict is on the median
    mean_interval: tuple[float, float] | None = None
    other_binary: OtherBinary | None = None
    outputs: Agreement | None = None
    unchanged: bool = False  # two saved rows have the same model, inputs and settings
    also: tuple[Comparison, ...] = ()  # the same pair by load, peak memory and any gated metric

    def by(self, metric: str) -> Comparison | None:
        return next((each for each in (self, *self.also) if each.metric == metric), None)


class OperatorChange(Struct, frozen=True, kw_only=True):
    """All the nodes of one operator, in one profiled run."""

    operator: str
    before_ns: _Amount
    after_ns: _Amount
    nodes: int
    dtype: str  # the dtype and the input shapes are those of the slowest node
    inputs: tuple[str, ...]


class Change(Struct, frozen=True, kw_only=True):
    """A step in a series of releases, commits or result files."""

    before: str
    after: str
    ratio: Annotated[float, Meta(gt=0)]
    interval: tuple[float, float]
    metric: str = "median"
    baseline: str  # the ids of the rows on either side of it
    candidate: str
    operators: tuple[OperatorChange, ...] | None = None  # None where nothing was profiled


class Tuning(Struct, frozen=True, kw_only=True):
    objective: str
    bound: Bound | None
    default: str
    winner: str
    meets_bound: bool


class Candidate(Struct, frozen=True, kw_only=True):
    """One recipe that `optimize` tried. Its figures are those of the search."""

    recipe: Recipe
    error: str | None = None
    model_bytes: int | None = None
    answers: Agreement | None = None
    is_within: bool = False  # its loss left room for chance below the limit
    rejection: str | None = None  # why it did not stand up to the confirmation
    relative_time: float | None = None  # this and the next are over the original's
    relative_cost: float | None = None  # by the objective
    peak_memory_bytes: int | None = None


class Optimization(Struct, frozen=True, kw_only=True):
    model: str
    objective: str
    max_loss: float
    file: str | None = None  # None where the original is kept, or the search has not finished
    recipe: Recipe | None = None
    kept_float: tuple[str, ...] = ()
    reason: str | None = None  # why the original is kept
    winner: str | None = None  # the id of the row that confirmed it
    application: str | None = None  # the id of the row that replayed a recording with it
    is_loss_shown: bool = False  # the loss's whole interval is within the limit
    further_files: tuple[str, ...] = ()
    sets: dict[str, int] = field(default_factory=dict)  # in calibration, search and confirmation
    model_bytes: int = 0  # this and the next are the original's
    peak_memory_bytes: int | None = None
    candidates: tuple[Candidate, ...] = ()


class Variant(Struct, frozen=True, kw_only=True):
    """A variant that `transformers` built, and how it compares with PyTorch in float32."""

    transformer: Transformer
    file: str | None = None  # the ONNX model
    date: str | None = None  # when the ONNX model was built
    error: str | None = None
    validation: Agreement | None = None
    fusions: dict[str, int] | None = None  # None where nothing optimised the graph
    warnings: tuple[Notice, ...] = ()


class ProfiledNode(Struct, frozen=True, kw_only=True):
    """Figures are for one run, and leave out any subgraph's nodes."""

    name: str
    is_named: bool  # False if ONNX Runtime generated the name
    operator: str
    provider: str
    within: str | None = None  # the node that holds its subgraph
    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    shapes_vary: bool = False  # whether later calls had other shapes than the first, shown above
    dtype: str = ""
    calls: _Amount
    ns: _Amount
    error_ns: _Amount = 0
    flops: _Amount | None = None
    peak_bytes: int | None = None  # the peak use of the runtime's allocator while the node ran
    added_bytes: int | None = None  # the memory that it allocated and kept, mostly for its outputs


class Fusion(Struct, frozen=True, kw_only=True):
    operator: str
    parts: str
    count: int


class Advice(Struct, frozen=True):
    code: str
    message: str
    flag: str


class Profile(Struct, frozen=True, kw_only=True):
    result: str  # the id of the case as it was timed, without the profiler
    runs: int
    processes: int
    slowdown: Annotated[float, Meta(gt=0)]
    slowdown_interval: tuple[float, float] | None
    outside_ns: _Amount
    timing: str = "host"  # on a GPU, waiting_launches or kernel_events
    nodes: tuple[ProfiledNode, ...]  # slowest first
    operators_before: dict[str, int] | None = None
    operators_after: dict[str, int] | None = None
    fusions: tuple[Fusion, ...] = ()
    advice: tuple[Advice, ...] = ()
    is_finished: bool = True  # False until the changes that might help have been tried
    trace: str | None = None


class Peak(Struct, frozen=True, kw_only=True):
    threads: int
    gflops_per_s: Annotated[float, Meta(gt=0)]
    gigabytes_per_s: Annotated[float, Meta(gt=0)]
    read_gigabytes_per_s: Annotated[float, Meta(gt=0)] | None = None  # only older files have it


class GateOutcome(Struct, frozen=True, kw_only=True):
    status: Literal["passed", "failed", "undecided"]
    reasons: tuple[str, ...]


class Report(Struct, frozen=True, kw_only=True):
    schema_version: int = SCHEMA_VERSION
    kind: str = "run"
    environment: Environment
    results: tuple[Result, ...] = ()
    comparisons: tuple[Comparison, ...] = ()
    tuning: Tuning | None = None
    optimization: Optimization | None = None
    variants: tuple[Variant, ...] = ()
    profiles: tuple[Profile, ...] = ()
    peaks: tuple[Peak, ...] = ()
    changes: tuple[Change, ...] = ()
    metric: str | None = None  # that a trend follows, where the user chose it
    gate: GateOutcome | None = None
    warnings: tuple[Notice, ...] = ()

    @property
    def has_failures(self) -> bool:
        has_failed_row = any(row.status != "ok" for row in self.results)
        return has_failed_row or any(variant.error for variant in self.variants)


class Part(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What one finished group adds to a report. It is also one line of a journal."""

    results: tuple[Result, ...] = ()
    comparisons: tuple[Comparison, ...] = ()
    tuning: Tuning | None = None
    optimization: Optimization | None = None
    profiles: tuple[Profile, ...] = ()
    peaks: tuple[Peak, ...] = ()
    changes: tuple[Change, ...] = ()
    gate: GateOutcome | None = None
    warnings: tuple[Notice, ...] = ()


def machines_of(report: Report) -> list[Environment]:
    """Returns the environments in which the rows were measured."""
    known = (each.environment for each in report.results if each.environment)
    own = {repr(each.machine()): each for each in known}
    return list(own.values()) or [report.environment]


class Declared(Struct, frozen=True, kw_only=True):
    name: str
    kind: str
    dtype: str
    shape: tuple[int | str, ...] | None


class Inspection(Struct, frozen=True, kw_only=True):
    """What `inspect` shows. The graph's facts are empty for an .ort file."""

    model: str
    model_bytes: int
    ir_version: int | None
    opsets: dict[str, int]
    parameters: int | None
    operators: dict[str, int]
    declared_inputs: tuple[Declared, ...]
    declared_outputs: tuple[Declared, ...]
    inputs: tuple[Input, ...]
    data_sets: int
    error: str | None
