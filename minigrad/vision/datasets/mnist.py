"""MNIST and its kin, in the IDX format, compressed or not."""

# ruff: noqa: RUF012

from __future__ import annotations

import gzip
import math
import tempfile
import zipfile
from os.path import isfile
from pathlib import Path
from string import ascii_lowercase, ascii_uppercase, digits
from typing import IO, Any, cast

import numpy as np

from minigrad import ops
from minigrad.vision.datasets.base import ArrayDataset, Labels, Transform, _derived, checked_labels
from minigrad.vision.datasets.download import fetch, not_found, places
from minigrad.vision.datasets.files import MAX_FILE_BYTES, Bytes, DatasetError, Root, parse_file, read_bytes, reading
from minigrad.vision.datasets.utils import verify_str_arg

GZIP_MAGIC = b"\x1f\x8b"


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
    _max_bytes = MAX_FILE_BYTES
    _folders: tuple[str, ...] = ("MNIST", "mnist")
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
        prefix = self._prefix()
        names = [f"{prefix}-images-idx3-ubyte", f"{prefix}-labels-idx1-ubyte"]
        searched = places(root)
        image_file, label_file = self._find(names, searched) or self._download(names, searched, download)
        images = parse_file(image_file, lambda stream, _: _parse_idx(stream, 3, self._max_bytes), self._max_bytes)
        labels = parse_file(label_file, self._parse_labels)
        if len(images) != len(labels):
            raise DatasetError(f"{image_file} has {len(images):,} images, but {label_file} has {len(labels):,} labels")
        self.data, self.targets = ops.from_numpy(images), ops.from_numpy(labels)

    def _prefix(self) -> str:
        return "train" if self.train else "t10k"

    # Older names.
    train_data = test_data = _derived(lambda self: self.data)
    train_labels = test_labels = _derived(lambda self: self.targets)
    raw_folder = _derived(lambda self: str(places(self.root)[0] / self._folders[0] / "raw"))

    def _target(self, index: int) -> int:
        return int(self.targets[index])

    def _find(self, names: list[str], searched: list[Path]) -> list[Path] | None:
        for place in searched:
            own = place.parent if isfile(place) and "-ubyte" in place.name else place
            for folder in (*(place / name for name in self._folders), own):
                for raw in (folder / "raw", folder):
                    files = [file for name in names if (file := _spelling_in(raw, name))]
                    if len(files) == len(names):
                        return files
        return None

    def _download(self, names: list[str], searched: list[Path], allowed: bool) -> list[Path]:
        raw = Path(self._folders[0], "raw")
        if not allowed:
            raise not_found(self._folders[0], f"{' and '.join(names)} (or .gz), there and in {raw}", searched)
        return self._fetch(names, searched[0] / raw)

    def _fetch(self, names: list[str], folder: Path) -> list[Path]:
        # Both splits, since scripts often pass download=True for the first alone.
        files = {
            name: _spelling_in(folder, name) or fetch(f"{self.url}{name}.gz", md5, folder)
            for name, md5 in self.md5.items()
        }
        return [files[name] for name in names]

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

    def _fetch(self, names: list[str], folder: Path) -> list[Path]:
        archive = fetch(self.url, self._archive_md5, folder)
        with reading(archive), zipfile.ZipFile(archive) as members, tempfile.TemporaryDirectory(dir=folder) as staging:
            for name in members.namelist():  # all splits, since scripts often pass download=True for the first alone
                if name.endswith("-ubyte.gz"):
                    Path(members.extract(name, staging)).replace(folder / Path(name).name)
        archive.unlink()
        return [folder / f"{name}.gz" for name in names]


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
