"""Opens a picture of any bit depth, with its values scaled to the range 0 to 255."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from ..core.errors import UsageError
from ..core.files import check_input


def open_picture(path: Path, mode: str) -> Image.Image:
    """Opens a picture and converts it to the Pillow mode `mode`.

    A grey picture of more than 8 bits is always returned in mode F, to keep its bit depth.
    """
    check_input(path, UsageError)
    try:
        with Image.open(path) as file:
            picture = ImageOps.exif_transpose(file)
            if picture.mode[0] in "IF":
                return _in_floats(picture, path)
            if picture.has_transparency_data and mode != "RGBA":
                picture = _on_background(picture.convert("RGBA"))
            return picture.convert(mode)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise UsageError(
            f"{path} cannot be read as an image ({error}); convert it to PNG, or remove it"
        ) from error


def _in_floats(picture: Image.Image, path: Path) -> Image.Image:
    values = np.asarray(picture, np.float32)
    if picture.mode != "F":
        full_scale = 65535
    elif values.max() <= 1:
        full_scale = 1
    else:
        full_scale = 255
    if not 0 <= values.min() <= values.max() <= full_scale:
        raise UsageError(
            f"{path} has values outside 0 to {full_scale:,}, so its scale is unknown; prepare it "
            "yourself, and give an .npz file"
        )
    return Image.fromarray(values * np.float32(255 / full_scale))


def _on_background(picture: Image.Image) -> Image.Image:
    """Puts a transparent picture on white, as viewers do, or on black if it would be all white."""
    on_white = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture)
    if np.asarray(on_white).min() < 255:
        return on_white
    return Image.alpha_composite(Image.new("RGBA", picture.size, "black"), picture)
