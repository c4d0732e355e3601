"""Asks an untimed session what ONNX Runtime really made of a model."""

from __future__ import annotations

import re
import tempfile
from collections import Counter
from contextlib import closing
from pathlib import Path

from msgspec.structs import replace

from ..case import Settings
from ..errors import BenchmarkError
from ..models import examples
from ..models.skeleton import read_skeleton
from ..records import CPU_PROVIDER, Provider
from ..text import plural
from .protocol import Fields
from .providers import ProviderPlan, refuse_graph_capture
from .runtimes import RuntimeFiles
from .worker import Worker, worker_command

CONTEXT_SWITCH = "ep.context_enable"  # writes a file, and fails if that is there already
# The verbose log is the one account of placement that every supported release gives.
_GROUP = re.compile(r"placed on \[(\S+)\]\. Number of nodes: (\d+)")
_NODE = re.compile(r"VerifyEachNodeIsAssignedToAnEp\]\s+(\w+) \(")


def read_placement(log: str) -> tuple[dict[str, int], dict[str, int]]:
    """The number of nodes on each provider, and the operators of those on the CPU."""
    nodes, operators, provider = dict[str, int](), Counter[str](), ""
    for line in log.splitlines():
        if node := _NODE.search(line):
            operators.update([node[1]] * (provider == CPU_PROVIDER))
        elif group := _GROUP.search(line):
            provider = group[1]
            nodes[provider] = int(group[2])
    return nodes, dict(operators.most_common())


def find_placement(
    model: Path,
    runtime: RuntimeFiles,
    settings: Settings,
    plan: ProviderPlan,
    timeout_s: float | None = None,
    extra: Fields | None = None,
) -> Provider:
    """Refuses a session that would run on the CPU alone under another provider's name."""
    provider = plan.record()
    if not plan.choices:
        return provider
    refuse_graph_capture(settings.config)
    with closing(Worker(worker_command("native", runtime), timeout_s, plan.variables())) as worker:
        request = {**plan.fields(), **(extra or {}), "verbose": True}
        quiet = replace(settings, config=settings.config | {CONTEXT_SWITCH: "0"})
        worker.open(model, runtime.library, quiet, extra=request)
        log = worker.process.log()
    nodes, operators = read_placement(log)
    if "memory pool requested but not supported" in log:
        raise BenchmarkError("this CUDA driver has no memory pool for cuda_mempool; leave it out")
    if not nodes:
        raise BenchmarkError(
            f"ONNX Runtime does not say whether {provider.name} took any node; "
            "try another --runtime"
        )
    # TensorRT brings CUDA along, and a run on CUDA alone is no TensorRT figure either.
    for choice in plan.choices:
        if choice.is_wanted and choice.name not in (*nodes, CPU_PROVIDER):
            taker = "the CPU" if list(nodes) == [CPU_PROVIDER] else "other providers"
            raise BenchmarkError(
                f"{choice.name} took none of the {plural(sum(nodes.values()), 'node')}, so this "
                f"would time {taker}; check that it supports the model's operators and types"
            )
    return replace(provider, nodes=nodes, cpu_operators=operators)


def default_threads(runtime: RuntimeFiles, settings: Settings) -> int:
    """Counted in a session without the provider, whose own threads would be counted too."""
    plain = replace(settings, config={}, custom_ops=())
    with closing(Worker(worker_command("native", runtime))) as worker:
        return worker.open(examples.build("example:tiny"), runtime.library, plain).threads


def optimized_operators(
    model: Path, runtime: RuntimeFiles, settings: Settings, plan: ProviderPlan
) -> list[str]:
    """Each node's `domain.operator`, once ONNX Runtime has optimised the graph."""
    apart = {"session.optimized_model_external_initializers_file_name": "weights"}  # for over 2 GB
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Worker(worker_command("native", runtime), None, plan.variables())) as worker,
    ):
        saved = Path(folder, "optimized.onnx")
        extra = {**plan.fields(), "save_optimized": str(saved)}
        worker.open(
            model, runtime.library, replace(settings, config=settings.config | apart), extra=extra
        )
        skeleton = read_skeleton(saved)
    assert skeleton is not None
    return [f"{node.domain}.{node.op_type}" for node in skeleton.model.graph.node]


def find_layout(model: Path, runtime: RuntimeFiles, settings: Settings) -> str:
    """Of a convolution on the CPU. The blocked kernels take only some shapes and machines."""
    if settings.optimization != "all":
        return "nchw"
    kernels = " ".join(optimized_operators(model, runtime, settings, ProviderPlan())).lower()
    return next((name for name in ("nchwc", "nhwc") if name in kernels), "nchw")
