"""Asks an untimed session what ONNX Runtime really made of a model."""

import re
from collections import Counter
from contextlib import closing
from pathlib import Path

from msgspec.structs import replace

from ..core.case import Settings
from ..core.errors import BenchmarkError
from ..core.text import plural
from ..models import examples
from ..models.skeleton import Skeleton, read_skeleton
from ..records import CPU_PROVIDER, Provider
from ..targets.target import Target
from ..workers.protocol import Fields
from ..workers.runtimes import RuntimeFiles
from ..workers.worker import Worker
from .plan import ProviderPlan, refuse_graph_capture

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
    target: Target,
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
    with closing(target.start(runtime, timeout_s, plan.variables())) as worker:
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


def default_threads(target: Target, runtime: RuntimeFiles, settings: Settings) -> int:
    """Counted in a session without the provider, whose own threads would be counted too."""
    plain = replace(settings, config={}, custom_ops=())
    with closing(target.start(runtime)) as worker:
        return worker.open(examples.build("example:tiny"), runtime.library, plain).threads


def save_optimized(
    worker: Worker,
    folder: str,
    model: Path,
    runtime: RuntimeFiles,
    settings: Settings,
    extra: Fields,
    weights_apart: bool = True,
) -> str:
    """Opens the model, and returns where its optimised form is. Over 2 GB needs weights apart."""
    saved = f"{folder}/optimized.onnx"
    apart = {"session.optimized_model_external_initializers_file_name": "weights"}
    saving = replace(settings, config=settings.config | apart) if weights_apart else settings
    worker.open(model, runtime.library, saving, extra=extra | {"save_optimized": saved})
    return saved


def optimized_graph(
    target: Target,
    model: Path,
    runtime: RuntimeFiles,
    settings: Settings,
    plan: ProviderPlan,
    timeout_s: float | None = None,
) -> Skeleton:
    with (
        target.scratch() as folder,
        closing(target.start(runtime, timeout_s, plan.variables())) as worker,
        target.fetched(
            save_optimized(worker, folder, model, runtime, settings, plan.fields())
        ) as file,
    ):
        skeleton = read_skeleton(file)
    assert skeleton is not None
    return skeleton


def optimized_operators(
    target: Target, model: Path, runtime: RuntimeFiles, settings: Settings, plan: ProviderPlan
) -> list[str]:
    """Each node's `domain.operator`, once ONNX Runtime has optimised the graph."""
    graph = optimized_graph(target, model, runtime, settings, plan).model.graph
    return [f"{node.domain}.{node.op_type}" for node in graph.node]
