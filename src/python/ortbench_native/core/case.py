"""A case: what to run, on which settings, and how to measure it."""

from typing import Literal

from msgspec import Struct, field

from . import schema

TENSOR_FILE_SUFFIXES = (".npy", ".pb")


class Generation(Struct, frozen=True, kw_only=True):
    """A request to generate tokens.

    A length of None means the default length, limited to what fits in the model's context.
    """

    prompt: int | None = None
    tokens: int | None = None
    depth: int = 0
    text: str | None = None
    companions: dict[str, str] = field(default_factory=dict)  # other model files, by role


class Workload(Struct, frozen=True, kw_only=True):
    model: str
    batch: int | None = None
    dims: dict[str, int] = field(default_factory=dict)
    shapes: dict[str, tuple[int, ...]] = field(default_factory=dict)
    overrides: dict[str, str] = field(default_factory=dict)
    data: str | None = None
    generate: bool = False
    seed: int = 0
    rtol: float = 1e-3
    atol: float = 1e-7
    tags: dict[str, str] = field(default_factory=dict)  # a suite's own labels for the case
    phase: str | None = None  # prefill or decode, when a single call of a decoder is timed
    # Maps an output to the input that it feeds.
    feedback: dict[str, str] = field(default_factory=dict)
    no_feedback: bool = False
    chunk: float | None = None  # the seconds of real time that one run processes
    generation: Generation | None = None  # if set, one sample is a whole generation
    # Maps a recorded model to the model that replaces it.
    replacements: dict[str, str] = field(default_factory=dict)
    # The names of the settings for which each recorded model keeps its recorded value.
    own_settings: tuple[str, ...] = ()
    # The remaining fields say how to read the data.
    tokenizer: str | None = None
    image_size: tuple[int, ...] | None = None
    image_layout: str | None = None
    image_scale: str | None = None
    sample_rate: int | None = None
    columns: str | None = None
    header: str | None = None

    @property
    def companions(self) -> dict[str, str]:
        return self.generation.companions if self.generation else {}

    @property
    def label(self) -> str:
        """The model's display name. A suite may have a better one than the file's name."""
        return self.model

    def labels(self) -> dict[str, str]:
        """Returns the labels that distinguish this case from the others in its suite."""
        asked = self.generation or Generation()
        sizes = {"prompt": asked.prompt, "tokens": asked.tokens, "depth": asked.depth}
        given = {"phase": self.phase, "with": ", ".join(self.replacements.values()), **sizes}
        return self.tags | {name: str(value) for name, value in given.items() if value}

    def inputs_asked(self) -> tuple[object, ...]:
        """Returns the requested input sizes, in which a side may differ from the baseline."""
        return self.batch, self.dims, self.shapes, self.phase

    @property
    def reads_data(self) -> bool:
        """Whether any input's values come from a file, and must stay out of results."""
        is_file = (text.lower().endswith(TENSOR_FILE_SUFFIXES) for text in self.overrides.values())
        return self.data is not None or any(is_file)

    @property
    def shapes_its_inputs(self) -> bool:
        return bool(self.batch or self.dims or self.shapes or self.overrides or self.phase)


class Settings(Struct, frozen=True, kw_only=True):
    engine: str = "native"
    runtime: str = "installed"
    threads: int = 0  # 0 leaves the choice to ONNX Runtime
    inter_threads: int = 0
    execution_mode: str = "sequential"
    optimization: str = "all"
    arena: bool | Literal["shrink"] = True
    memory_pattern: bool = True
    prepacking: bool = True
    spinning: bool | None = None  # None leaves the choice to ONNX Runtime
    denormals: str = "keep"
    affinity: str | None = None
    cores: tuple[int, ...] = ()
    config: dict[str, str] = field(default_factory=dict)
    custom_ops: tuple[str, ...] = ()
    streams: int = 1
    rate: float | None = None
    provider: str = "cpu"
    provider_options: dict[str, str] = field(default_factory=dict)
    tensors: str | None = None  # copied, pinned or resident; None on the CPU, which copies nothing
    reuse_outputs: bool = True  # outputs of a fixed shape stay allocated between runs
    saved_optimized: bool = False  # the optimised model is saved first, and that file is timed
    run_config: dict[str, str] = field(default_factory=dict)
    free_dims: dict[str, int] = field(default_factory=dict)
    free_denotations: dict[str, int] = field(default_factory=dict)
    pool: str = "own"  # or shared, where all sessions of a process use one thread pool
    # A generation's KV cache: shared or growing; None for the model's default.
    cache: str | None = None
    graph: bool | None = None  # capture and replay; None leaves the choice to the provider
    flush_l2: bool = False
    file_cache: str = "warm"  # or cold, where the model's files are evicted before each load
    pause: float = 0.0  # idle seconds before each sample

    @property
    def pause_ns(self) -> int:
        return round(self.pause * 1e9)

    def all_run_config(self) -> dict[str, str]:
        """The config entries of a run, with those that other settings imply."""
        shrinking = {"memory.enable_memory_arena_shrinkage": "cpu:0"}
        return (shrinking if self.arena == "shrink" else {}) | self.run_config

    def implied_config(self) -> dict[str, str]:
        """The settings that ONNX Runtime takes as session config entries."""
        entries: dict[str, str] = {}
        for option in schema.SESSION:
            value = getattr(self, option.field or option.name)
            if option.config and value is not None:
                entries |= option.config(value)
        return entries


class Plan(Struct, frozen=True, kw_only=True):
    """How to measure a case. A field that is None is decided during the measurement."""

    runs: int | None = None
    duration: float | None = None
    warmup: int | None = None
    processes: int | None = None
    refill: bool = False
    timeout: float | None = None
    cooldown: float | None = None  # idle seconds between cases


class Case(Struct, frozen=True):
    workload: Workload
    settings: Settings = field(default_factory=Settings)
    plan: Plan = field(default_factory=Plan)
