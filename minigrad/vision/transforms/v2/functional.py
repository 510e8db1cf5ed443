"""The functions of `transforms.functional`, and their newer names."""

# ruff: noqa: F403
from __future__ import annotations

from typing import Any

import numpy as np

from minigrad import ops
from minigrad._tensor import Tensor
from minigrad.vision.transforms import functional as v1
from minigrad.vision.transforms.functional import *
from minigrad.vision.transforms.functional.conversion import _channels_first

horizontal_flip, vertical_flip, get_num_channels = v1.hflip, v1.vflip, v1.get_image_num_channels
elastic = v1.elastic_transform


def get_size(inpt: Any) -> list[int]:
    """[height, width]."""
    return v1.get_dimensions(inpt)[1:]


def to_image(inpt: Any) -> Tensor:
    """A PIL image, an array [H, W, C] or a tensor, as a tensor [..., C, H, W] with the same values."""
    if isinstance(inpt, Tensor):
        return inpt.unsqueeze(0) if inpt.ndim == 2 else inpt.view_as(inpt)
    return _channels_first(inpt) if isinstance(inpt, np.ndarray) else v1.pil_to_tensor(inpt)


def to_dtype(inpt: Tensor, dtype: ops.dtype = ops.float32, scale: bool = False) -> Tensor:
    """Casts. With `scale`, it also converts between bytes from 0 to 255 and floats from 0 to 1."""
    return v1.convert_image_dtype(inpt, dtype) if scale else inpt.to(dtype)
