"""The losses of one output. Each accumulates its samples incrementally."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from ..core.tensors import Array
from ..results.records import Loss
from .intervals import Interval, Ratio, Worst, critical

_KL_BLOCK_VALUES = 1 << 19  # bounds the memory of the float64 copies
_ERROR_GROUPS = 32


class Pair(NamedTuple):
    """Both sides' values for samples of one shape, stacked on the first axis, without padding."""

    names: Sequence[str]
    baseline: Array
    candidate: Array
    is_lost: Array  # for each sample, whether it has a NaN or an infinity that the baseline lacks
    cosines: Array
    # A mask of the values that are finite on both sides, or None if all are. The other values are
    # set to zero.
    is_finite: Array | None = None
    tokens: Array | None = None  # a language model's input tokens, one for each row of logits

    def as_scores(self) -> tuple[Array, Array]:
        """Returns both sides with non-finite scores as -inf, so that such a class never wins."""
        if self.is_finite is None:
            return self.baseline, self.candidate
        return (
            np.where(self.is_finite, self.baseline, -np.inf),
            np.where(self.is_finite, self.candidate, -np.inf),
        )


def by_sample(array: Array) -> Array:
    return array.reshape(len(array), -1)


class Tally:
    """A loss that is a ratio of sums over the samples."""

    name = ""

    def __init__(self) -> None:
        self._ratio, self._worst, self._lost = Ratio(), Worst(), 0

    def count(self, names: Sequence[str], amounts: Array, items: Array, is_lost: Array) -> None:
        self._ratio.add(amounts, items)
        self._worst.add(names, amounts / np.maximum(items, 1), is_lost)
        self._lost += int(is_lost.sum())

    def interval(self) -> Interval | None:
        return self._ratio.share_interval()

    def result(self) -> Loss | None:
        if not self._ratio.weight:
            return None
        return Loss(
            name=self.name,
            value=self._ratio.value,
            interval=self.interval(),
            samples=self._ratio.count,
            items=round(self._ratio.weight),
            lost_samples=self._lost,
            worst=self._worst.samples(),
        )


class OutputLoss(Tally, ABC):
    @abstractmethod
    def add(self, pair: Pair) -> None: ...


class Top1(OutputLoss):
    name = "top1"

    def __init__(self, axis: int) -> None:
        super().__init__()
        self._axis = axis  # counted from the end

    def add(self, pair: Pair) -> None:
        one, other = pair.as_scores()
        if one.ndim == 1 or one.shape[self._axis] == 1:  # a single score is a binary classifier's
            threshold = 0.5 if ((pair.baseline >= 0) & (pair.baseline <= 1)).all() else 0
            changed, is_item = (one > threshold) != (other > threshold), np.isfinite(one)
        else:
            changed = one.argmax(self._axis) != other.argmax(self._axis)
            is_item = np.asarray(np.isfinite(one).any(self._axis))
        items = np.where(pair.is_lost, changed[0].size, by_sample(is_item).sum(1))
        amounts = np.where(pair.is_lost, items, by_sample(changed).sum(1))
        self.count(pair.names, amounts, items, pair.is_lost)


class Equal(OutputLoss):
    name = "equal"

    def add(self, pair: Pair) -> None:
        differs = by_sample(pair.baseline != pair.candidate)
        items = np.full(len(differs), differs.shape[1])
        self.count(pair.names, np.where(pair.is_lost, items, differs.sum(1)), items, pair.is_lost)


class Cosine(OutputLoss):
    name = "cosine"

    def add(self, pair: Pair) -> None:
        self.count(pair.names, 1 - pair.cosines, np.ones(len(pair.names)), pair.is_lost)

    def interval(self) -> Interval | None:
        ends = self._ratio.mean_interval()
        return ends and (max(ends[0], 0), min(ends[1], 2))


