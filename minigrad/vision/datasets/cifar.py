"""CIFAR-10 and CIFAR-100, in their binary and Python layouts."""

# ruff: noqa: RUF012

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from os.path import isfile
from pathlib import Path
from typing import IO, Any

import numpy as np

from minigrad.vision.datasets.base import ArrayDataset, Labels, Transform, checked_labels
from minigrad.vision.datasets.download import fetch, not_found, places, unpack
from minigrad.vision.datasets.files import (
    Bytes,
    DatasetError,
    Parser,
    Root,
    check_size,
    parse_archive,
    parse_file,
    read_bytes,
)
from minigrad.vision.datasets.pickles import read_pickled_dict, text

IMAGE_SHAPE = (3, 32, 32)
IMAGE_BYTES = 3072
RECORDS_PER_READ = 256
MAX_NAMES_BYTES = 1 << 20


@dataclass(frozen=True)
class _Layout:
    """The names under which one form of a dataset is published."""

    archive: str
    folder: str
    train: tuple[str, ...]
    test: tuple[str, ...]
    names: str

    def split(self, train: bool) -> tuple[str, ...]:
        return self.train if train else self.test


class CIFAR10(ArrayDataset):
    """60,000 colour images of 32×32 pixels in 10 classes (Krizhevsky, 2009).

    `root` is the dataset's folder, that folder's parent or the `.tar.gz`, in the binary or the Python layout. With
    None it is MINIGRAD_DATA, then the user's cache. `data` is uint8 [N, 32, 32, 3] and `targets` is a list.
    """

    url = "https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz"
    md5 = "c32a1d4ab5d03f1284b67883e8d87530"

    # The Python layout, as torchvision describes it. A subclass changes these to read other files.
    base_folder = "cifar-10-batches-py"
    filename = "cifar-10-python.tar.gz"
    tgz_md5 = "c58f30108f718f92721af3b95e74349a"
    train_list = [
        ["data_batch_1", "c99cafc152244af753f735de768cd75f"],
        ["data_batch_2", "d4bba439e000b95fd0a9bffe97cbabec"],
        ["data_batch_3", "54ebc095f3ab1f0389bbae665268c751"],
        ["data_batch_4", "634d18415352ddfa80567beed471001a"],
        ["data_batch_5", "482c414d41f54cd18b22e5b47cb7c3cb"],
    ]
    test_list = [["test_batch", "40351d587109b95175f43aff81a1287e"]]
    meta = {"filename": "batches.meta", "key": "label_names", "md5": "5ff9c542aee3614f3951f8cda6e48888"}

    _title, _class_count = "CIFAR-10", 10
    _label_bytes, _labels_key = 1, "labels"
    _binary = _Layout(
        "cifar-10-binary.tar.gz",
        "cifar-10-batches-bin",
        tuple(f"data_batch_{number}.bin" for number in range(1, 6)),
        ("test_batch.bin",),
        "batches.meta.txt",
    )
    train = True

    def __init__(
        self,
        root: Root | None = None,
        train: bool = True,
        transform: Transform | None = None,
        target_transform: Transform | None = None,
        download: bool = False,
    ) -> None:
        super().__init__(root, transform=transform, target_transform=target_transform)
        self.train = train
        if download:
            self.download()
        if (source := self._find()) is None:
            raise not_found(self._title, f"{self._wanted()}, or their .tar.gz", places(root))
        layout, files = self._read(source)
        # The names are only a convenience, so a copy without them still loads.
        self.classes = files.get(layout.names) or [str(label) for label in range(self._class_count)]
        self.targets = np.concatenate([files[name][1] for name in layout.split(train)]).tolist()
        self.data = _join([files.pop(name)[0] for name in layout.split(train)]).transpose(0, 2, 3, 1)

    def _choose_layouts(self) -> None:
        """Follows the attributes above. The binary layout stands in only for a dataset as it was published."""
        published = CIFAR100 if isinstance(self, CIFAR100) or self.base_folder == CIFAR100.base_folder else CIFAR10
        for name in ("_title", "_class_count", "_label_bytes", "_labels_key"):
            setattr(self, name, getattr(published, name))
        train, test = (tuple(name for name, _ in files) for files in (self.train_list, self.test_list))
        self._python = _Layout(self.filename, self.base_folder, train, test, self.meta["filename"])
        binary = published._binary
        has_same_parts = tuple(f"{name}.bin" for name in train + test) == binary.train + binary.test
        is_published = has_same_parts and (self.base_folder, self.meta) == (published.base_folder, published.meta)
        self._binary = binary if is_published else self._python

    def _check_integrity(self) -> bool:
        return self._find() is not None

    def download(self) -> None:
        """Fetches and unpacks the dataset, unless it is there."""
        if self._find() is None:
            place, is_binary = places(self.root)[0], not self.url.endswith(self.filename)
            layout, md5 = (self._binary, self.md5) if is_binary else (self._python, self.tgz_md5)
            unpack(fetch(self.url, md5, place), (*layout.train, *layout.test, layout.names), place / layout.folder)

    def _layout_with(self, names: Collection[str]) -> _Layout | None:
        """The layout whose files for this split are all among `names`."""
        complete = (each for each in (self._binary, self._python) if set(each.split(self.train)) <= set(names))
        return next(complete, None)

    def _parsers(self) -> dict[str, Parser[Any]]:
        return {
            **dict.fromkeys(self._binary.split(self.train), self._parse_records),
            **dict.fromkeys(self._python.split(self.train), self._parse_pickled_batch),
            self._binary.names: self._parse_names,
            self._python.names: self._parse_pickled_names,
        }

    def _files_in(self, folder: Path) -> list[str]:
        return [name for name in self._parsers() if isfile(folder / name)]

    def _find(self) -> Path | None:
        """The first folder or archive that holds the dataset."""
        self._choose_layouts()
        for place in places(self.root):
            for folder in (place, place / self._binary.folder, place / self._python.folder):
                if self._layout_with(self._files_in(folder)):
                    return folder
            for archive in (place, place / self._binary.archive, place / self._python.archive):
                if isfile(archive):
                    return archive
        return None

    def _wanted(self) -> str:
        return " or ".join(
            f"{each.folder}/{', '.join(each.split(self.train))}" for each in (self._binary, self._python)
        )

    def _read(self, source: Path) -> tuple[_Layout, dict[str, Any]]:
        parsers = self._parsers()
        files = parse_archive(source, parsers) if isfile(source) else {}
        names = list(files) or self._files_in(source)
        layout = self._layout_with(names)
        if layout is None:
            raise DatasetError(f"{source} does not hold {self._title}: looked for {self._wanted()}")
        wanted = [name for name in (layout.names, *layout.split(self.train)) if name in names]
        return layout, files or {name: parse_file(source / name, parsers[name]) for name in wanted}

    def _parse_records(self, stream: IO[bytes], size: int) -> tuple[Bytes, Labels]:
        """A record is the label (in CIFAR-100, after a coarse one), then the red, green and blue planes."""
        record_bytes = self._label_bytes + IMAGE_BYTES
        count, rest = divmod(size, record_bytes)
        if rest or not count:
            raise ValueError(
                f"it is truncated, or is not {self._title}: "
                f"its {size:,} bytes are not one or more whole records of {record_bytes:,}"
            )
        images, labels = np.empty((count, IMAGE_BYTES), np.uint8), np.empty(count, np.uint8)
        for start in range(0, count, RECORDS_PER_READ):
            stop = min(count, start + RECORDS_PER_READ)
            records = read_bytes(stream, (stop - start) * record_bytes).reshape(-1, record_bytes)
            labels[start:stop] = records[:, self._label_bytes - 1]
            images[start:stop] = records[:, self._label_bytes :]
        return images.reshape(-1, *IMAGE_SHAPE), checked_labels(labels, self._class_count)

    def _parse_pickled_batch(self, stream: IO[bytes], size: int) -> tuple[Bytes, Labels]:
        images, labels = read_pickled_dict(stream, "data", self._labels_key)
        if not isinstance(images, np.ndarray):
            raise ValueError(f"its 'data' is a {type(images).__name__}, not an array")
        if images.dtype != np.uint8 or images.shape[1:] != (IMAGE_BYTES,) or not len(images):
            raise ValueError(f"its 'data' is {images.dtype} {list(images.shape)}, not uint8 [N, {IMAGE_BYTES}]")
        is_list = isinstance(labels, list) and all(type(label) is int for label in labels)
        if not (is_list or isinstance(labels, np.ndarray)) or np.shape(labels) != (len(images),):
            raise ValueError(f"its {self._labels_key!r} is not one integer for each of its {len(images):,} images")
        images = np.require(images, requirements=["C", "W"])
        return images.reshape(-1, *IMAGE_SHAPE), checked_labels(np.asarray(labels), self._class_count)

    def _parse_names(self, stream: IO[bytes], size: int) -> list[str]:
        check_size(size, MAX_NAMES_BYTES)
        lines = stream.read().decode("utf-8-sig").splitlines()
        return self._checked_names([line.strip() for line in lines if line.strip()])

    def _parse_pickled_names(self, stream: IO[bytes], size: int) -> list[str]:
        (names,) = read_pickled_dict(stream, self.meta["key"])
        return self._checked_names([text(name) for name in names] if isinstance(names, list) else [])

    def _checked_names(self, names: list[str]) -> list[str]:
        if len(names) != self._class_count and self._binary is not self._python:
            raise ValueError(f"it lists {len(names)} class names, but {self._title} has {self._class_count}")
        return names


