"""The US Postal Service's digits, in LIBSVM's text format."""

from __future__ import annotations

import bz2
from typing import IO

import numpy as np

from minigrad.vision.datasets.base import ArrayDataset, Labels, Transform, checked_labels
from minigrad.vision.datasets.download import located
from minigrad.vision.datasets.files import Bytes, Root, check_size, parse_file

MAX_BYTES = 64 << 20  # once decompressed


class USPS(ArrayDataset):
    """9,298 grey images of handwritten digits, 16×16 pixels each (Hull, 1994). The arguments are `MNIST`'s."""

    url = "https://www.csie.ntu.edu.tw/~cjlin/libsvmtools/datasets/multiclass/"
    md5 = {"usps.bz2": "ec16c51db3855ca6c91edd34d0e9b197", "usps.t.bz2": "8ea070ee2aca1ac39742fdd1ef5ed118"}  # noqa: RUF012

    def __init__(
        self, root: Root | None = None, train: bool = True, transform: Transform | None = None,
        target_transform: Transform | None = None, download: bool = False,
    ) -> None:  # fmt: skip
        super().__init__(root, transform=transform, target_transform=target_transform)
        name, self.train, self.classes = "usps.bz2" if train else "usps.t.bz2", train, list("0123456789")
        file = located("USPS", root, self.url + name, self.md5[name], download)
        self.data, labels = parse_file(file, _parse, MAX_BYTES)
        self.targets = labels.tolist()


def _parse(stream: IO[bytes], size: int) -> tuple[Bytes, Labels]:
    """A line is the digit plus one, and then "position:value" for each pixel, with values from -1 to 1."""
    text = bz2.open(stream).read(MAX_BYTES + 1)  # noqa: SIM115
    check_size(len(text), MAX_BYTES)
    table = np.fromstring(text.replace(b":", b" "), sep=" ").reshape(-1, 1 + 2 * 256)
    pixels = (table[:, 2::2].astype(np.float32) + 1) / 2 * 255
    return pixels.astype(np.uint8).reshape(-1, 16, 16), checked_labels(table[:, 0].astype(int) - 1, 10)
