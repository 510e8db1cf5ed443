"""Conversions between PIL images, arrays and tensors, and between ranges of values."""

from __future__ import annotations

from typing import Any, TypeVar

import numpy as np
from PIL import Image

from minigrad import ops
from minigrad._tensor import Tensor

Picture = TypeVar("Picture", Tensor, Image.Image)


def get_dimensions(img: Picture) -> list[int]:
    """[channels, height, width]. Raises TypeError for what is not an image."""
    if isinstance(img, Image.Image):
        return [len(img.getbands()), img.height, img.width]
    if not isinstance(img, Tensor) or img.ndim < 2:
        found = f"a tensor of shape {list(img.shape)}" if isinstance(img, Tensor) else type(img)
        raise TypeError(f"expected a PIL image or a tensor [..., C, H, W], but got {found}")
    return [1, *img.shape][-3:]


def get_image_size(img: Picture) -> list[int]:
    """[width, height]."""
    return get_dimensions(img)[:0:-1]


def get_image_num_channels(img: Picture) -> int:
    """The number of channels."""
    return get_dimensions(img)[0]


def _channels_first(array: Any) -> Tensor:
    return ops.from_numpy(np.atleast_3d(array).transpose(2, 0, 1).copy())


def pil_to_tensor(pic: Image.Image) -> Tensor:
    """A PIL image as a tensor [C, H, W] with the same values. 16-bit grey becomes int32."""
    if not isinstance(pic, Image.Image):
        raise TypeError(f"expected a PIL image, but got {type(pic)}")
    # Pillow stores True as the byte 255, which a boolean tensor may not hold.
    array = np.asarray(pic.convert("L")) > 0 if pic.mode == "1" else np.asarray(pic)
    return _channels_first(array.astype(np.int32) if pic.mode.startswith("I") else array)


def to_tensor(pic: Any) -> Tensor:
    """A PIL image or an array [H, W, C] or [H, W] as a tensor [C, H, W]. Bytes become floats from 0 to 1."""
    if isinstance(pic, Image.Image):
        tensor = pil_to_tensor(pic.convert("L") if pic.mode == "1" else pic)
    elif not isinstance(pic, np.ndarray):
        raise TypeError(f"to_tensor: pic should be a PIL image or a NumPy array, but got {type(pic)}")
    elif pic.ndim in (2, 3):
        tensor = _channels_first(pic)
    else:
        raise ValueError(f"to_tensor: pic should have 2 or 3 dimensions, but has the shape {list(pic.shape)}")
    return tensor / 255 if tensor.dtype is ops.uint8 else tensor


def to_pil_image(pic: Any, mode: str | None = None) -> Image.Image:
    """A tensor [C, H, W] or an array [H, W, C], or either as [H, W], as a PIL image. Floats run from 0 to 1."""
    if not hasattr(pic, "__dlpack__"):
        raise TypeError(f"to_pil_image: pic should be a tensor or a NumPy array, but got {type(pic)}")
    if pic.ndim not in (2, 3):
        raise ValueError(f"to_pil_image: pic should have 2 or 3 dimensions, but has the shape {list(pic.shape)}")
    if not isinstance(pic, np.ndarray):
        pic = (pic.permute(1, 2, 0) if pic.ndim == 3 else pic).detach().cpu().numpy()
    array = np.atleast_3d(pic)
    if array.dtype.kind == "f":
        array = array.astype(np.float32) if mode == "F" else (array * 255).astype(np.uint8)
    height, width, channels = array.shape
    modes = _MODES.get((channels, array.dtype.name), ())
    if not modes or mode not in (None, *modes):
        error = TypeError if not modes and channels <= 4 else ValueError
        raise error(
            f"to_pil_image: {channels} channels of {array.dtype} make no image" + f" of mode {mode}" * bool(mode)
        )
    return Image.frombytes(mode or modes[0], (width, height), array.tobytes())


_MODES = {
    (1, "uint8"): ("L",),
    (1, "int32"): ("I",),
    (1, "float32"): ("F",),
    (2, "uint8"): ("LA",),
    (3, "uint8"): ("RGB", "YCbCr", "HSV"),
    (4, "uint8"): ("RGBA", "CMYK", "RGBX"),
}


def check_tensor(op: str, image: Any) -> None:
    """Raises unless `image` is a tensor [..., C, H, W]."""
    if not isinstance(image, Tensor):
        raise TypeError(f"{op}: expected a tensor, but got {type(image)}; apply ToTensor() first")
    if image.ndim < 3:
        raise ValueError(f"{op}: expected a tensor [..., C, H, W], but got the shape {list(image.shape)}")


def convert_image_dtype(image: Tensor, dtype: ops.dtype = ops.float32) -> Tensor:
    """Converts between bytes from 0 to 255 and floats from 0 to 1."""
    if not isinstance(image, Tensor):
        raise TypeError(f"convert_image_dtype: expected a tensor, but got {type(image)}")
    if image.dtype is dtype or (image.is_floating_point() and dtype.is_floating_point):
        return image.to(dtype)
    if image.dtype in (ops.uint8, ops.uint16) and dtype.is_floating_point:
        return image.to(dtype) / ((1 << 8 * image.dtype.itemsize) - 1)
    if image.is_floating_point() and dtype is ops.uint8:
        return (image * 255.999).to(dtype)  # Each byte gets an equal share of the range, and 1 stays below 256.
    raise NotImplementedError(f"convert_image_dtype converts uint8 and floats, not {image.dtype} to {dtype}")


def normalize(tensor: Tensor, mean: Any, std: Any, inplace: bool = False) -> Tensor:
    """(tensor - mean[c]) / std[c] for each channel c of a float tensor [..., C, H, W]."""
    check_tensor("normalize", tensor)
    if not tensor.is_floating_point():
        raise TypeError(f"normalize: expected a float tensor, but got {tensor.dtype}")
    shift, scale = (ops.as_tensor(values, dtype=tensor.dtype, device=tensor.device) for values in (mean, std))
    if not scale.all():
        raise ValueError(f"normalize: std cannot be zero, but is {std}")
    shift, scale = (values.view(-1, 1, 1) if values.ndim == 1 else values for values in (shift, scale))
    return (tensor if inplace else tensor.clone()).sub_(shift).div_(scale)
