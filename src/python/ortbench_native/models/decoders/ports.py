"""Finds the role of each of a decoder's inputs, and the shape that it needs."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ...core.errors import BenchmarkError
from ...core.tensors import Port, Shape
from ...core.text import axes_text
from ..states import state_pairs

_INPUT_NAMES_BY_ROLE = {
    "ids": "input_ids decoder_input_ids ids token_ids tokens idx",
    "embeds": "inputs_embeds input_embeds",
    "mask": "attention_mask decoder_attention_mask mask",
    "positions": "position_ids positions",
    "cache_position": "cache_position",
    "types": "token_type_ids",
    "past_length": "past_sequence_length past_seq_len",
    "total_length": "total_sequence_length total_seq_len",
    "last_position": "seqlens_k",
    "branch": "use_cache_branch",
    "logits_to_keep": "num_logits_to_keep logits_to_keep",
    "encoded": "encoder_hidden_states encoder_outputs",
    "encoder_mask": "encoder_attention_mask",
}
_ROLE_BY_INPUT_NAME = {
    name: role for role, names in _INPUT_NAMES_BY_ROLE.items() for name in names.split()
}
LENGTH_ROLES = ("past_length", "total_length", "last_position")
# The native loop rebuilds the inputs with these roles for every call.
STEPPED_ROLES = ("ids", "mask", "positions", "cache_position", "types", *LENGTH_ROLES)
_LENGTH_AXIS = re.compile(r"past|seq|len|token|time|cache|position|^[pstl]$|\[\d+\]$", re.I)
_HEAD_SIZE_AXIS = re.compile(r"head_?(size|dim)|kv_cache_dim|per_head", re.I)
_CROSS = re.compile("encoder|cross", re.I)


def roles_of(inputs: Sequence[Port], usual_names: Mapping[str, str]) -> dict[str, str]:
    """Maps each input's name to its role. Inputs with no known role are left out."""
    roles = {}
    for port in inputs:
        if role := _ROLE_BY_INPUT_NAME.get(usual_names.get(port.name, port.name).lower()):
            has_encoder_axis = any(_CROSS.search(str(axis)) for axis in port.shape or ())
            roles[port.name] = "encoder_mask" if role == "mask" and has_encoder_axis else role
    unknown = [p for p in inputs if p.name not in roles and p.dtype in ("int32", "int64")]
    if not {"ids", "embeds"} & set(roles.values()) and len(unknown) == 1:
        roles |= {port.name: "ids" for port in unknown if len(port.shape or ()) == 2}
    return roles


def is_decoder(
    inputs: Sequence[Port], outputs: Sequence[Port], feedback: Mapping[str, str]
) -> bool:
    """Returns whether a graph with these inputs and outputs is a decoder.

    A decoder takes tokens and has a cache. A graph for the first call may only output the cache.
    """
    roles = roles_of(inputs, {})
    if not {"ids", "embeds"} & set(roles.values()):
        return False
    others = [port for port in inputs if port.name not in roles]
    caches = {*state_pairs(others, outputs), *feedback.values()}
    sizes = CacheSizes(1, "batch", 1, 1, {})
    grows = any(sizes.length_axis(port) is not None for port in others if port.name in caches)
    has_history = grows or any(name.startswith("past") for name in caches)
    return has_history or any(port.name.startswith("present") for port in outputs)


def is_cross(port: Port) -> bool:
    """Whether this is a cross-attention cache, which is computed once and then only read."""
    return bool(_CROSS.search(port.name))


def axes_of(port: Port) -> list[int | str]:
    """Returns the port's axes. An unnamed axis is called `NAME[INDEX]`, as in --dim."""
    return [
        f"{port.name}[{index}]" if axis in ("", "?") else axis
        for index, axis in enumerate(port.shape or ())
    ]


def unsupported_input(port: Port, cause: str) -> BenchmarkError:
    declared = f"{port.dtype} {axes_text(port.shape or ())}"
    return BenchmarkError(f"input '{port.name}' ({declared}) {cause}")


def stepped_shape(port: Port, role: str, batch: int, count: int, total: int) -> Shape:
    """Returns an input's shape for a call with `count` new tokens, and `total` with the cache."""
    axes = axes_of(port)
    if role in LENGTH_ROLES:
        return tuple(axis if isinstance(axis, int) else batch for axis in axes)
    wanted = [batch, total if role in ("mask", "encoder_mask") else count]
    # These positions have one row each for time, height and width. For text, the rows are equal.
    if role == "positions" and len(axes) == 3:
        wanted.insert(0, axes[0] if isinstance(axes[0], int) else 3)
    elif role == "cache_position" or (role == "positions" and len(axes) == 1):
        del wanted[0]
    if axes and len(axes) != len(wanted):
        raise unsupported_input(
            port, f"should have {len(wanted)} axes; export the model another way"
        )
    return tuple(wanted)


class CacheSizes(NamedTuple):
    """The known sizes of the dynamic axes of a decoder's caches."""

    batch: int
    batch_axis: int | str
    head_size: int | None
    heads: int | None
    dims: Mapping[str, int]
    appended: Mapping[str, int] = {}  # for each input, the axis along which the graph appends

    def _known_size(self, axis: str, index: int) -> int | None:
        name = axis.lower()
        # Old exports of BLOOM and Falcon merge the batch and the heads into one axis.
        if "batch" in name and "head" in name:
            return self.heads and self.batch * self.heads
        if axis == self.batch_axis or "batch" in name or (index == 0 and axis.endswith("[0]")):
            return self.batch
        if _HEAD_SIZE_AXIS.search(axis):
            return self.dims.get(axis) or self.head_size
        if "head" in name:
            return self.dims.get(axis) or self.heads
        return None

    def length_axis(self, port: Port) -> int | None:
        """Returns the axis along which the cache grows, or None for a state of fixed size."""
        indices = [
            index
            for index, axis in enumerate(axes_of(port))
            if isinstance(axis, str)
            and not self._known_size(axis, index)
            and _LENGTH_AXIS.search(axis)
            and not _HEAD_SIZE_AXIS.search(axis)
        ]
        if len(indices) > 1:
            not_given = [index for index in indices if axes_of(port)[index] not in self.dims]
            indices = not_given or indices
        if not indices and port.name in self.appended:
            index = self.appended[port.name] % len(port.shape or (0,))
            axis = axes_of(port)[index]
            is_unknown = isinstance(axis, str) and not self._known_size(axis, index)
            return index if is_unknown else None
        return indices[0] if indices else None

    def shape(self, port: Port, length: int) -> Shape:
        sizes, growing = [], self.length_axis(port)
        for index, axis in enumerate(axes_of(port)):
            if isinstance(axis, int):
                sizes.append(axis)
            elif index == growing:
                sizes.append(length)
            elif size := self._known_size(axis, index) or self.dims.get(axis):
                sizes.append(size)
            else:
                advice = f"put config.json beside the model, or give --dim '{axis}=N'"
                raise unsupported_input(port, f"has an axis '{axis}' of unknown size; {advice}")
        return tuple(sizes)
