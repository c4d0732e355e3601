"""The two things that a .pt2 file can be: an exported program, or an AOTInductor package."""

import os
import re
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from importlib import import_module
from textwrap import shorten
from time import perf_counter_ns
from typing import Any

import torch
from torch.export.pt2_archive._package import load_pt2
from torch.utils import _pytree as pytree

from ...core.errors import BenchmarkError
from ...core.tensors import Port
from ...workers.protocol import Message
from . import COMPILED

_LONGEST_ERROR = 300
_INPUT_CHECK = re.compile(r"void check_input_\d+\((.*?)(?=AOTI_NOINLINE|static bool)", re.S)
_AXIS_CHECK = re.compile(r"if \((?:(\d+) != )?\w+_size\[(\d+)\]")


class Pt2Model:
    """`arguments` are the leaves of the model's arguments: a Port for a tensor, or a constant."""

    def __init__(
        self, function: Any, mode: str, arguments: Sequence[object], in_spec: Any, out_spec: Any
    ) -> None:
        self._function, self._arguments, self._in_spec = function, arguments, in_spec
        self.mode = mode
        self.inputs: Sequence[Port] = [each for each in arguments if isinstance(each, Port)]
        names = _leaf_names(out_spec, "output")
        self.outputs: Sequence[Port] = [Port(name, "tensor", "", None) for name in names]

    def call_for(self, arrays: Mapping[str, Any]) -> Callable[[], Any]:
        leaves = [arrays[each.name] if isinstance(each, Port) else each for each in self._arguments]
        positional, keywords = pytree.tree_unflatten(leaves, self._in_spec)
        return partial(self._function, *positional, **keywords)

    def compile(self, calls: Sequence[Callable[[], Any]]) -> int:
        if self.mode != "compiled":
            return 0
        counts, total_ns = torch._dynamo.utils.counters["stats"], 0
        for call in calls:
            graphs, start = counts["unique_graphs"], perf_counter_ns()
            call()
            if counts["unique_graphs"] > graphs:
                total_ns += perf_counter_ns() - start
        # torch.compile silently runs a model eagerly if it is turned off or cannot compile it.
        if not counts["unique_graphs"]:
            raise BenchmarkError("torch.compile compiled nothing; use --engine torch")
        return total_ns

    def tensors_of(self, outputs: Any) -> list[Any]:
        leaves = pytree.tree_leaves(outputs)
        return [torch.as_tensor([] if leaf is None else leaf) for leaf in leaves]


def _leaf_names(spec: Any, kind: str) -> list[str]:
    """Names each leaf by its key in a dict or its field in a class, or else by its position."""
    tree = pytree.tree_unflatten(list(range(spec.num_leaves)), spec)
    names = [f"{kind}_{place}" for place in range(spec.num_leaves)]
    for path, place in pytree.tree_flatten_with_path(tree)[0]:
        key = getattr(path[-1], "key", getattr(path[-1], "name", None)) if path else None
        if isinstance(key, str) and key not in names:
            names[place] = key
    return names


def open_file(engine: str, request: Message) -> Pt2Model:
    path = request.text("model")
    try:
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
            source = b"".join(archive.read(name) for name in names if name.endswith("wrapper.cpp"))
            graphs = b"".join(archive.read(name) for name in names if name.endswith("model.json"))
    except zipfile.BadZipFile as error:
        raise BenchmarkError("it is not a .pt2 archive, or it is truncated") from error
    if b"transformers.modeling_outputs" in source + graphs:
        import_module("transformers.modeling_outputs")  # it registers the outputs' classes
    if not any("aotinductor/" in name for name in names):
        return _exported_program(path, engine == COMPILED)
    if engine == COMPILED:
        raise BenchmarkError("it is an AOTInductor package, which is compiled already")
    return _compiled_package(path, source.decode())


def _first_cause(error: BaseException) -> str:
    """Returns the start of the innermost error. The outer ones quote the graph and a traceback."""
    while error.__cause__:
        error = error.__cause__
    return shorten(str(error) or type(error).__name__, _LONGEST_ERROR)


def _exported_program(path: str, compiles: bool) -> Pt2Model:
    # torch.export.load would only log the cause of a failure, and raise another error.
    try:
        program = load_pt2(path).exported_programs["model"]
    except Exception as error:  # reading a file may raise anything
        raise BenchmarkError(_first_cause(error)) from error
    values = {node.name: node.meta.get("val") for node in program.graph.nodes}
    arguments: list[object] = []
    for each in program.graph_signature.input_specs:
        if each.kind.name != "USER_INPUT":
            continue
        if isinstance(value := values[each.arg.name], torch.Tensor):
            arguments.append(_port(each.arg.name, value))
        else:
            arguments.append(each.arg.value)
    module = program.module()
    function, mode = (torch.compile(module), "compiled") if compiles else (module, "eager")
    model = Pt2Model(function, mode, arguments, *program.call_spec)
    results = (values.get(name) for name in program.graph_signature.user_outputs)
    model.outputs = [
        _port(port.name, value) if isinstance(value, torch.Tensor) else port
        for port, value in zip(model.outputs, results, strict=True)
    ]
    return model


def _port(name: str, tensor: Any) -> Port:
    shape = tuple(size if isinstance(size, int) else str(size) for size in tensor.shape)
    return Port(name, "tensor", str(tensor.dtype).removeprefix("torch."), shape)


def _compiled_package(path: str, source: str) -> Pt2Model:
    # Without this check, inputs of a wrong shape are read out of bounds, and give a time.
    os.environ["AOTI_RUNTIME_CHECK_INPUTS"] = "1"
    function = torch._inductor.aoti_load_package(path)
    in_spec, out_spec = map(pytree.treespec_loads, function.loader.get_call_spec())
    names, checked = _leaf_names(in_spec, "input"), list(_checked_inputs(source))
    if len(checked) != len(names):
        raise BenchmarkError("the package does not describe each of its inputs as a tensor")
    ports = [Port(name, "tensor", *each) for name, each in zip(names, checked, strict=True)]
    return Pt2Model(function, "AOTInductor", ports, in_spec, out_spec)


def _checked_inputs(source: str) -> Iterator[tuple[str, tuple[int | str, ...]]]:
    """Yields each input's type and shape. A package states them only in its source's checks."""
    for check in _INPUT_CHECK.findall(source):
        sizes = {int(axis): int(size) if size else "" for size, axis in _AXIS_CHECK.findall(check)}
        axes = [*sizes, *map(int, re.findall(r"_stride\[(\d+)\]", check))]
        shape = tuple(sizes.get(axis, "") for axis in range(max(axes, default=-1) + 1))
        yield re.findall(r"aoti_torch_dtype_(\w+)\(", check)[0], shape