class CIFAR100(CIFAR10):
    """60,000 colour images of 32×32 pixels in 100 classes (Krizhevsky, 2009). The arguments are those of `CIFAR10`."""

    url = "https://www.cs.toronto.edu/~kriz/cifar-100-binary.tar.gz"
    md5 = "03b5dce01913d631647c71ecec9e9cb8"

    base_folder = "cifar-100-python"
    filename = "cifar-100-python.tar.gz"
    tgz_md5 = "eb9058c3a382ffc7106e4002c42a8d85"
    train_list = [["train", "16019d7e3df5f24257cddd939b257f8d"]]
    test_list = [["test", "f0ef6b0ae62326f3e7ffdfab6717acfc"]]
    meta = {"filename": "meta", "key": "fine_label_names", "md5": "7973b15100ade9c7d40fb424638fde48"}

    _title, _class_count = "CIFAR-100", 100
    _label_bytes, _labels_key = 2, "fine_labels"
    _binary = _Layout(
        "cifar-100-binary.tar.gz", "cifar-100-binary", ("train.bin",), ("test.bin",), "fine_label_names.txt"
    )


def _join(parts: list[Bytes]) -> Bytes:
    """Concatenates, letting go of each part once it is copied, so that the images are never held twice."""
    if len(parts) == 1:
        return parts[0]
    whole = np.empty((sum(map(len, parts)), *IMAGE_SHAPE), np.uint8)
    stop = len(whole)
    while parts:
        start = stop - len(parts[-1])
        whole[start:stop] = parts.pop()
        stop = start
    return whole
