"""A case: what to run, on which settings, and how to measure it."""

from __future__ import annotations

from msgspec import Struct, field

from ..conv_shape import ConvRow

FAST_MATH = "mlas.enable_gemm_fastmath_arm64_bfloat16"  # a config entry that lowers the precision
TORCH_ENGINES = ("torch", "torchscript", "torch2")


class Transformer(Struct, frozen=True, kw_only=True):
    """One form of a Hugging Face model."""

    model: str
    model_class: str | None = None
    layers: int | None = None  # where the model's own number is overridden
    inputs: int
    engine: str
    precision: str
    optimizer: str | None  # None on PyTorch's engines
    switches: tuple[str, ...] = ()  # of the script optimiser

    @property
    def label(self) -> str:
        return " ".join(filter(None, (self.engine, self.precision, self.optimizer)))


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
    conv: ConvRow | None = None
    transformer: Transformer | None = None

    @property
    def label(self) -> str:
        """What to call it, where `model` is only a suite's own name for a file."""
        if self.conv:
            return self.conv.label
        return self.transformer.model if self.transformer else self.model

    @property
    def shapes_its_inputs(self) -> bool:
        return bool(self.batch or self.dims or self.shapes or self.overrides)


class Settings(Struct, frozen=True, kw_only=True):
    engine: str = "native"
    runtime: str = "installed"
    threads: int = 0  # 0 leaves the choice to ONNX Runtime
    inter_threads: int = 0
    execution_mode: str = "sequential"
    optimization: str = "all"
    arena: bool = True
    memory_pattern: bool = True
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
    tensors: str | None = None  # copied or resident; None on the CPU, where nothing moves
    reuse_outputs: bool = True  # those of a fixed shape
    saved_optimized: bool = False  # the optimised model is saved first, and that file is timed

    @property
    def is_load(self) -> bool:
        return self.streams > 1 or self.rate is not None

    def implied_config(self) -> dict[str, str]:
        """The settings that ONNX Runtime takes as session config entries."""
        entries = {}
        if self.spinning is not None:
            entries["session.intra_op.allow_spinning"] = str(int(self.spinning))
            entries["session.inter_op.allow_spinning"] = str(int(self.spinning))
        if self.denormals == "flush":
            entries["session.set_denormal_as_zero"] = "1"
        if self.affinity:
            entries["session.intra_op_thread_affinities"] = self.affinity
        return entries


class Plan(Struct, frozen=True, kw_only=True):
    """Whatever is None is decided while measuring."""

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
