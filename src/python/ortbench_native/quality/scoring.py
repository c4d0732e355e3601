"""The loss from the user's scoring function: the relative decrease in its mean score."""

import math
import sys
from collections.abc import Mapping
from contextlib import redirect_stdout

import numpy as np

from ..core.errors import UsageError
from ..core.samples import SampleFacts
from ..core.tensors import Array
from ..results.records import Loss
from .intervals import Ratio, Worst, wilson
from .subject import Scorer


class ScoreFall:
    def __init__(self, scorer: Scorer) -> None:
        self._scorer, self._ratio, self._worst = scorer, Ratio(), Worst()
        self._lost, self._has_changed = 0, False

    def add(
        self, sample: SampleFacts, baseline: Mapping[str, Array], candidate: Mapping[str, Array]
    ) -> None:
        if not math.isfinite(ours := self._score(baseline, sample)):
            return  # the function has no score for this sample
        is_lost = any(
            _has_nan(candidate[name]) and not _has_nan(array)
            for name, array in baseline.items()
            if name in candidate
        )
        theirs = math.nan if is_lost else self._score(candidate, sample)
        fall = ours - theirs if math.isfinite(theirs) else abs(ours)
        self._lost += not math.isfinite(theirs)
        self._has_changed |= fall != 0
        self._ratio.add(np.array([fall]), np.array([ours]))
        self._worst.add([sample.name], np.array([fall]))

    def _score(self, outputs: Mapping[str, Array], sample: SampleFacts) -> float:
        try:
            # A result file may be going to standard output.
            with redirect_stdout(sys.stderr):
                score = self._scorer.function(
                    {name: array.copy() for name, array in outputs.items()}, dict(sample.labels)
                )
        except (Exception, SystemExit) as error:
            raise UsageError(
                f"--loss {self._scorer.name} failed on {sample.name} ({error!r}); it gets a dict "
                f"of outputs ({', '.join(outputs)}) and one of labels "
                f"({', '.join(sample.labels) or 'this sample has none'})"
            ) from error
        values = np.asarray(score)
        if values.dtype.kind not in "biuf" or not values.size:
            raise UsageError(
                f"--loss {self._scorer.name} returned {type(score).__name__} for {sample.name}; "
                "return a number, with higher meaning better"
            )
        return float(values.mean())

    def result(self) -> Loss | None:
        ratio = self._ratio
        if not ratio.weight:
            return None
        # Scores may be negative, as when the function negates an error.
        sign = math.copysign(1, ratio.weight)
        interval = None
        if ends := ratio.mean_interval():
            interval = min(sign * end for end in ends), max(sign * end for end in ends)
        # The interval would have no width, but a further sample's score might still change.
        if interval and not self._has_changed:
            interval = wilson(0, ratio.count)
        return Loss(
            name=self._scorer.name,
            value=sign * ratio.value or 0.0,
            interval=interval,
            samples=ratio.count,
            lost_samples=self._lost,
            worst=self._worst.samples(),
            scores=(ratio.weight / ratio.count, (ratio.weight - ratio.amount) / ratio.count),
        )


def _has_nan(array: Array) -> bool:
    return array.dtype.kind == "f" and bool(np.isnan(array).any())
