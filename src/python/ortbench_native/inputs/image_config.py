"""Reads the image settings in a preprocessor_config.json the way that transformers does."""

import re
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import Struct

from ..core.errors import UsageError
from ..core.text import listing
from ..models.decoders.files import PREPROCESSOR

Sides = tuple[int, int]  # a height and a width
IMAGENET = {"image_mean": (0.485, 0.456, 0.406), "image_std": (0.229, 0.224, 0.225)}
_CLIP = {
    "image_mean": (0.48145466, 0.4578275, 0.40821073),
    "image_std": (0.26862954, 0.26130258, 0.27577711),
    "resample": 3,
}
_CROPPED = {"do_center_crop": True, "crop_size": 224}
_DETR = {**IMAGENET, "size": {"shortest_edge": 800, "longest_edge": 1333}, "max_size": 1333}
# How each processor's defaults differ from those of ImageConfig.
_FAMILIES: dict[str, dict[str, Any]] = {
    "ViT": {"size": 224},
    "DeiT": {**_CROPPED, "size": 256, "resample": 3},
    "Beit": {"size": 224, "crop_size": 224, "resample": 3},
    "Siglip": {"size": 224, "resample": 3},
    "Blip": {**_CLIP, "size": 384},
    "Segformer": {**IMAGENET, "size": 512},
    "DPT": {"size": 384, "resample": 3},
    **{name: {**_CLIP, **_CROPPED, "size": 224} for name in ("CLIP", "ChineseCLIP", "Bit")},
    **{name: {**_CROPPED, "size": 256} for name in ("MobileNetV1", "MobileNetV2")},
    "MobileViT": {**_CROPPED, "size": 224, "crop_size": 256, "resample": 3}
    | {"do_normalize": False, "do_flip_channel_order": True},
    "ConvNext": {"size": 384, "crop_pct": 0.875, "resample": 3},
    **dict.fromkeys(("Detr", "ConditionalDetr", "DeformableDetr", "Yolos"), _DETR),
    "RTDetr": {**IMAGENET, "size": {"height": 640, "width": 640}, "do_normalize": False},
    "Sam": {**IMAGENET, "size": {"longest_edge": 1024}, "do_pad": True, "pad_size": 1024},
}
# For these processors, a `size` of one number means a square, and not the shorter side.
_SQUARE = ("ViT", "DeiT", "Beit", "Siglip", "Blip", "Segformer", "DPT")
_TYPE_KEYS = ("image_processor_type", "feature_extractor_type")
# These keys concern labels, text or the library itself, and do not affect the pixels.
_IGNORED_KEYS = re.compile(
    r"(do_)?reduce_labels|mask_.*|format|do_convert_(rgb|annotations)|_?processor_class|auto_map|"
    r"pad_and_return_pixel_mask|_valid_processor_keys|return_tensors|device|disable_grouping|"
    r"(input_)?data_format|transformers_version"
)


class Size(Struct, frozen=True, forbid_unknown_fields=True):
    height: int | None = None
    width: int | None = None
    shortest_edge: int | None = None
    longest_edge: int | None = None


