"""Pictures, prepared as the model's preprocessor_config.json or the flags say."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageOps

from ...core.errors import UsageError
from ...core.files import refuse_lfs_pointer
from ...core.tensors import Array, Port, numpy_dtype
from ..decoders.files import PREPROCESSOR
from ..stated_sizes import sides_in
from .reading import Request, Sample, Samples, labels_of_file

_CHANNELS = {1: "L", 3: "RGB", 4: "RGBA"}


class _Scale(NamedTuple):
    name: str
    factor: float = 1 / 255
    mean: Any = 0
    deviation: Any = 1


_SCALES = {
    "0..1": _Scale("0..1"),
    "0..255": _Scale("0..255", 1),
    "centred": _Scale("-1..1", 1 / 255, 0.5, 0.5),
    "imagenet": _Scale("ImageNet's scale", 1 / 255, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
}


class _Sizing(NamedTuple):
    why: str
    sides: tuple[int, int] | None  # the height and width at the end; None where the shape stays
    shortest: int | None = None  # the picture is first scaled to this shorter side
    longest: int | None = None
    guessed: bool = False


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


def _sizing(port: Port, axes: slice, config: Mapping[str, Any], request: Request) -> _Sizing:
    declared, size = (port.shape or ())[axes], config.get("size")
    if given := request.workload.image_size:
        return _Sizing("by --image-size", (given[0], given[-1]))
    shortest = size.get("shortest_edge") if isinstance(size, dict) else None
    stated = sides_in(config)
    if isinstance(size, int) and (config.get("do_center_crop") or "crop_pct" in config):
        shortest = size
    if shortest and config.get("crop_pct"):  # ConvNeXt's way
        shortest, stated = round(shortest / config["crop_pct"]), (shortest, shortest)
    if isinstance(declared[0], int) and isinstance(declared[1], int):
        sides = declared[0], declared[1]
        return _Sizing("as the model declares", sides, shortest if stated == sides else None)
    if shortest and not (config.get("do_center_crop") or config.get("crop_pct")):
        longest = size.get("longest_edge") if isinstance(size, dict) else None
        return _Sizing(f"by {PREPROCESSOR}", None, shortest, longest)
    if stated:
        return _Sizing(f"by {PREPROCESSOR}", stated, shortest)
    planned = request.planned(port.name)
    height, width = planned.tensors[0].shape[axes]
    return _Sizing("as planned; see --image-size", (height, width), guessed=planned.guessed)


def _scale(port: Port, config: Mapping[str, Any], request: Request) -> tuple[_Scale, str]:
    if name := request.workload.image_scale:
        return _SCALES[name], "by --image-scale"
    if port.dtype == "uint8":
        return _SCALES["0..255"], "as its type says"
    if config:
        factor = config.get("rescale_factor", 1 / 255) if config.get("do_rescale", True) else 1
        scale = _Scale("scaled", factor)
        if config.get("do_normalize", True) and "image_mean" in config:
            scale = _Scale("normalised", factor, config["image_mean"], config.get("image_std", 1))
        return scale, f"by {PREPROCESSOR}"
    if request.planned(port.name).tensors[0].bounds == (0, 255):
        return _SCALES["0..255"], "since the graph scales it"
    return _SCALES["0..1"], "by default; see --image-scale"


def _pixels(path: Path, mode: str, sizing: _Sizing) -> Array:
    refuse_lfs_pointer(path, UsageError)
    try:
        with Image.open(path) as file:
            picture = ImageOps.exif_transpose(file).convert(mode)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise UsageError(f"{path} cannot be read as an image ({error}); remove it") from error
    smooth = Image.Resampling.BILINEAR
    if sizing.shortest:
        zoom = min(
            sizing.shortest / min(picture.size), (sizing.longest or np.inf) / max(picture.size)
        )
        width, height = (max(round(side * zoom), 1) for side in picture.size)
        picture = picture.resize((width, height), smooth)
        if sizing.sides:
            top, left = (height - sizing.sides[0]) // 2, (width - sizing.sides[1]) // 2
            picture = picture.crop((left, top, left + sizing.sides[1], top + sizing.sides[0]))
    elif sizing.sides:
        picture = picture.resize(sizing.sides[::-1], smooth)
    return np.atleast_3d(np.asarray(picture, np.float32))


def read(request: Request) -> Samples:
    port, config = _image_port(request), request.preprocessor()
    is_last, shape = _has_channels_last(port, request), port.shape or ()
    channels = shape[-1 if is_last else -3]
    if isinstance(channels, int) and channels not in _CHANNELS:
        raise UsageError(
            f"input '{port.name}' would have {channels} channels; check --image-layout"
        )
    mode = _CHANNELS[channels if isinstance(channels, int) else 3]
    is_bgr = (request.workload.image_layout or "").endswith("bgr")
    if len(shape) == 3 and (request.workload.batch or 1) > 1:
        raise UsageError(f"input '{port.name}' has no batch axis; leave out --batch")
    try:
        sizing = _sizing(port, slice(-3, -1) if is_last else slice(-2, None), config, request)
        scale, why = _scale(port, config, request)
        mean, deviation = (np.resize(np.float32(each), len(mode)) for each in scale[2:])
        factor = float(scale.factor)
    except (TypeError, ValueError) as error:
        raise UsageError(f"its {PREPROCESSOR} cannot be followed ({error}); correct it") from error

    def sample(number: int) -> Sample:
        pixels = (_pixels(request.files[number], mode, sizing) * factor - mean) / deviation
        pixels = pixels[..., ::-1] if is_bgr else pixels
        pixels = pixels if is_last else pixels.transpose(2, 0, 1)
        return {port.name: pixels[None].astype(numpy_dtype(port.dtype))}

    size = "x".join(map(str, sizing.sides)) if sizing.sides else f"shorter side {sizing.shortest}"
    layout = f"{'BGR' if is_bgr else mode}, channels {'last' if is_last else 'first'}"
    reason = f"images: {size} ({sizing.why}); {layout}; {scale.name} ({why})"
    return Samples(
        len(request.files),
        sample,
        reason,
        lambda number: request.name_of(request.files[number]),
        guessed=sizing.guessed,
        labels=lambda number: labels_of_file(request.files[number]),
    )
