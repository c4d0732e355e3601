"""What each of a decoder's inputs is for, and which shape it needs."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ...core.errors import BenchmarkError
from ...core.tensors import Port, Shape
from ...core.text import axes_text
from ..states import partners

_NAMES = {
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
_ROLES = {name: role for role, names in _NAMES.items() for name in names.split()}
LENGTH_ROLES = ("past_length", "total_length", "last_position")
# The native loop makes these anew for every call.
STEPPED_ROLES = ("ids", "mask", "positions", "cache_position", "types", *LENGTH_ROLES)
_LENGTH_AXIS = re.compile(r"past|seq|len|token|time|cache|position|^[pstl]$|\[\d+\]$", re.I)
_HEAD_SIZE_AXIS = re.compile(r"head_?(size|dim)|kv_cache_dim|per_head", re.I)
_CROSS = re.compile("encoder|cross", re.I)


def roles_of(inputs: Sequence[Port], usual_names: Mapping[str, str]) -> dict[str, str]:
    """By input. Those that are no known part of a decoder's call are left out."""
    roles = {}
    for port in inputs:
        if role := _ROLES.get(usual_names.get(port.name, port.name).lower()):
            is_encoders = role == "mask" and any(_CROSS.search(str(a)) for a in port.shape or ())
            roles[port.name] = "encoder_mask" if is_encoders else role
    unknown = [p for p in inputs if p.name not in roles and p.dtype in ("int32", "int64")]
    if not {"ids", "embeds"} & set(roles.values()) and len(unknown) == 1:
        roles |= {port.name: "ids" for port in unknown if len(port.shape or ()) == 2}
    return roles


def is_decoder(
    inputs: Sequence[Port], outputs: Sequence[Port], feedback: Mapping[str, str]
) -> bool:
    """It takes tokens, and either takes a cache back or, as a first decoder, only gives one."""
    roles = roles_of(inputs, {})
    if not {"ids", "embeds"} & set(roles.values()):
        return False
    others = [port for port in inputs if port.name not in roles]
    caches = {*partners(others, outputs), *feedback.values()}
    sizes = CacheSizes(1, "batch", 1, 1, {})
    grows = any(sizes.length_axis(port) is not None for port in others if port.name in caches)
    has_history = grows or any(name.startswith("past") for name in caches)
    return has_history or any(port.name.startswith("present") for port in outputs)


def is_cross(port: Port) -> bool:
    """A cache of the encoder's output is made once, and then only read."""
    return bool(_CROSS.search(port.name))


def axes_of(port: Port) -> list[int | str]:
    """An axis with no name is called as --dim would call it."""
    return [
        f"{port.name}[{place}]" if axis in ("", "?") else axis
        for place, axis in enumerate(port.shape or ())
    ]


def cannot_drive(port: Port, cause: str) -> BenchmarkError:
    declared = f"{port.dtype} {axes_text(port.shape or ())}"
    return BenchmarkError(f"input '{port.name}' ({declared}) {cause}")


def stepped_shape(port: Port, role: str, batch: int, count: int, total: int) -> Shape:
    """For a call of `count` new tokens, which makes `total` in all."""
    axes = axes_of(port)
    if role in LENGTH_ROLES:
        return tuple(axis if isinstance(axis, int) else batch for axis in axes)
    wanted = [batch, total if role in ("mask", "encoder_mask") else count]
    if role == "positions" and len(axes) == 3:  # one row for time, height and width; equal for text
        wanted.insert(0, axes[0] if isinstance(axes[0], int) else 3)
    elif role == "cache_position" or (role == "positions" and len(axes) == 1):
        del wanted[0]
    if axes and len(axes) != len(wanted):
        raise cannot_drive(port, f"should have {len(wanted)} axes; export the model another way")
    return tuple(wanted)


class CacheSizes(NamedTuple):
    """What is known of the axes that a graph leaves open."""

    batch: int
    batch_axis: int | str
    head_size: int | None
    heads: int | None
    dims: Mapping[str, int]
    appended: Mapping[str, int] = {}  # by input, the axis along which the graph appends to it

    def _known(self, axis: str, place: int) -> int | None:
        name = axis.lower()
        if "batch" in name and "head" in name:  # old BLOOM and Falcon fold them into one axis
            return self.heads and self.batch * self.heads
        if axis == self.batch_axis or "batch" in name or (place == 0 and axis.endswith("[0]")):
            return self.batch
        if _HEAD_SIZE_AXIS.search(axis):
            return self.dims.get(axis) or self.head_size
        return self.dims.get(axis) or self.heads if "head" in name else None

    def length_axis(self, port: Port) -> int | None:
        """The axis along which the cache grows. A state of fixed size has none."""
        places = [
            place
            for place, axis in enumerate(axes_of(port))
            if isinstance(axis, str)
            and not self._known(axis, place)
            and _LENGTH_AXIS.search(axis)
            and not _HEAD_SIZE_AXIS.search(axis)
        ]
        if len(places) > 1:
            places = [place for place in places if axes_of(port)[place] not in self.dims] or places
        if not places and port.name in self.appended:
            place = self.appended[port.name] % len(port.shape or (0,))
            is_open = isinstance(axis := axes_of(port)[place], str) and not self._known(axis, place)
            return place if is_open else None
        return places[0] if places else None

    def shape(self, port: Port, length: int) -> Shape:
        sizes, growing = [], self.length_axis(port)
        for place, axis in enumerate(axes_of(port)):
            if isinstance(axis, int) or place == growing:
                sizes.append(axis if isinstance(axis, int) else length)
            elif size := self._known(axis, place) or self.dims.get(axis):
                sizes.append(size)
            else:
                advice = f"put config.json beside the model, or give --dim '{axis}=N'"
                raise cannot_drive(port, f"has an axis '{axis}' of unknown size; {advice}")
        return tuple(sizes)
