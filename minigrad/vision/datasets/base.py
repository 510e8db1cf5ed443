"""What the image datasets share."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from minigrad import ops
from minigrad._tensor import Tensor
from minigrad.utils.data import Dataset, default_collate
from minigrad.utils.data.dataset import BatchReader
from minigrad.vision.datasets.files import Bytes, Root

Labels = NDArray[np.int64]
Transform = Callable[[Any], Any]
T = TypeVar("T")


class _derived(Generic[T]):
    """A property that gives way to an attribute of its name, since subclasses written for torchvision may set one."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self.compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> T:
        return self if instance is None else self.compute(instance)  # type: ignore[return-value]


def _channels_first(data: Any) -> Bytes:
    array: Bytes = np.asarray(data)
    return array[:, None] if array.ndim == 3 else array.transpose(0, 3, 1, 2)


def checked_labels(labels: NDArray[Any], class_count: int) -> Labels:
    """The labels as int64. Raises ValueError at the first that names no class."""
    wrong = np.flatnonzero((labels < 0) | (labels >= class_count))
    if len(wrong):
        raise ValueError(f"image {wrong[0]} has the label {labels[wrong[0]]}, outside 0 to {class_count - 1}")
    return labels.astype(np.int64)


class VisionDataset(Dataset[tuple[Any, Any]]):
    """Pairs of an image and a target. `transform` and `target_transform` change one each; `transforms` takes both."""

    def __init__(
        self,
        root: Root | None = None,
        transforms: Callable[[Any, Any], tuple[Any, Any]] | None = None,
        transform: Transform | None = None,
        target_transform: Transform | None = None,
    ) -> None:
        if transforms is not None and (transform is not None or target_transform is not None):
            raise ValueError("pass either `transforms` or `transform` and `target_transform`, not both")
        self.root = os.path.expanduser(root) if isinstance(root, str) else root
        self.transform, self.target_transform = transform, target_transform
        self._joint_transform = transforms

    @_derived
    def transforms(self) -> Callable[[Any, Any], tuple[Any, Any]]:
        """The function of an image and its target that applies all of this dataset's transforms."""
        return self._joint_transform or self._transformed

    def _transformed(self, image: Any, target: Any) -> tuple[Any, Any]:
        image = image if self.transform is None else self.transform(image)
        return image, target if self.target_transform is None else self.target_transform(target)

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} must define __len__")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self)} images, root={self.root!r}, transform={self.transform!r})"


class ArrayDataset(VisionDataset):
    """Images of one size held in memory. Each is given as a PIL image with its label.

    `data` is uint8 [N, H, W, C], or [N, H, W] if grey. It and `targets` may be replaced, to keep some of the images.
    """

    data: Any
    targets: Any
    classes: list[str]

    @_derived
    def images(self) -> Bytes:
        """A view of `data` as a NumPy array [N, C, H, W]."""
        return _channels_first(self._stored())

    @_derived
    def labels(self) -> Labels:
        """`targets` as an int64 NumPy array."""
        return np.asarray(self.targets, np.int64)

    @_derived
    def class_to_idx(self) -> dict[str, int]:
        """The label of each class name."""
        return {name: label for label, name in enumerate(self.classes)}

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        from PIL import Image

        return self._transformed(Image.fromarray(self._stored()[index]), self._target(index))

    def _stored(self) -> Bytes:
        """`data` with the channels last."""
        return np.asarray(self.data)

    def _target(self, index: int) -> Any:
        return self.targets[index]

    def _batch_reader(self) -> BatchReader | None:
        from minigrad.vision.batches import ImageBatch
        from minigrad.vision.transforms.batched import is_builtin, is_fixed, steps_of, transform_batch

        if not isinstance(self.data, np.ndarray | Tensor):
            return None
        is_grey_or_rgb = self.data.ndim == 3 or self._stored().shape[3:] == (3,)
        is_bytes = np.asarray(self.data).dtype == np.uint8
        if not (is_grey_or_rgb and is_bytes) or ops.get_default_dtype() is not ops.float32:
            return None
        chain = steps_of(self.transform) + steps_of(self.target_transform)
        # The user's code could tell that the random transforms have drawn for the whole batch.
        if not all(map(is_builtin, chain)) and any(is_builtin(step) and not is_fixed(step) for step in chain):
            return None

        def read(indices: Labels) -> list[Any]:
            stored = _channels_first(self._stored())
            if min(stored.strides) < 0:  # Tensors have no negative strides.
                batch = ImageBatch.of(np.ascontiguousarray(stored[indices]))
            else:
                batch = ImageBatch(stored, indices, stored.shape[2:])
            images, steps = transform_batch(batch, steps_of(self.transform))
            if isinstance(images, Tensor) and not steps and self.target_transform is None:
                return [images, self._collated_targets(indices)]
            samples = []
            for image, index in zip(images, indices.tolist(), strict=True):
                for step in steps:
                    image = step(image)
                target = self._target(index)
                samples.append((image, target if self.target_transform is None else self.target_transform(target)))
            collated: list[Any] = default_collate(samples)
            return collated

        return BatchReader(read, all(map(is_fixed, chain)))

    def _collated_targets(self, indices: Labels) -> Any:
        if isinstance(self.targets, Tensor) and self.targets.dtype is ops.int64:
            return self.targets[ops.from_numpy(indices)]
        return default_collate(list(map(self._target, indices.tolist())))


class ChannelsFirstDataset(ArrayDataset):
    """As torchvision keeps SVHN and STL-10: `data` is [N, C, H, W], and the targets are `labels`."""

    targets = _derived(lambda self: self.labels)

    def _stored(self) -> Bytes:
        return np.asarray(self.data).transpose(0, 2, 3, 1)

    def _target(self, index: int) -> int:
        return int(self.labels[index])
