"""A recipe: the steps that make an optimised model from the original."""

from typing import Literal

from msgspec import Struct

RECIPE_VERSION = 1
_DENSE_WORDS = {
    "int8": "dynamic int8",
    "int8-weights": "8-bit weights",
    "int4-weights": "4-bit weights",
}


class Recipe(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    recipe_version: int = RECIPE_VERSION
    fusions: bool = False  # of a transformer's attention, GELU and normalisation
    convolutions: Literal["int8"] | None = None  # static, so it needs data for calibration
    dense: Literal["int8", "int8-static", "int8-weights", "int4-weights"] | None = None
    tables: bool = False  # dynamic int8 also covers embedding tables
    float16: bool = False
    # Signed weights use 7 bits, since 8 overflow on x86 without VNNI. Unsigned ones use all 8.
    weights: Literal["signed", "unsigned"] = "signed"
    per_channel: bool = True
    calibration: Literal["min-max", "percentile"] = "min-max"
    block_size: int = 32  # of 4- and 8-bit weights
    kept_float: tuple[str, ...] = ()  # node names
    layout: Literal["inline", "mapped", "prepacked"] = "inline"  # the last two have a weights file

    @property
    def needs_calibration(self) -> bool:
        return bool(self.convolutions) or self.dense == "int8-static"

    @property
    def lowers_precision(self) -> bool:
        return bool(self.convolutions or self.dense or self.float16)

    @property
    def title(self) -> str:
        static = "static int8" + (" by percentile" if self.calibration == "percentile" else "")
        steps = [
            self.fusions and "fusions",
            (self.convolutions or self.dense == "int8-static") and static,
            _DENSE_WORDS.get(self.dense or ""),
            self.tables and "with tables",
            self.float16 and "float16",
            self.weights == "unsigned" and "unsigned",
            not self.per_channel and "per tensor",
            self.kept_float and f"{len(self.kept_float)} in float",
            self.layout != "inline" and f"{self.layout} weights",
        ]
        return ", ".join(step for step in steps if isinstance(step, str)) or "unchanged"
