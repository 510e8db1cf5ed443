"""MNIST and its kin, in the IDX format, compressed or not."""

# ruff: noqa: RUF012

from __future__ import annotations

import gzip
import math
import tempfile
import zipfile
from collections.abc import Callable
from os.path import isfile
from pathlib import Path
from string import ascii_lowercase, ascii_uppercase, digits
from typing import IO, Any, cast

import numpy as np

from minigrad import ops
from minigrad._tensor import Tensor
from minigrad.vision.datasets.base import ArrayDataset, Labels, Transform, _derived, checked_labels
from minigrad.vision.datasets.download import fetch, not_found, places
from minigrad.vision.datasets.files import MAX_FILE_BYTES, Bytes, DatasetError, Root, parse_file, read_bytes, reading
from minigrad.vision.datasets.utils import verify_str_arg

GZIP_MAGIC = b"\x1f\x8b"


class _OfClass:
    """An attribute that follows from others, and that a class has as well as its instances."""

    def __init__(self, compute: Callable[[Any], Any]) -> None:
        self.compute = compute

    def __get__(self, instance: Any, owner: type) -> Any:
        return self.compute(owner if instance is None else instance)


# Each dataset has these itself, so that a script that replaces MNIST's leaves the others alone.
_SOURCES = (
    _OfClass(lambda self: [self.url]),
    _OfClass(lambda self: [(f"{name}.gz", md5) for name, md5 in self.md5.items()]),
)


class MNIST(ArrayDataset):
    """70,000 grey images of handwritten digits, 28×28 pixels each (LeCun, Cortes and Burges).

    The files are in `root`, or in `root/MNIST/raw` as torchvision keeps them. With None, `root` is MINIGRAD_DATA, then
    the user's cache. `data` is a uint8 tensor [N, 28, 28] and `targets` is an int64 tensor.
    """

    url = "https://ossci-datasets.s3.amazonaws.com/mnist/"
    md5 = {
        "train-images-idx3-ubyte": "f68b3c2dcbeaaa9fbdd348bbdeb94873",
        "train-labels-idx1-ubyte": "d53e105ee54ea40749a09fcbcd1e9432",
        "t10k-images-idx3-ubyte": "9fb629c4189551a2d022fa330f9573f3",
        "t10k-labels-idx1-ubyte": "ec29112dd5afa0611ce80d1b7f02629c",
    }
    train = True
    _max_bytes = MAX_FILE_BYTES
    _folders: tuple[str, ...] = ("MNIST", "mnist")
    mirrors, resources = _SOURCES
    classes = ["0 - zero", "1 - one", "2 - two", "3 - three", "4 - four",
               "5 - five", "6 - six", "7 - seven", "8 - eight", "9 - nine"]  # fmt: skip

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
        self.classes = list(self.classes)
        if download:
            self.download()
        self.data, self.targets = self._load_data()

    def _load_data(self) -> tuple[Tensor, Tensor]:
        if (files := self._find()) is None:
            wanted = f"{' and '.join(self._names())} (or .gz), there and in {self._folders[0]}/raw"
            raise not_found(self._folders[0], wanted, places(self.root))
        image_file, label_file = files
        images = parse_file(image_file, lambda stream, _: _parse_idx(stream, 3, self._max_bytes), self._max_bytes)
        labels = parse_file(label_file, self._parse_labels)
        if len(images) != len(labels):
            raise DatasetError(f"{image_file} has {len(images):,} images, but {label_file} has {len(labels):,} labels")
        return ops.from_numpy(images), ops.from_numpy(labels)

    def _names(self) -> list[str]:
        return [f"{self._prefix()}-images-idx3-ubyte", f"{self._prefix()}-labels-idx1-ubyte"]

    def _prefix(self) -> str:
        return "train" if self.train else "t10k"

    # Older names.
    train_data = test_data = _derived(lambda self: self.data)
    train_labels = test_labels = _derived(lambda self: self.targets)
    processed_folder = _derived(lambda self: str(Path(self.raw_folder).with_name("processed")))
    training_file, test_file = "training.pt", "test.pt"

    # A subclass changes this, or `mirrors` and `resources`, to read other files.
    raw_folder = _derived(lambda self: str(places(self.root)[0] / type(self).__name__ / "raw"))

    def _target(self, index: int) -> int:
        return int(self.targets[index])

    def _find(self) -> list[Path] | None:
        """As in torchvision, a subclass has a folder of its own. One with the same files may also use its parent's."""
        folders = [Path(self.raw_folder)]
        for place in places(self.root) if not self._has_other_files() else ():
            own = place.parent if isfile(place) and "-ubyte" in place.name else place
            folders += [raw for each in (*map(place.joinpath, self._folders), own) for raw in (each / "raw", each)]
        for folder in folders:
            if len(files := [file for name in self._names() if (file := _spelling_in(folder, name))]) == 2:
                return files
        return None

    def _has_other_files(self) -> bool:
        return not {md5 for _, md5 in self.resources} <= set(self.md5.values())

    def _check_exists(self) -> bool:
        return self._find() is not None

    def download(self) -> None:
        """Fetches the files of both splits, unless this split's are there."""
        if self._find() is None:
            self._fetch(Path(self.raw_folder))

    def _fetch(self, folder: Path) -> None:
        for name, md5 in self.resources:
            if not _spelling_in(folder, name.removesuffix(".gz")):
                fetch(self.mirrors[0] + name, md5, folder)

    def _parse_labels(self, stream: IO[bytes], size: int) -> Labels:
        return checked_labels(_parse_idx(stream, ndim=1), len(self.classes))


