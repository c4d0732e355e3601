"""Finds the sizes that are stated in a model's metadata, or in a configuration file beside it."""

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

from ..core.errors import BenchmarkError
from ..models.decoders.config import read_json, section
from ..models.decoders.files import PREPROCESSOR, file_beside

_IMAGE_KEY = re.compile(r"(img|image|input|inference|model)?_?(sz|size|shape|resolution|hw)", re.I)
_LEAST_SIDE, _GREATEST_SIDE = 8, 1 << 15

Stated = tuple[tuple[int, ...], str]  # the sizes, and where they are stated


def _sides(value: object) -> tuple[int, int] | None:
    if isinstance(value, dict):
        value = [value.get(key, value.get("shortest_edge")) for key in ("height", "width")]
    numbers = [int(text) for text in re.findall(r"\d{1,6}", str(value))]
    sides = [number for number in numbers if _LEAST_SIDE <= number <= _GREATEST_SIDE]
    return (sides[0], sides[-1]) if len(sides) in (1, 2) else None


def sides_in(config: Mapping[str, Any]) -> tuple[int, int] | None:
    """Returns the height and width of the images that a preprocessor produces."""
    crop = _sides(config.get("crop_size")) if config.get("do_center_crop", True) else None
    return crop or _sides(config.get("size"))


class StatedSizes:
    def __init__(self, model: str, metadata: Mapping[str, str]) -> None:
        self._model, self._metadata = model, metadata

    @cached_property
    def _files(self) -> dict[str, dict[str, Any]]:
        """The configuration files by name. They are only hints, so an unreadable one is skipped."""
        found = {}
        for name in (PREPROCESSOR, "config.json"):
            with suppress(BenchmarkError):
                found[name] = read_json(file_beside(self._model, name))
        return found

    def image_sides(self) -> Stated | None:
        for key, value in self._metadata.items():
            if _IMAGE_KEY.fullmatch(key) and (sides := _sides(value)):
                return sides, f"'{key}' in its metadata"
        if sides := sides_in(self._files.get(PREPROCESSOR, {})):
            return sides, PREPROCESSOR
        config = self._files.get("config.json", {})
        for each in (config, section(config, "vision_config"), section(config, "encoder")):
            if sides := _sides(each.get("image_size")):
                return sides, "config.json"
        return None

    def named(self, axis: str) -> Stated | None:
        """Returns the size in an entry whose key is exactly the axis's name."""
        sources: dict[str, Mapping[str, Any]] = {"its metadata": self._metadata, **self._files}
        for source, entries in sources.items():
            text = str(entries.get(axis, "")).strip()
            if re.fullmatch(r"[1-9][0-9]{0,6}", text):
                return (int(text),), source
        return None
