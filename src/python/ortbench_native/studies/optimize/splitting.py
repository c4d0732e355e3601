"""Splits the user's data, so that the reported loss comes from samples the search never saw."""

import random
from typing import NamedTuple

from ...core.samples import AllData

_MOST_CALIBRATION_SETS = 64
_CALIBRATION_SHARE = 0.15


class Split(NamedTuple):
    calibration: AllData
    search: AllData
    confirmation: AllData


def split_data(data: AllData, seed: int, calibrates: bool, most_sets: int, searches: bool) -> Split:
    """Draws the parts at random. `most_sets` is what one pass over a part has time for.

    Each part keeps the data's order, which matters to a model with state.
    """
    numbers = random.Random(seed).sample(range(data.total), data.total)
    first = min(max(round(_CALIBRATION_SHARE * data.total), 1), _MOST_CALIBRATION_SETS, most_sets)
    first = first if calibrates and data.total > 1 + searches else 0
    second = first + (min((data.total - first) // 2, most_sets) if searches else 0)
    parts = numbers[:first], numbers[first:second], numbers[second : second + 2 * most_sets]
    return Split(*(data.part(sorted(part)) for part in parts))
