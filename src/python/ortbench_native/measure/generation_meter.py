"""Adds a generation's tokens, rates and steps to its result."""

from collections import Counter

from msgspec.structs import replace

from ..core.errors import BenchmarkError
from ..core.metrics import Block
from ..core.tensors import to_array
from ..core.text import printable
from ..models.decoders import tokenizer
from ..models.decoders.files import TOKENIZER
from ..results.records import GenerationFigures, MetricValue, Result, StepTime
from ..results.warnings import warning
from ..stats import generation
from ..stats.distribution import Distribution, Histogram
from ..workers.worker import Worker
from ..workloads.program import GenerationPlan
from .meters import Meter
from .output_check import OutputCheck
from .side import Side

_NOT_FINITE = warning("non_finite_output", outputs="the logits", is_generated=False)


class GenerationCheck(OutputCheck):
    def check_outputs(self, worker: Worker) -> None:
        super().check_outputs(worker)
        plan = self.program.generation
        assert plan is not None
        # The last call processed one token. If the cache holds only that token, the model does not
        # return its whole cache.
        has_steps = plan.request.tokens > 1 and plan.token_bytes
        if has_steps and self.facts["growing_cache_bytes"] == plan.token_bytes:
            raise BenchmarkError(
                "it returns only the new tokens' cache, which its application must append; export "
                "it with the whole cache as its output, or use 'ortbench record'"
            )


class GenerationMeter(Meter):
    def __init__(self) -> None:
        self._steps, self._in_process = Distribution(), Distribution()
        self._processes: list[Histogram] = []
        self._by_position: list[int] = []  # each step's time, summed over the runs
        self._parts_ns, self._runs = Counter[str](), 0

    def add(self, block: Block, lead_in: int) -> None:
        self._runs += block.runs
        self._parts_ns.update({name: sum(part) for name, part in block.parts.items()})
        if steps := block.parts.get("step"):
            self._steps.add(steps)
            self._in_process.add(steps)
            count = len(steps) // block.runs
            sums = self._by_position or [0] * count
            self._by_position = [ns + sum(steps[at::count]) for at, ns in enumerate(sums)]

    def after_timing(self, side: Side) -> None:
        if self._in_process.count:
            self._processes.append(self._in_process.histogram())
        self._in_process = Distribution()

    def annotate(self, result: Result, side: Side) -> Result:
        if not (side.check and side.check.values and self._runs and result.latency_ns):
            return result
        plan, facts = side.program.generation, side.check.facts
        tokens = side.check.values[0]["tokens"].tensor
        assert plan is not None and tokens is not None
        if facts["non_finite_logits"]:
            side.check.notices[_NOT_FINITE.code] = _NOT_FINITE
        ids = tuple(map(int, plan.own_answer[0] if plan.own_answer else to_array(tokens)[0]))
        steps = tuple(
            StepTime(
                printable(source.file.name), calls, self._parts_ns[f"session_{n}"] / self._runs
            )
            for n, (source, calls) in enumerate(zip(side.program.sources, plan.calls, strict=True))
        )
        request, options = plan.request, side.case.workload.generation
        assert options is not None
        input_tokens = int(request.ids.shape[1])
        if side.case.workload.reads_data:
            ids = ()  # a transcript or an answer would give the data away
        has_text = (
            ids and TOKENIZER in options.companions and (options.text or result.workload.overrides)
        )
        figures = GenerationFigures(
            prompt=request.prompt_tokens,
            depth=request.depth,
            tokens=request.tokens,
            audio_seconds=request.audio_seconds,
            cache=plan.cache,
            cache_bytes=facts["cache_bytes"],
            fixed_cache_bytes=facts["cache_bytes"] - facts["growing_cache_bytes"],
            context=plan.context,
            all_logits=facts["first_logit_rows"] > 1 if input_tokens - request.depth > 1 else None,
            weight_bytes=plan.weight_bytes,
            step_curve=generation.step_curve(
                [ns / self._runs for ns in self._by_position], input_tokens
            ),
            steps_timed=self._steps.count,
            own_share=max(1 - sum(step.ns for step in steps) / result.latency_ns.mean, 0),
            text=tokenizer.decode(options.companions, ids) if has_text else None,
        )
        metrics = result.metrics | self._metrics(result, plan)
        size = sum(source.byte_size for source in side.program.sources)
        fields = {"generated_ids": ids, "steps": steps, "model_bytes": size}
        return replace(result, generation=figures, metrics=metrics, **fields)

    def _metrics(self, result: Result, plan: GenerationPlan) -> dict[str, MetricValue]:
        request, metrics = plan.request, {}
        if prompt := request.prompt_tokens:
            first = result.metrics["ttft_ns"]
            metrics["prefill_tokens_per_s"] = generation.rate_of(
                request.batch * prompt, first, "tokens/s"
            )
        if step := result.metrics.get("decode_step_ns"):
            metrics["decode_tokens_per_s"] = generation.rate_of(request.batch, step, "tokens/s")
            intervals = self._steps.percentile_intervals(self._processes)
            for name, share in (("p50", 0.5), ("p99", 0.99)):
                value, interval = self._steps.percentile(share), intervals.get(name)
                metrics[f"decode_step_{name}_ns"] = MetricValue(
                    value=value, unit="ns", interval=interval
                )
        if seconds := request.audio_seconds:
            means = [process.mean_ns or 0 for process in result.processes]
            metrics["real_time_factor"] = generation.real_time_factor(
                means, request.batch * seconds
            )
        return metrics
