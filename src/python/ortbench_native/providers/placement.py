"""Asks an untimed session what ONNX Runtime really made of a model."""

import re
from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from .. import _core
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
_COPIES = ("MemcpyFromHost", "MemcpyToHost")
# The host needs a result of the device's to go on, such as an output's size or a condition.
_WAITING = frozenset({"Compress", "Loop", "NonMaxSuppression", "NonZero", "Unique"})


class SessionSetup(NamedTuple):
    """All that an untimed session needs, except its model."""

    target: Target
    runtime: RuntimeFiles
    settings: Settings
    plan: ProviderPlan = ProviderPlan()
    timeout_s: float | None = None

    def start(self) -> closing[Worker]:
        return closing(self.target.start(self.runtime, self.timeout_s, self.plan.variables()))

    def open(self, worker: Worker, model: Path, config: dict[str, str], extra: Fields) -> None:
        settings = replace(self.settings, config=self.settings.config | config)
        worker.open(model, self.runtime.library, settings, extra=self.plan.fields() | extra)


def read_placement(log: str) -> tuple[dict[str, int], dict[str, int]]:
    """The number of nodes on each provider, and the operators of those on the CPU.

    A copy between providers is no provider's work, so it is not counted.
    """
    nodes, operators, provider = dict[str, int](), Counter[str](), ""
    for line in log.splitlines():
        if node := _NODE.search(line):
            if node[1] in _COPIES:
                nodes[provider] -= 1
            elif provider == CPU_PROVIDER:
                operators[node[1]] += 1
        elif group := _GROUP.search(line):
            provider = group[1]
            nodes[provider] = int(group[2])
    return {name: count for name, count in nodes.items() if count}, dict(operators.most_common())


def find_placement(setup: SessionSetup, model: Path, extra: Fields | None = None) -> Provider:
    """Refuses a session that would run on the CPU alone under another provider's name."""
    provider = setup.plan.record()
    if not setup.plan.choices:
        return provider
    refuse_graph_capture(setup.settings.config)
    with setup.start() as worker:
        fields = {**(extra or {}), "verbose": True, "keep_log": True, "shared_pool": False}
        setup.open(worker, model, {CONTEXT_SWITCH: "0"}, fields)
        log = worker.ask({"op": "log"}, "reporting its log").text("text")
    nodes, operators = read_placement(log)
    if "memory pool requested but not supported" in log:
        raise BenchmarkError("this CUDA driver has no memory pool for cuda_mempool; leave it out")
    if not nodes and not _GROUP.search(log):
        raise BenchmarkError(
            f"ONNX Runtime does not say whether {provider.name} took any node; "
            "try another --runtime"
        )
    # TensorRT brings CUDA along, and a run on CUDA alone is no TensorRT figure either.
    for choice in setup.plan.choices:
        if choice.is_wanted and choice.name not in (*nodes, CPU_PROVIDER):
            taker = "the CPU" if list(nodes) == [CPU_PROVIDER] else "other providers"
            raise BenchmarkError(
                f"{choice.name} took none of the {plural(sum(nodes.values()), 'node')}, so this "
                f"would time {taker}; check that it supports the model's operators and types"
            )
    copies = Counter(name for name in _NODE.findall(log) if name in _COPIES)
    skeleton = read_skeleton(model)
    has_waiting_node = skeleton and not _WAITING.isdisjoint(_core.model_operators(skeleton.content))
    return replace(
        provider,
        nodes=nodes,
        cpu_operators=operators,
        copy_nodes=dict(copies),
        waits_in_run=bool(copies["MemcpyToHost"] or has_waiting_node),
    )


def default_threads(target: Target, runtime: RuntimeFiles, settings: Settings) -> int:
    """Counted in a session without the provider, whose own threads would be counted too."""
    plain = replace(settings, config={}, custom_ops=())
    with closing(target.start(runtime)) as worker:
        return worker.open(examples.build("example:tiny"), runtime.library, plain).threads


def save_optimized(setup: SessionSetup, model: Path, folder: str, weights_apart: bool) -> str:
    """Returns where the optimised model is. One of over 2 GB needs its weights apart."""
    saved = f"{folder}/optimized.onnx"
    apart = {"session.optimized_model_external_initializers_file_name": "weights"}
    with setup.start() as worker:
        setup.open(worker, model, apart if weights_apart else {}, {"save_optimized": saved})
    return saved


def optimized_graph(setup: SessionSetup, model: Path) -> Skeleton:
    with setup.target.scratch() as folder:
        saved = save_optimized(setup, model, folder, weights_apart=True)
        with setup.target.fetched(saved) as file:
            skeleton = read_skeleton(file)
    assert skeleton is not None
    return skeleton
