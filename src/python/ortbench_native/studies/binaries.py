"""Checks a change between releases in ONNX Runtime's other binary.

Its Python package does not call its C library, but holds a build of its own, so a change in one
need not be in the other.
"""

import math
from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from .. import engines
from ..core.case import Case
from ..core.errors import UsageError
from ..measure.resolve import Resolver
from ..records import Comparison, OtherBinary

_SHARED_FROM = 0.5  # of the change, on a logarithmic scale


def in_other_binary(cases: Sequence[Case], resolver: Resolver) -> list[Case] | None:
    """Returns None unless the two differ in their release alone, and both have both binaries."""
    one, other = (case.settings for case in cases)
    engine, workload = engines.find(one.engine), cases[0].workload
    if one.runtime == other.runtime or one != replace(other, runtime=one.runtime):
        return None
    if workload != cases[1].workload or workload.generation or resolver.target.is_remote:
        return None
    if engine.package or resolver.source(workload.model).file.recording:
        return None
    name = "native" if engine.imports_runtime else "python"
    found = [replace(case, settings=replace(case.settings, engine=name)) for case in cases]
    with suppress(UsageError):
        for case in found:
            engines.find(name).check(case.settings)
            resolver.target.check(case.settings, resolver.runtime(case.settings))
        return found
    return None


def other_binary(engine: str, change: Comparison, again: Comparison) -> OtherBinary:
    """The other binary shares the change if it clearly moves the same way by half as much."""
    shares, whole = None, math.log(change.ratio)
    if again.interval:
        least, most = sorted(math.log(end) / whole for end in again.interval)
        if least > 0 and math.log(again.ratio) / whole >= _SHARED_FROM:
            shares = True
        elif most < _SHARED_FROM:
            shares = False
    return OtherBinary(
        engine=engine, ratio=again.ratio, interval=again.interval, shares_change=shares
    )
