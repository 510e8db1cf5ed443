"""`torchvision.io`'s readers of still images, on Pillow."""

from __future__ import annotations

import enum
import io
from os import PathLike

import numpy as np
from PIL import Image, ImageOps

from minigrad import ops
from minigrad._tensor import Tensor


class ImageReadMode(enum.Enum):
    """The channels that an image is converted to."""

    UNCHANGED, GRAY, GRAY_ALPHA, RGB, RGB_ALPHA = range(5)


_MODES = None, "L", "LA", "RGB", "RGBA"  # Pillow's names for them


def read_file(path: str | PathLike[str]) -> Tensor:
    """The file's bytes."""
    return ops.from_numpy(np.fromfile(path, np.uint8))


def decode_image(
    input: Tensor | str | PathLike[str],
    mode: ImageReadMode | str = ImageReadMode.UNCHANGED,
    apply_exif_orientation: bool = False,
) -> Tensor:
    """A file, or its bytes, as a uint8 tensor of shape [channels, height, width]."""
    wanted = _MODES[(ImageReadMode[mode.upper()] if isinstance(mode, str) else mode).value]
    with Image.open(io.BytesIO(input.numpy().tobytes()) if isinstance(input, Tensor) else input) as image:
        if image.format not in ("PNG", "JPEG", "MPO", "WEBP") or image.mode not in ("P", "L", "LA", "RGB", "RGBA"):
            raise NotImplementedError(f"decode_image: open this {image.format} image of mode {image.mode} with Pillow")
        upright = ImageOps.exif_transpose(image) if apply_exif_orientation else image
        pixels = np.array(upright.convert(wanted) if wanted else upright)
    return ops.from_numpy(np.atleast_3d(pixels)).permute(2, 0, 1)


read_image = decode_image