class FashionMNIST(MNIST):
    """70,000 grey images of clothes, 28×28 pixels each (Xiao, Rasul and Vollgraf). The arguments are `MNIST`'s."""

    url = "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/"
    md5 = {
        "train-images-idx3-ubyte": "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
        "train-labels-idx1-ubyte": "25c81989df183df01b3e8a0aad5dffbe",
        "t10k-images-idx3-ubyte": "bef4ecab320f06d8554ea6380940ec79",
        "t10k-labels-idx1-ubyte": "bb300cfdad3c16e7a12a480ee83cd310",
    }
    _folders = ("FashionMNIST", "fashion-mnist")
    mirrors, resources = _SOURCES
    classes = ["T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal",
               "Shirt", "Sneaker", "Bag", "Ankle boot"]  # fmt: skip


class KMNIST(MNIST):
    """70,000 grey images of cursive Japanese characters (Clanuwat et al.). The arguments are `MNIST`'s."""

    url = "http://codh.rois.ac.jp/kmnist/dataset/kmnist/"
    md5 = {
        "train-images-idx3-ubyte": "bdb82020997e1d708af4cf47b453dcf7",
        "train-labels-idx1-ubyte": "e144d726b3acfaa3e44228e80efcd344",
        "t10k-images-idx3-ubyte": "5c965bf0a639b31b8f53240b1b52f4d7",
        "t10k-labels-idx1-ubyte": "7320c461ea6c1c855c0b718fb2a4b134",
    }
    _folders = ("KMNIST", "kmnist")
    mirrors, resources = _SOURCES
    classes = ["o", "ki", "su", "tsu", "na", "ha", "ma", "ya", "re", "wo"]


_MERGED = digits + ascii_uppercase + "abdefghnqrt"  # the other small letters look like their capitals


class EMNIST(MNIST):
    """Handwritten letters and digits (Cohen et al.), in one of six `splits`. The other arguments are `MNIST`'s.

    As in the published files and in torchvision, the images are transposed, and "letters" has the labels 1 to 26.
    """

    url = "https://biometrics.nist.gov/cs_links/EMNIST/gzip.zip"
    _archive_md5 = "58c8d27c78d21e728a6bc7b3cc06412e"
    _max_bytes = 640 << 20  # the largest split has 697,932 images
    _folders = ("EMNIST", "emnist")
    mirrors, resources = _SOURCES
    classes_split_dict = {
        "byclass": list(digits + ascii_uppercase + ascii_lowercase),
        "bymerge": list(_MERGED),
        "balanced": list(_MERGED),
        "letters": ["N/A", *ascii_lowercase],
        "digits": list(digits),
        "mnist": list(digits),
    }
    splits = tuple(classes_split_dict)

    def __init__(self, root: Root | None, split: str, **kwargs: Any) -> None:
        self.split = verify_str_arg(split, "split", self.splits)
        self.classes = self.classes_split_dict[split]
        super().__init__(root, **kwargs)

    def _prefix(self) -> str:
        return f"emnist-{self.split}-{'train' if self.train else 'test'}"

    def _fetch(self, folder: Path) -> None:
        archive = fetch(self.url, self._archive_md5, folder)
        with reading(archive), zipfile.ZipFile(archive) as members, tempfile.TemporaryDirectory(dir=folder) as staging:
            for name in members.namelist():  # all splits, since scripts often pass download=True for the first alone
                if name.endswith("-ubyte.gz"):
                    Path(members.extract(name, staging)).replace(folder / Path(name).name)
        archive.unlink()


def read_image_file(path: Root) -> Tensor:
    """An IDX file of images, as bytes [N, H, W]."""
    return ops.from_numpy(parse_file(Path(path), lambda stream, _: _parse_idx(stream, 3)))


def read_label_file(path: Root) -> Tensor:
    """An IDX file of labels, as int64."""
    return ops.from_numpy(parse_file(Path(path), lambda stream, _: _parse_idx(stream, 1))).long()


def _spelling_in(folder: Path, name: str) -> Path | None:
    """The file, under its published name or under the one that its gzip header gives when it is unpacked."""
    spellings = (name, f"{name}.gz", name.replace("-idx", ".idx"))
    return next((folder / spelling for spelling in spellings if isfile(folder / spelling)), None)


def _parse_idx(stream: IO[bytes], ndim: int, limit: int = MAX_FILE_BYTES) -> Bytes:
    """An IDX file is 0, 0, the type (8 for bytes), the number of dimensions, their big-endian sizes, then the data."""
    is_compressed = stream.read(2) == GZIP_MAGIC
    stream.seek(0)
    if is_compressed:
        stream = cast(IO[bytes], gzip.GzipFile(fileobj=stream))
    magic = read_bytes(stream, 4).tobytes()
    if magic != bytes([0, 0, 8, ndim]):
        raise ValueError(f"it starts with {magic.hex()}, but an IDX file of {ndim}-d bytes starts with 0000080{ndim}")
    shape = np.frombuffer(read_bytes(stream, 4 * ndim), ">u4").tolist()
    if 0 in shape:
        raise ValueError(f"it is empty: its header gives the shape {shape}")
    data = read_bytes(stream, math.prod(shape), limit)
    if stream.read(1):
        raise ValueError(f"it goes on past the shape {shape} that its header gives")
    return data.reshape(shape)
