"""Adds a convolution's layout and rates to its result."""

from msgspec.structs import replace

from ...measure.meters import Meter
from ...measure.side import Side
from ...results.records import ConvFigures, Result
from ...workers.protocol import Fields
from .cases import row_of


class ConvMeter(Meter):
    _layout: str | None = None  # stays None on other providers, which choose their own layout

    def before_open(self, side: Side) -> Fields:
        settings = side.case.settings
        if self._layout is None and settings.provider == "cpu":
            kernels = ""
            if settings.optimization == "all":  # the NCHWc kernels support only some shapes
                source = side.resolver.source(side.case.workload.model)
                nodes = side.loader.optimized_graph(source, settings).model.graph.node
                kernels = " ".join(f"{node.domain}.{node.op_type}" for node in nodes).lower()
            self._layout = next((name for name in ("nchwc", "nhwc") if name in kernels), "nchw")
        return {}

    def annotate(self, result: Result, side: Side) -> Result:
        if result.latency_ns is None:
            return result
        shape = row_of(side.case).shape
        figures = ConvFigures(
            layout=self._layout,
            gflops_per_s=shape.flops / result.latency_ns.p50,
            flops_per_byte=shape.flops_per_byte,
        )
        return replace(result, conv=figures)
