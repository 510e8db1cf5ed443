"""Omniglot, as folders of alphabets that hold folders of characters."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from minigrad.vision.datasets.base import Transform, VisionDataset
from minigrad.vision.datasets.download import fetch_folder, not_found, places
from minigrad.vision.datasets.files import Root
from minigrad.vision.datasets.folder import default_loader
from minigrad.vision.datasets.utils import list_dir, list_files


class Omniglot(VisionDataset):
    """1,623 handwritten characters, with 20 grey images of each (Lake, Salakhutdinov and Tenenbaum, 2015).

    `background` chooses the 964 characters for training. As in torchvision, labels follow the folders' order.
    """

    folder, download_url_prefix = "omniglot-py", "https://raw.githubusercontent.com/brendenlake/omniglot/master/python"
    zips_md5 = {  # noqa: RUF012
        "images_background": "68d2efa1b9178cc56df9314c21c6e718",
        "images_evaluation": "6b91aef0f799c5bb55b94e3f2daec811",
    }

    def __init__(
        self, root: Root, background: bool = True, transform: Transform | None = None,
        target_transform: Transform | None = None, download: bool = False, loader: Callable[[str], Any] | None = None,
    ) -> None:  # fmt: skip
        place, name = places(root)[0] / self.folder, "images_background" if background else "images_evaluation"
        super().__init__(str(place), transform=transform, target_transform=target_transform)
        self.background, self.loader, self.target_folder = background, loader, str(images := place / name)
        if not images.is_dir():
            if not download:
                raise not_found("Omniglot", name, [place])
            fetch_folder(f"{self.download_url_prefix}/{name}.zip", self.zips_md5[name], images)
        self._alphabets = list_dir(images)
        self._characters = [
            f"{alphabet}/{each}" for alphabet in self._alphabets for each in list_dir(images / alphabet)
        ]
        self._character_images = [
            [(file, label) for file in list_files(images / each, ".png")] for label, each in enumerate(self._characters)
        ]
        self._flat_character_images = [sample for samples in self._character_images for sample in samples]

    def __len__(self) -> int:
        return len(self._flat_character_images)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        file, label = self._flat_character_images[index]
        path = f"{self.target_folder}/{self._characters[label]}/{file}"
        return self._transformed(self.loader(path) if self.loader else default_loader(path).convert("L"), label)
