"""Uses untimed sessions to find node placement, default thread counts and optimised graphs."""

import re
from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from ... import _core
from ...core.case import Settings
from ...core.errors import BenchmarkError
from ...core.text import plural
from ...models import examples
from ...models.skeleton import Skeleton, read_skeleton
from ...results.records import CPU_PROVIDER, Provider
from ...targets.target import Target
from ...workers.protocol import Fields
from ...workers.worker import Worker
from .providers import ProviderPlan, refuse_graph_capture
from .runtimes import RuntimeFiles
from .sessions import open_session, start_native

EP_CONTEXT_KEY = "ep.context_enable"  # when on, a session writes a file, and fails if it exists
# The verbose log is the only report of node placement that every supported release provides.
_PROVIDER_LINE = re.compile(r"placed on \[(\S+)\]\. Number of nodes: (\d+)")
_NODE_LINE = re.compile(r"VerifyEachNodeIsAssignedToAnEp\]\s+(\w+) \(")
_COPY_OPERATORS = ("MemcpyFromHost", "MemcpyToHost")
# For these operators, the host must wait for a result from the device, such as an output's size or
# a condition.
_SYNC_OPERATORS = frozenset({"Compress", "Loop", "NonMaxSuppression", "NonZero", "Unique"})


class SessionSetup(NamedTuple):
    """All that an untimed session needs, except its model."""

    target: Target
    runtime: RuntimeFiles
    settings: Settings
    plan: ProviderPlan = ProviderPlan()
    timeout_s: float | None = None

    def start(self) -> closing[Worker]:
        return closing(
            start_native(self.target, self.runtime, self.timeout_s, self.plan.variables())
        )

    def open(self, worker: Worker, model: Path, config: dict[str, str], extra: Fields) -> None:
        settings = replace(self.settings, config=self.settings.config | config)
        open_session(
            worker, model, self.runtime.library, settings, extra=self.plan.fields() | extra
        )


def read_placement(log: str) -> tuple[dict[str, int], dict[str, int]]:
    """Returns the number of nodes on each provider, and the operator counts of the CPU's nodes.

    Nodes that copy between providers are not counted, since they are no provider's own work.
    """
    nodes, operators, provider = dict[str, int](), Counter[str](), ""
    for line in log.splitlines():
        if node := _NODE_LINE.search(line):
            if node[1] in _COPY_OPERATORS:
                nodes[provider] -= 1
            elif provider == CPU_PROVIDER:
                operators[node[1]] += 1
        elif group := _PROVIDER_LINE.search(line):
            provider = group[1]
            nodes[provider] = int(group[2])
    return {name: count for name, count in nodes.items() if count}, dict(operators.most_common())


def find_placement(setup: SessionSetup, model: Path, extra: Fields | None = None) -> Provider:
    """Returns the provider's record, with the placement of the model's nodes.

    Raises if a requested provider takes no node, since another would be timed under its name.
    """
    provider = setup.plan.record()
    if not setup.plan.choices:
        return provider
    refuse_graph_capture(setup.settings.config)
    with setup.start() as worker:
        fields = {**(extra or {}), "verbose": True, "keep_log": True, "shared_pool": False}
        setup.open(worker, model, {EP_CONTEXT_KEY: "0"}, fields)
        log = worker.ask({"op": "log"}, "reporting its log").text("text")
    nodes, operators = read_placement(log)
    if "memory pool requested but not supported" in log:
        raise BenchmarkError("this CUDA driver has no memory pool for cuda_mempool; leave it out")
    if not nodes and not _PROVIDER_LINE.search(log):
        raise BenchmarkError(
            f"ONNX Runtime does not say whether {provider.name} took any node; "
            "try another --runtime"
        )
    # TensorRT falls back to CUDA, so a run that is wholly on CUDA must be rejected too.
    for choice in setup.plan.choices:
        if choice.is_wanted and choice.name not in (*nodes, CPU_PROVIDER):
            fallback = "the CPU" if list(nodes) == [CPU_PROVIDER] else "other providers"
            raise BenchmarkError(
                f"{choice.name} took none of the {plural(sum(nodes.values()), 'node')}, so this "
                f"would time {fallback}; check that it supports the model's operators and types"
            )
    copies = Counter(name for name in _NODE_LINE.findall(log) if name in _COPY_OPERATORS)
    skeleton = read_skeleton(model)
    model_operators = _core.model_operators(skeleton.content) if skeleton else ()
    has_waiting_node = not _SYNC_OPERATORS.isdisjoint(model_operators)
    return replace(
        provider,
        nodes=nodes,
        cpu_operators=operators,
        copy_nodes=dict(copies),
        waits_in_run=bool(copies["MemcpyToHost"] or has_waiting_node),
    )


def default_threads(target: Target, runtime: RuntimeFiles, settings: Settings) -> int:
    """Counts the default threads in a session without the provider, which would add its own."""
    plain = replace(settings, config={}, custom_ops=())
    with closing(start_native(target, runtime)) as worker:
        return open_session(worker, examples.build("example:tiny"), runtime.library, plain).threads


def save_optimized(setup: SessionSetup, model: Path, folder: str, external_weights: bool) -> str:
    """Saves the optimised model, and returns its path. Over 2 GB, it needs `external_weights`."""
    saved = f"{folder}/optimized.onnx"
    external = {"session.optimized_model_external_initializers_file_name": "weights"}
    with setup.start() as worker:
        setup.open(worker, model, external if external_weights else {}, {"save_optimized": saved})
    return saved


def optimized_graph(setup: SessionSetup, model: Path) -> Skeleton:
    with setup.target.scratch() as folder:
        saved = save_optimized(setup, model, folder, external_weights=True)
        with setup.target.fetched(saved) as file:
            skeleton = read_skeleton(file)
    assert skeleton is not None
    return skeleton
