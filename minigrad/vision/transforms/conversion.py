"""Transforms that change how an image is held."""

from __future__ import annotations

from typing import Any

from PIL import Image

from minigrad import ops
from minigrad._tensor import Tensor
from minigrad.vision.transforms import functional as F
from minigrad.vision.transforms.base import Transform


class ToTensor:
    """Turns a PIL image or an array [H, W, C] into a tensor [C, H, W]. Bytes become floats from 0 to 1."""

    def __call__(self, pic: Any) -> Tensor:
        return F.to_tensor(pic)

    def __repr__(self) -> str:
        return "ToTensor()"


class PILToTensor(Transform):
    """Turns a PIL image into a tensor [C, H, W] with the same values."""

    def forward(self, pic: Image.Image) -> Tensor:
        return F.pil_to_tensor(pic)


class ToPILImage(Transform):
    """Turns a tensor [C, H, W] or an array [H, W, C] into a PIL image."""

    def __init__(self, mode: str | None = None) -> None:
        super().__init__()
        self.mode = mode

    def forward(self, pic: Any) -> Image.Image:
        return F.to_pil_image(pic, self.mode)


class ConvertImageDtype(Transform):
    """Converts a tensor between bytes from 0 to 255 and floats from 0 to 1."""

    def __init__(self, dtype: ops.dtype) -> None:
        super().__init__()
        self.dtype = dtype

    def forward(self, image: Tensor) -> Tensor:
        return F.convert_image_dtype(image, self.dtype)


class Normalize(Transform):
    """(tensor - mean[c]) / std[c] for each channel c."""

    def __init__(self, mean: Any, std: Any, inplace: bool = False) -> None:
        super().__init__()
        self.mean, self.std, self.inplace = mean, std, inplace

    def forward(self, tensor: Tensor) -> Tensor:
        return F.normalize(tensor, self.mean, self.std, self.inplace)


class LinearTransformation(Transform):
    """Flattens each image, subtracts `mean_vector`, and multiplies by a square matrix, as whitening does."""

    def __init__(self, transformation_matrix: Tensor, mean_vector: Tensor) -> None:
        super().__init__()
        if transformation_matrix.shape != (len(mean_vector),) * 2:
            raise ValueError(f"expected a square matrix with a row for each of the mean's {len(mean_vector)} elements")
        self.transformation_matrix, self.mean_vector = transformation_matrix, mean_vector

    def forward(self, tensor: Tensor) -> Tensor:
        if tensor.shape[-3:].numel() != len(self.mean_vector):
            raise ValueError(f"expected images of {len(self.mean_vector)} elements, but got {list(tensor.shape)}")
        centred = tensor.flatten(-3) - self.mean_vector
        return (centred @ self.transformation_matrix.to(centred.dtype)).view(tensor.shape)
