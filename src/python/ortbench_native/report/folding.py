"""Folds the rows of repeated layers into one."""

import re
from collections.abc import Sequence

_MIN_ROWS_TO_FOLD = 3


def fold_rows(rows: Sequence[Sequence[str]]) -> list[Sequence[str]]:
    """Merges rows whose names (their first cells) differ only in the first number.

    The other cells must match too. The merged row has a name such as `past.{0..11}.key`.
    """
    groups: dict[tuple[str, ...], dict[int, int]] = {}  # row index -> number in its name
    for index, (name, *cells, last) in enumerate(rows):
        if match := re.fullmatch(r"(\D*)(\d{1,9})(.*)", name, re.S):
            # For a state input, the last cell names the matching output, which has the same number.
            last = re.sub(rf"(?<=[._]){match[2]}\b", "N", last)
            groups.setdefault((match[1], match[3], *cells, last), {})[index] = int(match[2])
    found = dict(enumerate(rows))
    for (before, after, *cells), numbers in groups.items():
        if len(numbers) >= _MIN_ROWS_TO_FOLD:
            first, *others = numbers
            found[first] = f"{before}{{{_ranges(list(numbers.values()))}}}{after}", *cells
            for index in others:
                del found[index]
    return list(found.values())


def _ranges(numbers: Sequence[int]) -> str:
    runs: list[list[int]] = []
    for number in sorted(numbers):
        if runs and number == runs[-1][-1] + 1:
            runs[-1].append(number)
        else:
            runs.append([number])
    return ",".join(f"{run[0]}..{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
