"""Folds the rows of repeated layers into one."""

import re
from collections.abc import Sequence

_FEWEST_FOLDED = 3


def folded(rows: Sequence[Sequence[str]]) -> list[Sequence[str]]:
    """Rows fold where they differ only in one number of their name, which is the first cell."""
    groups: dict[tuple[str, ...], dict[int, int]] = {}  # from each row's place to its number
    for place, (name, *cells, last) in enumerate(rows):
        if match := re.fullmatch(r"(\D*)(\d{1,9})(.*)", name, re.S):
            # A state's reason names its output, which has the same number.
            last = re.sub(rf"(?<=[._]){match[2]}\b", "N", last)
            groups.setdefault((match[1], match[3], *cells, last), {})[place] = int(match[2])
    found = dict(enumerate(rows))
    for (before, after, *cells), numbers in groups.items():
        if len(numbers) >= _FEWEST_FOLDED:
            first, *others = numbers
            found[first] = f"{before}{{{_ranges(list(numbers.values()))}}}{after}", *cells
            for place in others:
                del found[place]
    return list(found.values())


def _ranges(numbers: Sequence[int]) -> str:
    runs: list[list[int]] = []
    for number in sorted(numbers):
        if runs and number == runs[-1][-1] + 1:
            runs[-1].append(number)
        else:
            runs.append([number])
    return ",".join(f"{run[0]}..{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
