"""The matrix of options that `transformers` sweeps, and the checks for invalid combinations."""

import platform
from collections.abc import Iterator

from msgspec import Struct

from ... import engines
from ...core.case import Plan, Settings
from ...core.errors import UsageError
from ...results.records import FAST_MATH, Transformer
from ..options import MOST_CASES

PRETRAINED_ENGINES = tuple(each.name for each in engines.every() if each.reads_pretrained)
_CPU_PROVIDERS = ("cpu", "xnnpack", "dnnl", "acl")
_PROCESSES = 4  # a PyTorch process takes seconds to start, and an interval needs three
_TIMEOUT_S = 3600.0  # this includes the time to compile a model


class Matrix(Struct, frozen=True, kw_only=True):
    models: tuple[str, ...] = ("bert-base-cased", "roberta-base", "gpt2")
    engines: tuple[str, ...] = ("onnxruntime",)
    precisions: tuple[str, ...] = ("fp32",)
    optimizers: tuple[str, ...] = ()
    input_counts: tuple[int, ...] = (1,)
    batches: tuple[int, ...] = (1,)  # if empty, the models are prepared but not timed
    lengths: tuple[int, ...] = (4, 8, 16, 32, 64, 128, 256)
    threads: tuple[int, ...] = (0,)
    runs: int = 100
    processes: int | None = None
    seed: int = 0
    use_gpu: bool = False
    provider: str = "cpu"
    io_binding: bool = True
    fast_math: bool = False
    switches: tuple[str, ...] = ()
    model_class: str | None = None
    layers: int | None = None
    trust_remote_code: bool = False
    download_cache: str | None = None

    def forms(self, model: str, inputs: int) -> Iterator[Transformer]:
        """Yields the variants. The first is the baseline, so PyTorch and float32 come first."""
        for engine in (
            name for name in (*PRETRAINED_ENGINES, "onnxruntime") if name in self.engines
        ):
            for precision in sorted(self.precisions, key=lambda name: name != "fp32"):
                for optimizer in self.optimizers if engine == "onnxruntime" else (None,):
                    yield Transformer(
                        model=model,
                        model_class=self.model_class,
                        layers=self.layers,
                        inputs=inputs,
                        engine=engine,
                        precision=precision,
                        optimizer=optimizer,
                        switches=self._switches(optimizer, precision),
                    )

    def _switches(self, optimizer: str | None, precision: str) -> tuple[str, ...]:
        """Returns the optimiser's switches. As in the original script, fp16 approximates GELU."""
        fast_gelu = ["enable_gelu_approximation"] if precision == "fp16" else []
        return tuple(sorted({*self.switches, *fast_gelu})) if optimizer == "by_script" else ()

    def settings(self, form: Transformer, threads: int) -> Settings:
        if form.engine in PRETRAINED_ENGINES:
            if self.use_gpu:
                return Settings(
                    engine=form.engine, threads=threads, provider="cuda", tensors="resident"
                )
            return Settings(engine=form.engine, threads=threads)
        is_tensorrt_fp16 = (self.provider, form.precision) == ("tensorrt", "fp16")
        tensors = "resident" if self.use_gpu and self.io_binding else "copied"
        return Settings(
            threads=threads,
            optimization="none" if form.optimizer == "no_opt" else "all",
            config={FAST_MATH: "1"} if self.fast_math else {},
            provider=self.provider,
            provider_options={"trt_fp16_enable": "1"} if is_tensorrt_fp16 else {},
            tensors=None if self.provider == "cpu" else tensors,
            reuse_outputs=self.io_binding,
        )

    def plan(self) -> Plan:
        processes = self.processes or min(_PROCESSES, self.runs)
        return Plan(runs=self.runs, processes=processes, timeout=_TIMEOUT_S)

    def cell_count(self) -> int:
        """Returns an upper bound, since a model may have fewer inputs or a maximum length."""
        lists = len(self.models) * len(self.input_counts) * len(self.threads)
        return lists * len(list(self.forms("", 1))) * len(self.batches) * len(self.lengths)


def check(matrix: Matrix) -> None:
    has_torch = not set(PRETRAINED_ENGINES).isdisjoint(matrix.engines)
    has_runtime = "onnxruntime" in matrix.engines
    has_int8 = any(name.startswith("int8") for name in matrix.precisions)
    has_script = has_runtime and "by_script" in matrix.optimizers
    masks = [name for name in matrix.switches if name.endswith(("_mask", "mask_index"))]
    if "tensorflow" in matrix.engines:
        raise UsageError("TensorFlow is not offered; leave it out of -e")
    if "int4" in matrix.precisions:
        raise UsageError("int4 is not offered; use -p int8")
    if "fp16" in matrix.precisions and not matrix.use_gpu and (matrix.batches or has_torch):
        raise UsageError(
            "fp16 is for GPU only, as a CPU would compute in fp32; add -g, or -b 0 to only convert"
        )
    if has_int8 and matrix.use_gpu and (has_torch or matrix.provider != "migraphx"):
        raise UsageError("int8 is for CPU only; leave out -g, or use another -p")
    if matrix.use_gpu and matrix.provider in _CPU_PROVIDERS:
        raise UsageError(f"-g contradicts --provider {matrix.provider}; give one")
    if has_torch and matrix.use_gpu and matrix.provider not in ("cuda", "tensorrt"):
        raise UsageError(
            f"PyTorch cannot run on {matrix.provider}; with -g, use -e onnxruntime alone"
        )
    if not has_runtime and not matrix.use_gpu and matrix.provider != "cpu":
        raise UsageError("--provider is for ONNX Runtime; add onnxruntime to -e")
    if has_script and matrix.provider == "tensorrt":
        raise UsageError("TensorRT does not take the fused operators of by_script; use -o no_opt")
    if matrix.switches and not has_script:
        raise UsageError(
            f"--{matrix.switches[0]} is for -e onnxruntime with -o by_script; add those"
        )
    if len(masks) > 1:
        raise UsageError(f"--{' and --'.join(masks)} contradict each other; give one")
    if matrix.fast_math and platform.machine().lower() not in ("aarch64", "arm64"):
        raise UsageError(
            "--enable_arm64_bfloat16_fastmath_mlas_gemm needs an Arm machine; leave it out"
        )
    if (matrix.processes or 0) > matrix.runs:
        raise UsageError("-t is the total over all processes; raise it, or lower --processes")
    if (count := matrix.cell_count()) > MOST_CASES:
        raise UsageError(f"that makes {count:,} cases, of at most {MOST_CASES:,}; shorten a list")