class Divergence(OutputLoss):
    """The mean KL divergence per token.

    Each token of a lost sample counts as log(vocabulary size), the cost of a uniform guess.
    """

    name = "kl"

    def __init__(self, axis: int) -> None:
        super().__init__()
        self._axis = axis
        self._squares, self._changed = 0.0, 0
        # The summed difference in negative log-likelihood, and the number of tokens in that sum:
        # those whose next token is known.
        self._nll_difference, self._predicted = 0.0, 0

    def add(self, pair: Pair) -> None:
        one, other = (np.moveaxis(np.atleast_2d(a.T).T, self._axis, -1) for a in pair.as_scores())
        amounts, items = np.zeros(len(one)), np.zeros(len(one))
        for index, is_lost in enumerate(pair.is_lost):
            rows = one[index].reshape(-1, one.shape[-1]), other[index].reshape(-1, one.shape[-1])
            if is_lost:
                divergences = np.full(len(rows[0]), math.log(one.shape[-1]))
                self._changed += len(divergences)
            else:
                tokens = None if pair.tokens is None else pair.tokens[index].ravel()
                if tokens is not None and len(tokens) == len(rows[0]):
                    targets = tokens[1:]
                else:
                    targets = np.zeros(0, int)
                divergences = self._row_divergences(*rows, targets)
            amounts[index], items[index] = divergences.sum(), len(divergences)
            self._squares += float(divergences @ divergences)
        self.count(pair.names, amounts, items, pair.is_lost)

    def _row_divergences(self, one: Array, other: Array, targets: Array) -> Array:
        found, block = [], max(_KL_BLOCK_VALUES // one.shape[1], 1)
        for start in range(0, len(one), block):
            ours, theirs = (
                _log_probabilities(side[start : start + block]) for side in (one, other)
            )
            is_row = np.isfinite(ours).any(1)
            gaps = np.where(np.isfinite(ours), ours - theirs, 0)
            found.append(np.maximum(np.nansum(np.exp(ours) * gaps, axis=1), 0)[is_row])
            self._changed += int((ours.argmax(1) != theirs.argmax(1)).sum())
            wanted = targets[start : start + block]
            self._nll_difference += float(gaps[np.arange(len(wanted)), wanted].sum())
            self._predicted += len(wanted)
        return np.concatenate(found)

    def interval(self) -> Interval | None:
        tokens, mean = round(self._ratio.weight), self._ratio.value
        if tokens < 2:
            return None
        ends = self._ratio.mean_interval() if self._ratio.has_clusters else None
        if ends is None:
            variance = max(self._squares / tokens - mean**2, 0) / (tokens - 1)
            width = critical(tokens) * math.sqrt(variance)
            ends = mean - width, mean + width
        return max(ends[0], 0), ends[1]

    def result(self) -> Loss | None:
        if (loss := super().result()) is None:
            return None
        perplexity = None
        if self._predicted and not self._lost:
            perplexity = math.exp(min(self._nll_difference / self._predicted, 700))
        changes = self._changed / self._ratio.weight
        return replace(loss, top_token_changes=changes, perplexity_ratio=perplexity)


def _log_probabilities(rows: Array) -> Array:
    """Converts rows of logits or of probabilities to log-probabilities."""
    rows = rows.astype(np.float64)
    if rows.min() >= 0 and np.allclose(rows.sum(1), 1, atol=0.01):
        rows = np.log(np.maximum(rows, np.finfo(np.float32).tiny))
    rows -= rows.max(1, keepdims=True)
    return np.asarray(rows - np.log(np.exp(rows).sum(1, keepdims=True)))


class Error(OutputLoss):
    """The RMS error relative to the baseline's RMS, with each column on its own scale.

    The interval is a jackknife over groups, to which the samples are assigned round-robin.
    """

    name = "error"

    def __init__(self, column_axis: int | None, columns: int) -> None:
        super().__init__()
        self._axis, self._columns = column_axis, columns
        self._errors, self._sizes = np.zeros((2, _ERROR_GROUPS, columns))
        self._samples, self._lost_samples = np.zeros((2, _ERROR_GROUPS))

    def _squares(self, array: Array) -> Array:
        """Returns the sum of squares for each sample and column."""
        if self._axis is not None and array.shape[self._axis] == self._columns:
            table = np.moveaxis(array, self._axis, -1).reshape(len(array), -1, self._columns)
            return np.asarray(np.einsum("src,src->sc", table, table, dtype=np.float64))
        flat = by_sample(array)
        totals = np.einsum("sv,sv->s", flat, flat, dtype=np.float64)
        return np.repeat(totals[:, None] / self._columns, self._columns, axis=1)

    def add(self, pair: Pair) -> None:
        baseline = pair.baseline.astype(np.float64)
        is_kept = ~pair.is_lost[:, None]
        errors = self._squares(pair.candidate - baseline) * is_kept
        sizes = self._squares(baseline) * is_kept
        groups = (int(self._samples.sum()) + np.arange(len(errors))) % _ERROR_GROUPS
        for sums, addend in (
            (self._errors, errors),
            (self._sizes, sizes),
            (self._samples, np.ones(len(errors))),
            (self._lost_samples, pair.is_lost),
        ):
            np.add.at(sums, groups, addend)
        # Each sample's error is relative to the mean magnitude so far, and not to its own, so that
        # a sample near zero does not rank among the worst.
        mean_sizes = self._sizes.sum(0) / max(self._samples.sum() - self._lost_samples.sum(), 1)
        sample_errors = np.sqrt(_relative_errors(errors, mean_sizes).mean(1))
        self._worst.add(pair.names, np.where(pair.is_lost, 1, sample_errors), pair.is_lost)

    def _value(self, groups: Array) -> float:
        lost = self._lost_samples[groups].sum() / self._samples[groups].sum()
        squared = _relative_errors(self._errors[groups].sum(0), self._sizes[groups].sum(0)).mean()
        return math.sqrt((1 - lost) * squared + lost)

    def result(self) -> Loss | None:
        groups = np.flatnonzero(self._samples)
        if not (count := len(groups)):
            return None
        value, interval = self._value(groups), None
        if count > 1:
            left_out = [self._value(np.delete(groups, index)) for index in range(count)]
            width = critical(count) * math.sqrt((count - 1) * np.var(left_out))
            interval = max(value - width, 0), value + width
        return Loss(
            name=self.name,
            value=value,
            interval=interval,
            samples=int(self._samples.sum()),
            lost_samples=int(self._lost_samples.sum()),
            worst=self._worst.samples(),
        )


def _relative_errors(errors: Array, sizes: Array) -> Array:
    """Returns `errors / sizes`. Any error in a column of zeros counts as 1."""
    return np.nan_to_num(np.where(sizes > 0, errors / sizes, errors > 0), nan=1, posinf=1)