class ImageConfig(Struct, frozen=True, kw_only=True):
    family: str = ""
    do_resize: bool = True
    size: Size | None = None
    resample: int = 2  # Pillow's number for the resampling filter
    keep_aspect_ratio: bool = False
    ensure_multiple_of: int = 1
    crop_pct: float | None = None
    do_center_crop: bool = False
    crop_size: Size | None = None
    do_rescale: bool = True
    rescale_factor: float = 1 / 255
    do_normalize: bool = True
    image_mean: tuple[float, ...] | float = 0.5
    image_std: tuple[float, ...] | float = 0.5
    do_flip_channel_order: bool = False
    do_pad: bool = False
    pad_size: Size | None = None

    def resized(self, height: int, width: int) -> Sides:
        size = self.size
        if not self.do_resize or size is None:
            return height, width
        if size.height and size.width:
            scales = [size.height / height, size.width / width]
            if self.keep_aspect_ratio:  # use the scale that changes the picture less
                scales = [min(scales, key=lambda scale: abs(1 - scale))] * 2
            step = self.ensure_multiple_of
            return round(scales[0] * height / step) * step, round(scales[1] * width / step) * step
        if size.shortest_edge and self.crop_pct:
            if size.shortest_edge >= 384:  # ConvNeXt crops only below this size
                return size.shortest_edge, size.shortest_edge
            return _by_shorter_side(height, width, int(size.shortest_edge / self.crop_pct))
        if size.shortest_edge:
            sides = _by_shorter_side(height, width, size.shortest_edge, size.longest_edge)
            step = 16 if self.family == "Yolos" else 1
            return sides[0] - sides[0] % step, sides[1] - sides[1] % step
        scale = (size.longest_edge or 0) / max(height, width)
        return int(height * scale + 0.5), int(width * scale + 0.5)

    @property
    def cropped(self) -> Sides | None:
        if self.do_center_crop:
            return _sides(self.crop_size)
        edge = self.size.shortest_edge if self.size and self.do_resize else None
        return (edge, edge) if edge and self.crop_pct else None

    @property
    def padded(self) -> Sides | None:
        return _sides(self.pad_size) if self.do_pad else None

    @property
    def fixed_sides(self) -> Sides | None:
        """The final height and width, or None if they depend on the picture."""
        is_stretched = self.do_resize and not self.keep_aspect_ratio and _sides(self.size)
        return self.padded or self.cropped or (self.resized(1, 1) if is_stretched else None)


def _sides(size: Size | None) -> Sides | None:
    return (size.height, size.width) if size and size.height and size.width else None


def _by_shorter_side(height: int, width: int, shortest: int, longest: int | None = None) -> Sides:
    short, long = sorted((height, width))
    exact = longest * short / long if longest and long / short * shortest > longest else shortest
    new = (short, long) if round(exact) == short else (round(exact), int(exact * long / short))
    return new if height <= width else (new[1], new[0])


def cannot_follow(problem: str) -> UsageError:
    return UsageError(
        f"its {PREPROCESSOR} {problem}; give --image-size and --image-scale to do without the "
        "file, or use 'ortbench record'"
    )


def image_config(saved: Mapping[str, Any]) -> ImageConfig:
    """Builds the configuration from the file's contents and the processor's defaults.

    An unknown processor or key is refused, since it might change the pixels.
    """
    kind = next((str(saved[key]) for key in _TYPE_KEYS if saved.get(key)), "")
    family = re.sub(r"(ImageProcessor(Fast|Pil)?|FeatureExtractor)$", "", kind)
    if family and family not in _FAMILIES:
        raise cannot_follow(f"is for {kind}, which is not known")
    given = {
        key: value
        for key, value in saved.items()
        if value is not None and key not in _TYPE_KEYS and not _IGNORED_KEYS.fullmatch(key)
    }
    # A file that names no processor gets only the steps that it spells out.
    implied_steps = {"do_normalize": "image_mean" in given, "do_center_crop": "crop_size" in given}
    fields = _FAMILIES.get(family, implied_steps) | given
    is_cropped = fields.get("do_center_crop") or "crop_pct" in fields or "max_size" in fields
    is_square = fields.pop("default_to_square", family in _SQUARE if family else not is_cropped)
    longest = fields.pop("max_size", None)
    if isinstance(fields.get("size"), int) and not is_square:
        fields["size"] = {"shortest_edge": fields["size"], "longest_edge": longest}
    for key in ("size", "crop_size", "pad_size"):
        if isinstance(sides := fields.get(key), int | list):
            sides = sides if isinstance(sides, list) else [sides, sides]
            fields[key] = dict(zip(("height", "width"), sides, strict=False))
    if unknown := fields.keys() - set(ImageConfig.__struct_fields__[1:]):
        raise cannot_follow(f"has {listing(sorted(unknown))}, which cannot be followed")
    try:
        return msgspec.convert(fields | {"family": family}, ImageConfig, strict=False)
    except msgspec.ValidationError as error:
        raise cannot_follow(f"cannot be followed ({error})") from error
