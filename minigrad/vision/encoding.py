"""`torchvision.io`'s writers of still images, on Pillow."""

from __future__ import annotations

import io
from os import PathLike
from typing import Any

import numpy as np

from minigrad import ops
from minigrad._files import atomic_write
from minigrad._tensor import Tensor
from minigrad.vision.transforms.functional import to_pil_image


def _encoded(input: Tensor, format: str, **options: Any) -> Tensor:
    if input.dtype is not ops.uint8 or input.ndim != 3 or len(input) not in (1, 3):
        raise RuntimeError(f"expected a uint8 image [1 or 3, H, W], but got {input.dtype} {list(input.shape)}")
    to_pil_image(input).save(file := io.BytesIO(), format, **options)
    return ops.from_numpy(np.array(file.getbuffer()))


def encode_png(input: Tensor, compression_level: int = 6) -> Tensor:
    """The bytes of a PNG file."""
    return _encoded(input, "PNG", compress_level=compression_level)


def encode_jpeg(input: Tensor, quality: int = 75) -> Tensor:
    """The bytes of a JPEG file."""
    return _encoded(input, "JPEG", quality=quality)


def write_file(filename: str | PathLike[str], data: Tensor) -> None:
    """Writes a tensor of bytes."""
    with atomic_write(filename) as file:
        file.write(data.numpy().tobytes())


def write_png(input: Tensor, filename: str | PathLike[str], compression_level: int = 6) -> None:
    """Writes `encode_png`'s bytes."""
    write_file(filename, encode_png(input, compression_level))


def write_jpeg(input: Tensor, filename: str | PathLike[str], quality: int = 75) -> None:
    """Writes `encode_jpeg`'s bytes."""
    write_file(filename, encode_jpeg(input, quality))
