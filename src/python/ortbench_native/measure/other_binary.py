"""Checks whether a change between releases also shows in ONNX Runtime's other binary.

The Python package does not call the C library, but contains a separate build. A change in one
therefore need not be in the other.
"""

import math
from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from .. import engines
from ..core.case import Case
from ..core.errors import UsageError
from ..results.records import Comparison, OtherBinary
from .resolve import Resolver

_MIN_SHARED_FRACTION = 0.5  # of the change, on a logarithmic scale


def in_other_binary(cases: Sequence[Case], resolver: Resolver) -> list[Case] | None:
    """Returns the two cases with their engine switched to the one that uses the other binary.

    Returns None unless the cases differ only in their release, and both releases have both
    binaries.
    """
    one, other = (case.settings for case in cases)
    engine, workload = engines.find(one.engine), cases[0].workload
    if one.runtime == other.runtime or one != replace(other, runtime=one.runtime):
        return None
    if workload != cases[1].workload or workload.generation or resolver.target.is_remote:
        return None
    name = engine.other_binary
    if name is None or resolver.source(workload.model).file.recording:
        return None
    switched = [replace(case, settings=replace(case.settings, engine=name)) for case in cases]
    with suppress(UsageError):
        for case in switched:
            engines.find(name).check(case.settings)
            resolver.loader(case.settings).check(case.settings)
        return switched
    return None


def other_binary(engine: str, change: Comparison, repeated: Comparison) -> OtherBinary:
    """Judges whether the other binary shares a change.

    It does if it clearly moves in the same direction, and by at least half as much.
    """
    shares, log_change = None, math.log(change.ratio)
    if repeated.interval:
        least, most = sorted(math.log(end) / log_change for end in repeated.interval)
        if least > 0 and math.log(repeated.ratio) / log_change >= _MIN_SHARED_FRACTION:
            shares = True
        elif most < _MIN_SHARED_FRACTION:
            shares = False
    return OtherBinary(
        engine=engine, ratio=repeated.ratio, interval=repeated.interval, shares_change=shares
    )
