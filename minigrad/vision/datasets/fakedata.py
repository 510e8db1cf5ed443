"""Random images, for trying out a program."""

from __future__ import annotations

from typing import Any

from minigrad import ops
from minigrad.vision.datasets.base import Transform, VisionDataset


class FakeData(VisionDataset):
    """PIL images of noise with random labels. Each depends only on its index plus `random_offset`."""

    def __init__(
        self, size: int = 1000, image_size: tuple[int, int, int] = (3, 224, 224), num_classes: int = 10,
        transform: Transform | None = None, target_transform: Transform | None = None, random_offset: int = 0,
    ) -> None:  # fmt: skip
        super().__init__(transform=transform, target_transform=target_transform)
        self.size, self.image_size, self.num_classes, self.random_offset = size, image_size, num_classes, random_offset

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        from minigrad.vision.transforms.functional import to_pil_image

        generator = ops.Generator().manual_seed(range(self.size)[index] + self.random_offset)
        pixels = ops.randint(256, self.image_size, generator=generator, dtype=ops.uint8, device="cpu")
        label = ops.randint(self.num_classes, (), generator=generator, device="cpu")
        return self._transformed(to_pil_image(pixels), int(label))
