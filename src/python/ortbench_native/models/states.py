"""Pairs a model's state outputs with the inputs that they feed back into, by their names."""

import re
from collections.abc import Iterable, Mapping, Sequence

from ..core.errors import UsageError, unknown_name
from ..core.tensors import Port
from ..core.text import axes_text

_INPUT_WORDS = {"past", "prev", "previous", "in", "input"}
_OUTPUT_WORDS = {"present", "new", "next", "updated", "out", "output"}
# `image_in` and `image_out` would also pair by name. So in a streaming model, one of the two names
# must also look like that of a state.
_STATE_NAME = re.compile(
    r"state(?!s$)|^states|cache|past|prev|mem|(^|_)(hidden|[hc]|r\d+i)(_?(in|\d+))?$"
)
_NEXT_STATE_NAME = re.compile(r"(^|[._])(new|next|updated)([._]|$)")


def _pairing_key(name: str) -> tuple[str, ...]:
    """Returns the words and numbers in a name, except for words that mark an input or output."""
    plain = re.sub(r"(past|present)_key_values?(?![a-z])", r"\1", name.lower())
    # WeNet's attn_cache comes back as next_att_cache or r_att_cache.
    plain = re.sub(r"^r_(?=\w+cache)", "", plain.replace("attn", "att"))
    words = sorted(set(re.findall("[a-z]+", plain)) - _INPUT_WORDS - _OUTPUT_WORDS)
    if not words and re.match("past|present", plain):
        words = ["cache"]
    return (*words, *re.findall(r"\d+", plain)) if words else ()


def state_pairs(inputs: Iterable[Port], outputs: Sequence[Port]) -> dict[str, str]:
    """Maps each input to the output that holds its next value, where their names match."""
    by_key = {_pairing_key(port.name): port.name for port in outputs if _pairing_key(port.name)}
    by_name, found = {port.name.lower(): port.name for port in outputs}, {}
    for port in inputs:
        name = port.name.lower()
        # As in Silero's `stateN` and `hn`, and Robust Video Matting's `r1i` and `r1o`.
        spellings = f"{name}n", re.sub(r"(?<=\d)i$", "o", name), re.sub("0$", "n", name)
        spelled = next((by_name[s] for s in spellings if s != name and s in by_name), None)
        if (output := by_key.get(_pairing_key(name)) or spelled) and output != port.name:
            found[port.name] = output
    return found


def feedback_pairs(
    feedback: Mapping[str, str], inputs: Sequence[Port], outputs: Sequence[Port]
) -> dict[str, str]:
    """Validates --feedback, which maps outputs to inputs, and returns the inverse mapping."""
    input_ports = {port.name: port for port in inputs}
    output_ports = {port.name: port for port in outputs}
    for output, name in feedback.items():
        if output not in output_ports:
            raise unknown_name("output", output, output_ports)
        if name not in input_ports:
            raise unknown_name("input", name, input_ports)
        if not _fits(output_ports[output], input_ports[name]):
            output_type, input_type = (
                f"{p.dtype} {axes_text(p.shape or ())}"
                for p in (output_ports[output], input_ports[name])
            )
            raise UsageError(
                f"--feedback {output}={name}: the output is {output_type}, but the input is "
                f"{input_type}; name a matching pair"
            )
    if len(set(feedback.values())) < len(feedback):
        raise UsageError("--feedback gives one input two outputs; keep one")
    return {name: output for output, name in feedback.items()}


def stream_state_pairs(inputs: Sequence[Port], outputs: Sequence[Port]) -> dict[str, str]:
    """Maps each state input of a streaming model to the output that feeds it.

    A streaming model must also have an input that is not a state. Otherwise the result is empty.
    """
    input_ports = {port.name: port for port in inputs}
    output_ports = {port.name: port for port in outputs}
    found = {
        name: output
        for name, output in state_pairs(inputs, outputs).items()
        if (_STATE_NAME.search(name.lower()) or _NEXT_STATE_NAME.search(output.lower()))
        and _fits(output_ports[output], input_ports[name])
    }
    return found if len(found) < len(inputs) else {}


def _fits(output: Port, port: Port) -> bool:
    if (output.kind, port.kind) != ("tensor", "tensor") or output.dtype != port.dtype:
        return False
    if not output.shape or not port.shape:  # the runtime reports an unknown rank as a scalar
        return True
    return len(output.shape) == len(port.shape) and all(
        isinstance(one, str) or isinstance(other, str) or one == other
        for one, other in zip(output.shape, port.shape, strict=True)
    )
