"""The tolerances for a variant's outputs, compared with PyTorch in float32."""

from ...results.records import Agreement, Notice, Transformer
from ...results.warnings import warning

RELATIVE_ERROR = 1e-3  # relative to the largest output, for variants with no approximation
_ACCURATE_COSINE = 0.99
_UNRELATED_COSINE = 0.5


def failure(found: Agreement, precision: str, is_approximate: bool) -> str | None:
    """Returns an error message if the outputs are too far from PyTorch's, or else None.

    `is_approximate` allows for an approximated GELU, or for a device's reduced precision.
    """
    if found.agrees:
        return None
    min_cosine = _UNRELATED_COSINE if precision.startswith("int8") else _ACCURATE_COSINE
    is_exact = precision == "fp32" and not is_approximate
    if found.max_abs_error is None or found.cosine is None:
        problem = found.problem or "NaN or infinity"
    elif is_exact or found.cosine < min_cosine:
        problem = f"error {found.max_abs_error:.2g}, cosine {found.cosine:.5f}"
    else:
        return None
    return f"its outputs do not match PyTorch's ({problem}); try another -o or -p"


def is_astray(found: Agreement, one: Transformer, other: Transformer) -> bool:
    """Returns whether two variants' outputs disagree on the timed inputs.

    The tolerance is loose, because those inputs are random ids, on which int8 may be less accurate.
    """
    has_int8 = any(form.precision.startswith("int8") for form in (one, other))
    precision = "int8" if has_int8 else "fp16"
    return found.status != "random" and failure(found, precision, is_approximate=True) is not None


def about_accuracy(found: Agreement, precision: str) -> list[Notice]:
    if found.cosine is None or found.cosine >= _ACCURATE_COSINE:
        return []
    other = "int8_per_channel" if precision == "int8" else "int8"
    return [warning("low_accuracy", cosine=f"{found.cosine:.3f}", precision=other)]
