"""Pairs the outputs that carry state with the inputs that take it back, by their names."""

import re
from collections.abc import Iterable, Mapping, Sequence

from ..core.errors import UsageError, unknown_name
from ..core.tensors import Port
from ..core.text import axes_text

_BEFORE = {"past", "prev", "previous", "in", "input"}
_AFTER = {"present", "new", "next", "updated", "out", "output"}
# `image_in` and `image_out` pair by their names too, so a stream's state must also sound like one.
_STATE = re.compile(
    r"state(?!s$)|^states|cache|past|prev|mem|(^|_)(hidden|[hc]|r\d+i)(_?(in|\d+))?$"
)
_SUCCESSOR = re.compile(r"(^|[._])(new|next|updated)([._]|$)")


def _key(name: str) -> tuple[str, ...]:
    """The words of a name that do not say which way the value goes."""
    plain = re.sub(r"(past|present)_key_values?(?![a-z])", r"\1", name.lower())
    # WeNet's attn_cache comes back as next_att_cache or r_att_cache.
    plain = re.sub(r"^r_(?=\w+cache)", "", plain.replace("attn", "att"))
    words = sorted(set(re.findall("[a-z]+", plain)) - _BEFORE - _AFTER)
    if not words and re.match("past|present", plain):
        words = ["cache"]
    return (*words, *re.findall(r"\d+", plain)) if words else ()


def partners(inputs: Iterable[Port], outputs: Sequence[Port]) -> dict[str, str]:
    """For each input that has one, the output whose name makes it the next value."""
    by_key = {_key(port.name): port.name for port in outputs if _key(port.name)}
    by_name, found = {port.name.lower(): port.name for port in outputs}, {}
    for port in inputs:
        name = port.name.lower()
        # As in Silero's `stateN` and `hn`, and Robust Video Matting's `r1i` and `r1o`.
        spellings = f"{name}n", re.sub(r"(?<=\d)i$", "o", name), re.sub("0$", "n", name)
        spelled = next((by_name[s] for s in spellings if s != name and s in by_name), None)
        if (output := by_key.get(_key(name)) or spelled) and output != port.name:
            found[port.name] = output
    return found


def given_partners(
    feedback: Mapping[str, str], inputs: Sequence[Port], outputs: Sequence[Port]
) -> dict[str, str]:
    """Checks --feedback, which goes from output to input, and turns it round."""
    takers, givers = ({port.name: port for port in ports} for ports in (inputs, outputs))
    for output, name in feedback.items():
        if output not in givers:
            raise unknown_name("output", output, givers)
        if name not in takers:
            raise unknown_name("input", name, takers)
        if not _fits(givers[output], takers[name]):
            one, other = (
                f"{p.dtype} {axes_text(p.shape or ())}" for p in (givers[output], takers[name])
            )
            raise UsageError(
                f"--feedback {output}={name}: the output is {one}, but the input is {other}; "
                "name a matching pair"
            )
    if len(set(feedback.values())) < len(feedback):
        raise UsageError("--feedback gives one input two outputs; keep one")
    return {name: output for output, name in feedback.items()}


def stream_partners(inputs: Sequence[Port], outputs: Sequence[Port]) -> dict[str, str]:
    """The states of a streaming model, which must have some other input too."""
    takers, givers = ({port.name: port for port in ports} for ports in (inputs, outputs))
    found = {
        name: output
        for name, output in partners(inputs, outputs).items()
        if (_STATE.search(name.lower()) or _SUCCESSOR.search(output.lower()))
        and _fits(givers[output], takers[name])
    }
    return found if len(found) < len(inputs) else {}


def _fits(output: Port, port: Port) -> bool:
    if (output.kind, port.kind) != ("tensor", "tensor") or output.dtype != port.dtype:
        return False
    if not output.shape or not port.shape:  # the runtime reports an unknown rank as a scalar's
        return True
    return len(output.shape) == len(port.shape) and all(
        isinstance(one, str) or isinstance(other, str) or one == other
        for one, other in zip(output.shape, port.shape, strict=True)
    )
