"""CelebA: a folder of aligned faces, and tables about them."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np

from minigrad import ops
from minigrad.vision.datasets.base import Labels, Transform, VisionDataset
from minigrad.vision.datasets.download import not_found, places
from minigrad.vision.datasets.files import DatasetError, Root, parse_file
from minigrad.vision.datasets.folder import default_loader
from minigrad.vision.datasets.utils import verify_str_arg

_SPLITS = ("train", "valid", "test", "all")
_TARGETS = {"attr": "attr", "identity": "identity", "bbox": "bbox", "landmarks": "landmarks_align"}


class CelebA(VisionDataset):
    """202,599 faces (Liu et al., 2015), in `root/celeba`. Its authors offer it on Google Drive: download it by hand.

    `split` is "train", "valid", "test" or "all". `target_type` is "attr", "identity", "bbox", "landmarks" or a list.
    """

    base_folder = "celeba"

    def __init__(
        self, root: Root, split: str = "train", target_type: str | Sequence[str] = "attr",
        transform: Transform | None = None, target_transform: Transform | None = None, download: bool = False,
    ) -> None:  # fmt: skip
        super().__init__(root, transform=transform, target_transform=target_transform)
        self.split = verify_str_arg(split.lower(), "split", _SPLITS)
        kinds = [target_type] if isinstance(target_type, str) else target_type
        self.target_type = [verify_str_arg(kind, "target_type", _TARGETS) for kind in kinds]
        folder = places(root)[0] / self.base_folder
        if not (folder / "img_align_celeba").is_dir():
            raise not_found("CelebA, which must be downloaded by hand,", "img_align_celeba and its tables", [folder])
        _, files, parts = _table(folder / "list_eval_partition.txt")
        is_kept = (parts[:, 0] == _SPLITS.index(self.split)) | (self.split == "all")
        self.filename = [file for file, keep in zip(files, is_kept, strict=True) if keep]

        def read(name: str) -> tuple[list[str], Any]:
            columns, rows, numbers = _table(folder / name)
            if rows != files:
                raise DatasetError(f"{folder / name} lists other images than list_eval_partition.txt")
            return columns, ops.from_numpy(numbers[is_kept])

        self.identity, self.bbox = read("identity_CelebA.txt")[1], read("list_bbox_celeba.txt")[1]
        self.landmarks_align = read("list_landmarks_align_celeba.txt")[1]
        self.attr_names, signs = read("list_attr_celeba.txt")
        self.attr = (signs > 0).long()

    def __len__(self) -> int:
        return len(self.attr)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        image = default_loader(Path(self.root or "", self.base_folder, "img_align_celeba", self.filename[index]))
        targets = [getattr(self, _TARGETS[kind])[index].squeeze(0) for kind in self.target_type]
        return self._transformed(image, tuple(targets) if len(targets) > 1 else next(iter(targets), None))


def _table(path: Path) -> tuple[list[str], list[str], Labels]:
    """The columns' names, the images' names and the numbers. A header is a line with a count, and one with names."""

    def parse(stream: IO[bytes], size: int) -> tuple[list[str], list[str], Labels]:
        lines = stream.read().decode().strip().splitlines() or [""]
        columns, lines = ("".join(lines[1:2]).split(), lines[2:]) if lines[0].strip().isdigit() else ([], lines)
        names, numbers = zip(*(line.split(None, 1) for line in lines), strict=True)
        return columns, list(names), np.loadtxt(numbers, np.int64, ndmin=2)

    return parse_file(path, parse)
