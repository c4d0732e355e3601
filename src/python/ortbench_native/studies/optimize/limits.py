"""Decides whether a candidate's answers are within the limit."""

from ...results.records import Agreement, Loss

DEFAULT_LIMIT, DEFAULT_KL_LIMIT = 0.01, 0.05
# The best of several candidates is partly lucky. So in the search, a loss must leave this share of
# its interval's upper half below the limit, which is about half a standard error.
_SEARCH_CAUTION = 0.25
# Data that cannot rule out this many times the limit says too little to ship a model on.
_WIDEST_RATIO = 4


def loss_of(found: Agreement | None) -> Loss | None:
    """Returns the loss, unless some output that counts could not be measured by it."""
    if found is None or found.status not in ("identical", "close", "different"):
        return None
    differing = (each for each in found.by_output if each.counts and each.status == "different")
    is_whole = (found.loss and found.loss.scores) or all(each.loss for each in differing)
    return found.loss if is_whole else None


def upper_end(found: Agreement) -> float:
    """Returns the highest loss that the samples leave possible, in any output."""
    losses: list[Loss | None] = [o.loss for o in found.by_output if o.counts and o.loss]
    losses = losses or [found.loss]
    return max(each.interval[1] if each and each.interval else float("inf") for each in losses)


def cautious_loss(loss: Loss) -> float:
    if not loss.value or loss.interval is None:
        return loss.value
    return loss.value + _SEARCH_CAUTION * (loss.interval[1] - loss.value)


def passes_search(found: Agreement | None, limit: float) -> bool:
    if found and found.agrees:
        return True
    return limit > 0 and (loss := loss_of(found)) is not None and cautious_loss(loss) <= limit


def may_pass(found: Agreement | None, limit: float) -> bool:
    """Returns whether more samples might show a loss to be within the limit."""
    loss = loss_of(found)
    return loss is not None and loss.interval is not None and loss.interval[0] <= limit


def is_within(found: Agreement, limit: float) -> bool:
    return found.agrees or (
        limit > 0 and (loss := loss_of(found)) is not None and loss.value <= limit
    )


def is_shown(found: Agreement, limit: float) -> bool:
    return found.agrees or (is_within(found, limit) and upper_end(found) <= limit)


def has_enough_data(found: Agreement, limit: float) -> bool:
    return found.agrees or upper_end(found) <= _WIDEST_RATIO * limit
