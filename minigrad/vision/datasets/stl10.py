"""STL-10, in its binary layout."""

from __future__ import annotations

import numpy as np

from minigrad.vision.datasets.base import ChannelsFirstDataset, Transform, checked_labels
from minigrad.vision.datasets.download import fetch_folder, not_found, places
from minigrad.vision.datasets.files import Root, parse_file, read_bytes, reading
from minigrad.vision.datasets.utils import verify_str_arg

MAX_BYTES = 3 << 30  # the images without labels take 2.8 GB


class STL10(ChannelsFirstDataset):
    """Colour images of 96×96 pixels in 10 classes, and 100,000 with the label -1 (Coates, Lee and Ng, 2011).

    `split` is one of `splits`. `folds`, from 0 to 9, keeps only that published fold of the training images.
    """

    url, tgz_md5 = "http://ai.stanford.edu/~acoates/stl10/stl10_binary.tar.gz", "91f7769df0f17e558f3565bffb0c7dfb"
    base_folder, splits = "stl10_binary", ("train", "train+unlabeled", "unlabeled", "test")

    def __init__(
        self, root: Root | None = None, split: str = "train", folds: int | None = None,
        transform: Transform | None = None, target_transform: Transform | None = None, download: bool = False,
    ) -> None:  # fmt: skip
        super().__init__(root, transform=transform, target_transform=target_transform)
        if folds not in (None, *range(10)):
            raise ValueError(f"STL10: folds should be None or from 0 to 9, but got {folds}")
        self.split, self.folds = verify_str_arg(split, "split", self.splits), folds
        self.classes = ["airplane", "bird", "car", "cat", "deer", "dog", "horse", "monkey", "ship", "truck"]
        searched = places(root)
        folder = next((place / self.base_folder for place in searched if (place / self.base_folder).is_dir()), None)
        if folder is None:
            if not download:
                raise not_found("STL10", self.base_folder, searched)
            fetch_folder(self.url, self.tgz_md5, folder := searched[0] / self.base_folder)
        images, labels = [], []
        for part in split.split("+"):
            pixels = parse_file(folder / f"{part}_X.bin", lambda f, size: read_bytes(f, size, MAX_BYTES), MAX_BYTES)
            numbers = None if part == "unlabeled" else parse_file(folder / f"{part}_y.bin", read_bytes)
            with reading(folder / f"{part}_*.bin"):
                pixels = pixels.reshape(-1 if numbers is None else len(numbers), 3, 96, 96)
                known = np.full(len(pixels), -1) if numbers is None else checked_labels(numbers.astype(int) - 1, 10)
            if part == "train" and folds is not None:
                with reading(file := folder / "fold_indices.txt"):
                    kept = checked_labels(np.loadtxt(file, int, skiprows=folds, max_rows=1, ndmin=1), len(pixels))
                pixels, known = pixels[kept], known[kept]
            images.append(pixels)
            labels.append(known)
        whole = images[0] if len(images) == 1 else np.concatenate(images)
        self.data, self.labels = whole.transpose(0, 1, 3, 2), np.concatenate(labels)  # The files go column by column.
