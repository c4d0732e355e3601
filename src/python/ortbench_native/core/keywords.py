"""The API's keywords, for editors. `make docs` writes this from core/schema.py."""

from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from typing import Any, Literal, TypeAlias, TypedDict, TypeVar

Item = TypeVar("Item")
Path: TypeAlias = str | PathLike[str]
Sweep: TypeAlias = Item | Sequence[Item]


class Keywords(TypedDict, total=False):
    batch: Sweep[int] | None
    dim: Mapping[str, Sweep[int]] | None
    shape: Mapping[str, Sweep[tuple[int, ...]]] | None
    input: Mapping[str, Any] | None
    data: Path | Iterable[Mapping[str, Any]] | Mapping[str, Any] | None
    columns: str | None
    header: Literal["yes", "no"] | None
    tokenizer: Path | None
    image_size: tuple[int, ...] | None
    image_layout: Literal["nchw", "nhwc", "nchw-bgr", "nhwc-bgr"] | None
    image_scale: Literal["0..1", "0..255", "centred", "imagenet"] | None
    sample_rate: int | None
    replace: Mapping[str, Path] | None
    random_inputs: bool | None
    phase: Sweep[Literal["decode", "prefill"]] | None
    feedback: Mapping[str, str] | None
    no_feedback: bool | None
    chunk: float | None
    seed: int | None
    rtol: float | None
    atol: float | None
    runtime: Sweep[Path] | None
    provider: Sweep[Path] | None
    tensors: Sweep[Literal["copied", "pinned", "resident"]] | None
    graph: Sweep[bool] | None
    flush_l2: Sweep[bool] | None
    engine: Sweep[str] | None
    threads: Sweep[int] | None
    inter_threads: Sweep[int] | None
    execution_mode: Sweep[Literal["sequential", "parallel"]] | None
    optimization: Sweep[Literal["none", "basic", "extended", "all"]] | None
    arena: Sweep[bool | Literal["shrink"]] | None
    memory_pattern: Sweep[bool] | None
    prepacking: Sweep[bool] | None
    spinning: Sweep[bool] | None
    pool: Sweep[Literal["own", "shared"]] | None
    denormals: Sweep[Literal["keep", "flush"]] | None
    streams: Sweep[int] | None
    rate: Sweep[float | Literal["max"]] | None
    pause: Sweep[float] | None
    file_cache: Sweep[Literal["warm", "cold"]] | None
    cores: Sweep[int | Literal["big", "little"]] | None
    affinity: str | None
    config: Mapping[str, str] | None
    run_config: Mapping[str, str] | None
    free_dim: Mapping[str, int] | None
    free_denotation: Mapping[str, int] | None
    provider_option: Mapping[str, str | float] | None
    custom_ops: Sweep[Path] | None
    runs: int | None
    duration: float | None
    warmup: int | None
    processes: int | None
    refill: bool | None
    timeout: float | None
    cooldown: float | None
    on: str | None
    abi: str | None
    runner: Path | None
    device_folder: str | None
    label: str | None


class GenerationKeywords(Keywords, total=False):
    prompt: Sweep[int] | None
    tokens: Sweep[int] | None
    depth: Sweep[int] | None
    cache: Sweep[Literal["shared", "growing"]] | None
    text: str | None
