"""Saves a torch.nn.Module as an exported program, since a worker can only read files."""

import inspect
import io
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from ...core.errors import UsageError
from ...core.tensors import Array


def exported(module: Any, examples: Sequence[Mapping[str, Array]]) -> bytes:
    """Exports the module for inference. An axis is dynamic if its size differs between examples."""
    largest = max(examples, key=lambda each: sum(array.size for array in each.values()))
    parameters = inspect.signature(module.forward).parameters
    required = {name for name, each in parameters.items() if each.default is each.empty}
    by_name = bool(largest.keys() & parameters.keys()) and required - {"kwargs"} <= largest.keys()
    # Data may also hold expected outputs and labels, which the module does not take.
    taken = (name for name in largest if name in parameters or not by_name)
    tensors = {name: torch.tensor(largest[name]) for name in taken}
    shapes = torch.export.ShapesCollection()
    for name, tensor in tensors.items():
        sizes = zip(*(each[name].shape for each in examples), strict=True)
        shapes[tensor] = {
            axis: torch.export.Dim.AUTO for axis, seen in enumerate(sizes) if len(set(seen)) > 1
        }
    arguments = ((), tensors) if by_name else (tuple(tensors.values()), {})
    modes = {each: each.training for each in module.modules()}
    try:
        program = torch.export.export(module.eval(), *arguments, dynamic_shapes=shapes)
        torch.export.save(program, content := io.BytesIO())
    except Exception as error:  # the module's own code may raise anything
        cause = str(error).strip().partition("\n")[0]
        raise UsageError(
            f"torch.export fails on the module ({cause}); check its inputs, or give a .pt2 file"
        ) from error
    finally:
        for each, is_training in modes.items():
            each.training = is_training
    return content.getvalue()
