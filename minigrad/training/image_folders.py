"""Finds the labelled images in a user's folder: DIR/CLASS/IMAGE, or DIR/SPLIT/CLASS/IMAGE."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from minigrad.training import folders
from minigrad.vision.datasets import DatasetError, ImageFolder
from minigrad.vision.datasets.folder import IMG_EXTENSIONS, _files_below

# Pillow cannot read HEIC. It is listed so that such photos get an error, rather than being left out unnoticed.
EXTENSIONS = (*IMG_EXTENSIONS, ".avif", ".gif", ".jfif", ".jp2", ".jpe", ".pbm", ".pnm", ".tga", ".heic", ".heif")
SPLIT_WORDS = {
    "train": {"train", "training", "trainset"},
    "validation": {"val", "valid", "validation", "valset"},
    "test": {"test", "testing", "testset"},
}

Groups = dict[str, list[Path]]  # image files by the name of the subfolder that they are in


def find_images(root: Path) -> dict[str, Groups]:
    """The files of each class, for "train" and for "validation" and "test" if they have folders.

    A folder without images is neither a class nor a split.
    """
    samples = ImageFolder(root, is_valid_file=_is_image, allow_empty=True).samples
    top = _by_subfolder(root, (Path(path) for path, _ in samples))
    splits = {}
    for split, name in _split_folders(root, top).items():
        splits[split] = _by_subfolder(root / name, top[name])
        if not splits[split]:
            raise DatasetError(
                f"the images in {root / name} have no labels: sort them into a folder for each class, or move them away"
            )
    splits = splits or {"train": top}
    classes = splits["train"].keys()
    if len(classes) < 2:
        raise DatasetError(f"{root} needs a folder of images for each of at least 2 classes, but has {list(classes)}")
    for split, groups in splits.items():
        if unknown := sorted(groups.keys() - classes):
            raise DatasetError(
                f"the {split} set in {root} has classes that its training set lacks: {', '.join(unknown)}"
            )
    return splits


def images_in(folder: Path) -> list[Path]:
    """The image files at any depth, in order."""
    if not (found := sorted(_walk(folder))):
        raise DatasetError(f"there are no images in {folder}")
    return found


def count_images(folder: Path, most: int) -> int:
    """It stops counting at `most`, and gives 0 for a folder that cannot be read."""
    try:
        return sum(1 for _ in itertools.islice(_walk(folder), most))
    except DatasetError:
        return 0


def _walk(folder: Path) -> Iterator[Path]:
    return map(Path, filter(_is_image, _files_below(str(folder))))


def _is_image(file: str) -> bool:
    """The figures of earlier runs, which may lie inside the dataset, do not count."""
    path = Path(file)
    is_figure = path.name in folders.RESULTS and len(folders.results_in(path.parent)) > 1
    return path.suffix.lower() in EXTENSIONS and not is_figure


def _by_subfolder(folder: Path, files: Iterable[Path]) -> Groups:
    groups: Groups = {}
    for file in files:
        if file.parent != folder:
            groups.setdefault(file.parts[len(folder.parts)], []).append(file)
    return dict(sorted(groups.items()))


def _split_folders(root: Path, top: Groups) -> dict[str, str]:
    """The folder of each split, such as "Training" or "seg_test", or nothing if the folders are classes."""
    words = {name: set(re.findall("[a-z]+", name.lower())) for name in top}
    named = {split: found for split, known in SPLIT_WORDS.items() if (found := [n for n in top if words[n] & known])}

    def holds_classes(name: str) -> bool:  # "train" is also a class in many datasets
        return 2 * sum(file.parent == root / name for file in top[name]) < len(top[name])

    if not (any(map(holds_classes, named.get("train", []))) or len(named) == len(top) > 1):
        return {}
    if len(named) == 1 < len(top):
        raise DatasetError(
            f"cannot tell whether {root / named['train'][0]} is a class or the training set: give that folder itself "
            "as --dataset, or rename it if it is a class"
        )
    for split, names in named.items():
        if len(names) > 1:
            raise DatasetError(f"{root} has more than one folder for its {split} set: {', '.join(names)}")
    if "train" not in named:
        raise DatasetError(f"{root} has {' and '.join(top)}, but no folder named train")
    return {split: names[0] for split, names in named.items()}
