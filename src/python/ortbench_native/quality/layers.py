"""Pairs the inner tensors of two models, and measures how far they are apart."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from ..core.tensors import Array

_SKETCH_VALUES = 256
# A tensor with another name must be this close to count as the same. Unrelated ones are beyond 1.
_MOST_RENAMED_ERROR = 0.7
_MOST_NAMED_ERROR = 0.9  # beyond this, a shared name may be an accident of numbering


class ErrorSum:
    """The RMS error over the baseline's RMS. A NaN or an infinity that it lacks makes that 1."""

    def __init__(self) -> None:
        self._errors = self._values = 0.0
        self.has_non_finite = False

    def add(self, baseline: Array, candidate: Array) -> None:
        if baseline.shape != candidate.shape:
            self._errors, self._values = self._errors + 1, self._values + 1
            return
        is_finite = np.isfinite(baseline)
        self.has_non_finite |= bool((is_finite & ~np.isfinite(candidate)).any())
        is_finite &= np.isfinite(candidate)
        ours, theirs = (each[is_finite].astype(np.float64) for each in (baseline, candidate))
        self._errors += float(np.square(theirs - ours).sum())
        self._values += float(np.square(ours).sum())

    @property
    def value(self) -> float:
        error = (self._errors / self._values) ** 0.5 if self._values else float(self._errors > 0)
        return max(error, 1.0) if self.has_non_finite else error


def _error(baseline: Array, candidate: Array) -> float:
    (found := ErrorSum()).add(baseline, candidate)
    return found.value


def pair_tensors(
    baseline: Mapping[str, Array], candidate: Mapping[str, Array], same_name: Mapping[str, str]
) -> dict[str, str]:
    """Maps the baseline's tensors to the candidate's: by name, and otherwise by their values."""
    named = {
        ours: theirs
        for ours, theirs in same_name.items()
        if ours in baseline
        and theirs in candidate
        and baseline[ours].shape == candidate[theirs].shape
    }
    pairs = {
        a: b for a, b in named.items() if _error(baseline[a], candidate[b]) < _MOST_NAMED_ERROR
    }
    taken = set(pairs.values())
    by_shape: dict[tuple[int, ...], tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for name in (each for each in baseline if each not in pairs):
        by_shape[baseline[name].shape][0].append(name)
    for name in (each for each in candidate if each not in taken):
        by_shape[candidate[name].shape][1].append(name)
    for ours, theirs in by_shape.values():
        if ours and theirs:
            sketches = _sketches(baseline, ours), _sketches(candidate, theirs)
            pairs |= {ours[a]: theirs[b] for a, b in _mutual_nearest(*sketches)}
    taken = set(pairs.values())
    pairs |= {a: b for a, b in named.items() if a not in pairs and b not in taken}
    return {name: pairs[name] for name in baseline if name in pairs}


def _sketches(tensors: Mapping[str, Array], names: list[str]) -> Array:
    places = np.random.default_rng(0).integers(tensors[names[0]].size, size=_SKETCH_VALUES)
    return np.nan_to_num(np.array([tensors[name].ravel()[places] for name in names], np.float64))


def _mutual_nearest(ours: Array, theirs: Array) -> list[tuple[int, int]]:
    with np.errstate(all="ignore"):
        errors = np.array(
            [np.linalg.norm(theirs - row, axis=1) / np.linalg.norm(row) for row in ours]
        )
    errors = np.nan_to_num(errors, nan=np.inf)
    nearest = enumerate(map(int, errors.argmin(1)))
    return [
        (a, b)
        for a, b in nearest
        if errors[:, b].argmin() == a and errors[a, b] < _MOST_RENAMED_ERROR
    ]
