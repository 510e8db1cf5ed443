"""The image sets that the commands train on: bytes in memory, split three ways, and served in batches."""

from __future__ import annotations

import math
import os
import shlex
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

import minigrad
from minigrad._tensor import Tensor
from minigrad.training import synthetic
from minigrad.training.image_folders import count_images, find_images
from minigrad.vision import datasets
from minigrad.vision.batches import prepare_batch
from minigrad.vision.datasets import DatasetError

SIDE = 32  # every model sees images of this height and width
VALIDATION_SIZE = 5000
SYNTHETIC = "synthetic"


class Published(NamedTuple):
    """A dataset of `minigrad.vision.datasets`. `mirrors` says whether a mirrored image keeps its class."""

    title: str
    class_name: str
    mirrors: bool


PUBLISHED = {
    "cifar100": Published("CIFAR-100", "CIFAR100", mirrors=True),
    "cifar10": Published("CIFAR-10", "CIFAR10", mirrors=True),
    "mnist": Published("MNIST", "MNIST", mirrors=False),
    "fashion-mnist": Published("Fashion-MNIST", "FashionMNIST", mirrors=True),
}


@dataclass(frozen=True)
class Inputs:
    """What a model's inputs and outputs mean.

    Images of `side` pixels are padded with black to 32, scaled to [0, 1], and normalised by each channel's `mean`
    and `std`. Output i stands for `classes[i]`.
    """

    classes: Sequence[str]
    side: int
    mean: Sequence[float]
    std: Sequence[float]

    def __post_init__(self) -> None:
        if isinstance(self.classes, str) or not all(isinstance(name, str) for name in self.classes):
            raise ValueError(f"classes must be a list of strings, but got {self.classes!r:.80}")
        if not (isinstance(self.side, int) and 1 <= self.side <= SIDE):
            raise ValueError(f"side must be a whole number from 1 to {SIDE}, but got {self.side!r}")
        if len(self.std) != self.channels or not all(map(math.isfinite, [*self.mean, *self.std])) or 0 in self.std:
            raise ValueError(f"each channel needs a mean and a nonzero std, but got {self.mean} and {self.std}")

    @property
    def channels(self) -> int:
        """1 for grey images and 3 for colour."""
        return len(self.mean)


