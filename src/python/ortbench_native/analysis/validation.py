"""How far a transformer's variant may lie from PyTorch in float32."""

from ..records import Agreement, Notice, Transformer

RELATIVE_ERROR = 1e-3  # of the greatest output, for exact arithmetic
_SOUND_COSINE = 0.99
_UNRELATED_COSINE = 0.5


def failure(found: Agreement, precision: str, is_approximate: bool) -> str | None:
    """`is_approximate` allows for a fast GELU, or a device's reduced precision."""
    if found.agrees:
        return None
    least = _UNRELATED_COSINE if precision.startswith("int8") else _SOUND_COSINE
    is_exact = precision == "fp32" and not is_approximate
    if found.max_abs_error is None or found.cosine is None:
        problem = found.problem or "NaN or infinity"
    elif is_exact or found.cosine < least:
        problem = f"error {found.max_abs_error:.2g}, cosine {found.cosine:.5f}"
    else:
        return None
    return f"its outputs do not match PyTorch's ({problem}); try another -o or -p"


def is_astray(found: Agreement, one: Transformer, other: Transformer) -> bool:
    """Of two variants on the timed inputs, whose random ids may take int8 further off."""
    has_int8 = any(form.precision.startswith("int8") for form in (one, other))
    precision = "int8" if has_int8 else "fp16"
    return found.status != "random" and failure(found, precision, is_approximate=True) is not None


def about_accuracy(found: Agreement, precision: str) -> list[Notice]:
    if found.cosine is None or found.cosine >= _SOUND_COSINE:
        return []
    other = "int8_per_channel" if precision == "int8" else "int8"
    message = f"its cosine to PyTorch in fp32 is {found.cosine:.3f}; compare it with -p {other}"
    return [Notice("low_accuracy", message)]
