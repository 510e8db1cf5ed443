"""Augments and normalises whole batches of stored images in one kernel call."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from minigrad import _C
from minigrad._tensor import Tensor


def prepare_batch(
    images: NDArray[np.uint8] | Tensor,
    indices: ArrayLike,
    mean: ArrayLike,
    std: ArrayLike,
    shifts: ArrayLike | None = None,
    flips: ArrayLike | None = None,
) -> Tensor:
    """`images[indices]`, from uint8 [N, C, H, W], as float32 [B, C, H, W] with (byte / 255 - mean[c]) / std[c].

    Each image first moves down and right by its row of `shifts` (integers [B, 2]), which brings in black, and is then
    mirrored if its entry of `flips` (booleans [B]) is true. The caller makes the random draws. The batch is made on
    the device of `images`.
    """
    return ImageBatch(images, indices, images.shape[2:], shifts, flips).normalized(mean, std)


def _integers(values: ArrayLike) -> Tensor:
    return _C.from_numpy(np.asarray(values).astype(np.int64, order="C", casting="same_kind"))


@dataclass(frozen=True)
class ImageBatch:
    """A batch that has not been copied yet. Crops and flips change the plan, and one kernel call carries it out."""

    images: NDArray[np.uint8] | Tensor  # [N, C, H, W]
    indices: Any  # [B]
    size: Sequence[int]  # the height and width of the result
    shifts: Any = None  # [B, 2]
    flips: Any = None  # [B]

    @staticmethod
    def of(images: NDArray[np.uint8]) -> ImageBatch:
        """All of these images, as they are."""
        return ImageBatch(images, np.arange(len(images)), images.shape[2:])

    def __len__(self) -> int:
        return len(self.indices)

    def cropped(self, corners: ArrayLike, size: Sequence[int]) -> ImageBatch:
        """Windows of `size` at these (top, left) corners, one for all or one each. Beyond the image they are black."""
        # What an earlier crop cut off must not come back.
        batch = self if self.shifts is None else ImageBatch.of(self.bytes().numpy())
        shifts = np.zeros((len(batch), 2), np.int64) - np.asarray(corners)
        if batch.flips is not None:  # The kernel flips last, so take the mirror image of the window.
            shifts[:, 1] = np.where(batch.flips, size[1] - batch.size[1] - shifts[:, 1], shifts[:, 1])
        return replace(batch, size=size, shifts=shifts)

    def flipped(self, flips: NDArray[np.bool_]) -> ImageBatch:
        """The batch with the marked images mirrored from left to right."""
        return replace(self, flips=flips if self.flips is None else flips ^ self.flips)

    def bytes(self) -> Tensor:
        """The images as uint8 [B, C, H, W]."""
        return self._gather([], [])

    def normalized(self, mean: ArrayLike, std: ArrayLike) -> Tensor:
        """The images as float32 [B, C, H, W]: (byte / 255 - mean) / std, with one value or one for each channel."""
        mean_list, std_list = (np.ravel(values).tolist() for values in (mean, std))
        if not mean_list:
            raise ValueError("mean is empty: give one value, or one for each channel")
        channels = self.images.shape[1]
        return self._gather(*(values * channels if len(values) == 1 else values for values in (mean_list, std_list)))

    def _gather(self, mean: list[float], std: list[float]) -> Tensor:
        shifts = None if self.shifts is None else _integers(self.shifts)
        flips = None if self.flips is None else _C.from_numpy(np.array(self.flips, bool))
        images = _C.from_numpy(self.images) if isinstance(self.images, np.ndarray) else self.images
        return _C.gather_images(images, _integers(self.indices), self.size, shifts, flips, mean, std)