@dataclass(frozen=True)
class Split:
    """Some of a dataset's images. Splits share `all_images` and `all_labels`, of which each has the rows `indices`."""

    all_images: NDArray[np.uint8]
    all_labels: NDArray[np.int64]
    indices: NDArray[np.int64]

    @cached_property
    def images(self) -> NDArray[np.uint8]:
        """This split's own, [N, C, 32, 32]."""
        return self.all_images[self.indices]

    @cached_property
    def labels(self) -> NDArray[np.int64]:
        """This split's own, [N]."""
        return self.all_labels[self.indices]

    @classmethod
    def of(cls, images: NDArray[np.uint8], labels: NDArray[np.int64]) -> Split:
        """All of the images, padded to 32×32."""
        return cls(pad(images), labels, np.arange(len(labels)))

    def __len__(self) -> int:
        return len(self.indices)

    def hold_out(self) -> tuple[Split, Split]:
        """(the rest, a tenth of each class but at most 5,000 images in all).

        No seed changes the choice, so runs can be compared, and no teacher has trained on a student's validation set.
        """
        if len(self) < 2:
            raise DatasetError("there are too few images to hold some out for validation and testing")
        shuffled = np.random.RandomState(0).permutation(self.indices)
        labels = self.all_labels[shuffled]
        position = np.empty(len(self))  # of each image within its class, from 0 to 1
        for label, size in zip(*np.unique(labels, return_counts=True), strict=True):
            position[labels == label] = (np.arange(size) + 0.5) / size
        count = min(VALIDATION_SIZE, max(1, len(self) // 10))
        held, rest = np.split(shuffled[np.argsort(position, kind="stable")], [count])
        return replace(self, indices=np.sort(rest)), replace(self, indices=np.sort(held))


@dataclass(frozen=True)
class Data:
    """A dataset, ready to train on."""

    title: str
    inputs: Inputs
    train: Split
    validation: Split
    test: Split

    @cached_property
    def fingerprint(self) -> str:
        """A checksum of the training and validation examples, which notices if their files have changed."""
        crc = 0
        for split in self.train, self.validation:
            for rows in np.array_split(split.indices, len(split) // 100 + 1):
                crc = zlib.crc32(split.all_labels[rows].tobytes(), zlib.crc32(split.all_images[rows].tobytes(), crc))
        return f"{crc:08x}"


def load_data(dataset: str = "cifar100", root: str | PathLike[str] | None = None) -> Data:
    """Reads a published dataset from `root` (or finds or downloads it), the synthetic set, or an image folder."""
    if dataset == SYNTHETIC:
        train, test = Split.of(*synthetic.generate(100, seed=0)), Split.of(*synthetic.generate(20, seed=1))
        return _describe("synthetic shapes", synthetic.CLASSES, SIDE, *train.hold_out(), test)
    if dataset not in PUBLISHED:
        return _load_folder(Path(dataset))
    title, class_name, _ = PUBLISHED[dataset]
    try:
        parts = [getattr(datasets, class_name)(root, train=flag, download=root is None) for flag in (True, False)]
    except DatasetError as error:
        advice = f"Use --data to name the {title} folder, its parent or its archive{folder_hint(root) or '.'}"
        raise DatasetError(f"{error}\n{advice}") from error
    train, test = (Split.of(part.images, part.labels) for part in parts)
    return _describe(title, parts[0].classes, parts[0].images.shape[-1], *train.hold_out(), test)


def folder_hint(root: str | PathLike[str] | None) -> str:
    """To end the message for a --data that seems to be the user's own images."""
    if root is None or not os.path.isdir(root) or not count_images(Path(root), 1):
        return ""
    return (
        f". To train on the images in that folder, give it as --dataset {shlex.quote(str(root))} and leave out --data."
    )


def _load_folder(root: Path) -> Data:
    if not root.is_dir():
        raise DatasetError(f"--dataset must be {', '.join(PUBLISHED)}, {SYNTHETIC} or a folder, but there is no {root}")
    files = find_images(root)
    classes = list(files["train"])

    def read(split: str) -> Split:
        images = [read_image(path) for paths in files[split].values() for path in paths]
        labels = [classes.index(name) for name, paths in files[split].items() for _ in paths]
        return Split.of(np.stack(images), np.array(labels, np.int64))

    train = read("train")
    train, test = (train, read("test")) if "test" in files else train.hold_out()
    train, validation = (train, read("validation")) if "validation" in files else train.hold_out()
    title = root.name.encode(errors="replace").decode()  # a file's name need not be valid text
    return _describe(title, classes, SIDE, train, validation, test)


def _describe(title: str, classes: Sequence[str], side: int, train: Split, validation: Split, test: Split) -> Data:
    sample = train.all_images[train.indices[:: len(train) // 1000 + 1]]
    mean = [round(float(sample[:, channel].mean()) / 255, 4) for channel in range(sample.shape[1])]
    std = [max(round(float(sample[:, channel].std()) / 255, 4), 0.01) for channel in range(sample.shape[1])]
    return Data(title, Inputs(list(classes), side, mean, std), train, validation, test)


def pad(images: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Centres images [N, C, H, W] on a black square of 32 pixels."""
    spare = [SIDE - size for size in images.shape[2:]]
    if min(spare) < 0:
        raise DatasetError(f"images may be at most {SIDE}×{SIDE}, but these have the shape {list(images.shape[1:])}")
    return np.pad(images, [(0, 0), (0, 0), *((n // 2, n - n // 2) for n in spare)]) if any(spare) else images


def read_image(path: str | PathLike[str], side: int = SIDE, channels: int = 3) -> NDArray[np.uint8]:
    """The largest centred square of an image file, upright and scaled to [channels, side, side]."""
    from PIL import ImageOps

    shown = datasets.load_as_shown(path, min_side=8 * side)
    image = ImageOps.fit(shown, (side, side)).convert("RGB" if channels == 3 else "L")
    return np.asarray(image).reshape(side, side, channels).transpose(2, 0, 1).copy()


@dataclass
class ImageBatches:
    """Normalised batches of (images, labels). With a `seed`, they are shuffled and augmented.

    The draws depend on the seed and the epoch alone, so any epoch can be repeated without those before it. Each image
    moves by up to `shift` pixels. With `flip`, each is mirrored in every other epoch, which shows the model more
    distinct images than tossing a coin does. The images move to `device` once, and are augmented there.
    """

    split: Split
    inputs: Inputs
    batch_size: int = 128
    seed: int | None = None
    shift: int = 0
    flip: bool = False
    device: str = "cpu"
    epoch: int = 1

    def set_epoch(self, epoch: int) -> None:
        """Chooses the epoch whose batches iteration gives."""
        self.epoch = epoch

    def __len__(self) -> int:
        return -(-len(self.split) // self.batch_size)

    @cached_property
    def _images(self) -> Tensor:
        return minigrad.from_numpy(self.split.all_images).to(self.device)

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        indices, shifts, flips = self.split.indices, None, None
        if self.seed is not None:
            random = np.random.RandomState([self.seed, self.epoch])
            order = random.permutation(len(indices))
            indices = indices[order]
            if self.shift:
                shifts = random.randint(-self.shift, self.shift + 1, (len(indices), 2), np.int64)
            if self.flip:
                flips = np.random.RandomState(self.seed).randint(0, 2, len(indices), np.int64)[order] == self.epoch % 2
        labels = minigrad.from_numpy(self.split.all_labels[indices]).to(self.device)
        for start in range(0, len(indices), self.batch_size):
            rows = slice(start, start + self.batch_size)
            images = prepare_batch(
                self._images,
                indices[rows],
                self.inputs.mean,
                self.inputs.std,
                shifts=None if shifts is None else shifts[rows],
                flips=None if flips is None else flips[rows],
            )
            yield images, labels[rows]
