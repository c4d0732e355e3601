"""Pictures, prepared as the model's preprocessor_config.json or the flags say."""

import math
from typing import Any

import numpy as np
from msgspec.structs import replace
from PIL import Image

from ..core.errors import UsageError
from ..core.tensors import Array, Port, numpy_dtype
from ..models.decoders.files import PREPROCESSOR
from .image_config import IMAGENET, ImageConfig, Sides, Size, cannot_follow, image_config
from .image_files import open_picture
from .reading import Request, Sample, Samples, labels_of_file

_CHANNELS = {1: "L", 3: "RGB", 4: "RGBA"}
_MOST_PIXELS = 1 << 28
# For each value of --image-scale, its name in reports and the ImageConfig fields that it sets.
_SCALES: dict[str, tuple[str, dict[str, Any]]] = {
    "0..1": ("0..1", {"do_normalize": False}),
    "0..255": ("0..255", {"do_rescale": False, "do_normalize": False}),
    "centred": ("-1..1", {"image_mean": 0.5, "image_std": 0.5}),
    "imagenet": ("ImageNet's scale", IMAGENET),
}


def _image_port(request: Request) -> Port:
    ports = [p for p in request.ports if len(p.shape or ()) in (3, 4) and "mask" not in p.name]
    ports = [p for p in ports if "float" in p.dtype or p.dtype == "uint8"]
    if not ports:
        raise UsageError("no input takes an image, with 3 or 4 axes; give other data")
    return ports[0]


def _has_channels_last(port: Port, request: Request) -> bool:
    if layout := request.workload.image_layout:
        return layout.startswith("nhwc")
    *_, first, _, last = port.shape or ()
    return first not in _CHANNELS and (last in _CHANNELS or "chan" in str(last).lower())


def _stretched(config: ImageConfig, sides: Sides) -> ImageConfig:
    plain: dict[str, Any] = {"keep_aspect_ratio": False, "ensure_multiple_of": 1, "crop_pct": None}
    size = Size(*sides)
    return replace(config, do_resize=True, size=size, do_center_crop=False, do_pad=False, **plain)


def _with_size(
    config: ImageConfig, port: Port, axes: slice, request: Request
) -> tuple[ImageConfig, str, bool]:
    """Returns the configuration with its size set, the size's source, and whether it is a guess."""
    if given := request.workload.image_size:
        return _stretched(config, (given[0], given[-1])), "by --image-size", False
    height, width = (port.shape or ())[axes]
    if isinstance(height, int) and isinstance(width, int) and config.fixed_sides != (height, width):
        return _stretched(config, (height, width)), "as the model declares", False
    if config.size or config.fixed_sides or not config.do_resize:
        return config, f"by {PREPROCESSOR}", False
    planned = request.planned(port.name)
    height, width = planned.tensors[0].shape[axes]
    return _stretched(config, (height, width)), "as planned; see --image-size", planned.guessed


def _with_scale(
    config: ImageConfig, has_file: bool, port: Port, request: Request
) -> tuple[ImageConfig, str]:
    """Returns the configuration with its pixel scale set, and a description of that scale."""
    if name := request.workload.image_scale:
        why = "by --image-scale"
    elif port.dtype == "uint8":
        name, why = "0..255", "as its type says"
    elif has_file:
        return config, f"{'normalised' if config.do_normalize else 'scaled'} (by {PREPROCESSOR})"
    elif request.planned(port.name).tensors[0].bounds == (0, 255):
        name, why = "0..255", "since the graph scales it"
    else:
        name, why = "0..1", "by default; see --image-scale"
    title, fields = _SCALES[name]
    usual = {"do_rescale": True, "rescale_factor": 1 / 255, "do_normalize": True}
    return replace(config, **(usual | fields)), f"{title} ({why})"


def _size_text(config: ImageConfig) -> str:
    if sides := config.fixed_sides:
        return f"{sides[0]}x{sides[1]}"
    if not (size := config.size) or not config.do_resize:
        return "their own sizes"
    if size.shortest_edge:
        return f"shorter side {size.shortest_edge}"
    return f"longer side {size.longest_edge}" if size.longest_edge else "in their own proportions"


def _prepared(picture: Image.Image, channels: int, config: ImageConfig) -> Array:
    """Resizes, crops, scales and pads a picture. The result has its channels last."""
    height, width = config.resized(picture.height, picture.width)
    if max(height * width, math.prod(config.fixed_sides or ())) > _MOST_PIXELS:
        raise ValueError("a picture would be too large")
    picture = picture.resize((max(width, 1), max(height, 1)), config.resample)
    if sides := config.cropped:
        top, left = (height - sides[0]) // 2, (width - sides[1]) // 2
        picture = picture.crop((left, top, left + sides[1], top + sides[0]))
    pixels = np.atleast_3d(np.asarray(picture, np.float32)).clip(0, 255)
    pixels = np.broadcast_to(pixels, (*pixels.shape[:2], channels))
    if config.do_rescale:
        pixels = pixels * np.float32(config.rescale_factor)
    if config.do_normalize:
        mean, deviation = (
            np.resize(np.array(each, np.float32), channels)
            for each in (config.image_mean, config.image_std)
        )
        pixels = (pixels - mean) / deviation
    if sides := config.padded:
        below, right = np.subtract(sides, pixels.shape[:2])
        pixels = np.pad(pixels, ((0, below), (0, right), (0, 0)))
    return pixels[..., ::-1] if config.do_flip_channel_order else pixels


def read(request: Request) -> Samples:
    port, workload = _image_port(request), request.workload
    channels_last, shape = _has_channels_last(port, request), port.shape or ()
    channels = axis if isinstance(axis := shape[-1 if channels_last else -3], int) else 3
    if channels not in _CHANNELS:
        raise UsageError(
            f"input '{port.name}' would have {channels} channels; check --image-layout"
        )
    if len(shape) == 3 and (workload.batch or 1) > 1:
        raise UsageError(f"input '{port.name}' has no batch axis; leave out --batch")
    saved = {} if workload.image_size and workload.image_scale else request.preprocessor()
    axes = slice(-3, -1) if channels_last else slice(-2, None)
    config, size_source, guessed = _with_size(image_config(saved), port, axes, request)
    config, scale = _with_scale(config, bool(saved), port, request)
    if workload.image_layout:
        config = replace(config, do_flip_channel_order=workload.image_layout.endswith("bgr"))

    def sample(number: int) -> Sample:
        picture = open_picture(request.files[number], _CHANNELS[channels])
        try:
            pixels = _prepared(picture, channels, config)
        except (ValueError, ArithmeticError) as error:
            raise cannot_follow(f"cannot be followed ({error})") from error
        pixels = pixels if channels_last else pixels.transpose(2, 0, 1)
        return {port.name: pixels[None].astype(numpy_dtype(port.dtype))}

    order = "BGR" if config.do_flip_channel_order else _CHANNELS[channels]
    layout = f"{order}, channels {'last' if channels_last else 'first'}"
    return Samples(
        len(request.files),
        sample,
        f"images: {_size_text(config)} ({size_source}); {layout}; {scale}",
        lambda number: request.name_of(request.files[number]),
        guessed=guessed,
        labels=lambda number: labels_of_file(request.files[number]),
    )
