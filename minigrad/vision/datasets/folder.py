"""Datasets with one folder of files for each class."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from minigrad.vision.datasets.base import Transform, VisionDataset
from minigrad.vision.datasets.files import DatasetError, Root, reading

if TYPE_CHECKING:
    from PIL.Image import Image

IMG_EXTENSIONS = (".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp")


class _FolderNotFoundError(DatasetError, FileNotFoundError):
    """torchvision raises FileNotFoundError for a folder without classes or files."""


def _load(path: Root, to_rgb: Callable[[Image], Image]) -> Image:
    from PIL import Image, UnidentifiedImageError

    with reading(path):
        try:
            with Image.open(path) as image:
                return to_rgb(image)
        except UnidentifiedImageError:
            raise ValueError("it is not an image in a format that Pillow knows, such as JPEG or PNG") from None
        except (OSError, MemoryError):
            raise
        except Exception as error:  # each of Pillow's decoders has its own kinds
            raise ValueError(error) from error


def _eight_bits(image: Image) -> Image:
    """Scales deeper grey to bytes. Pillow's own conversion clips it, which leaves it all white or all black."""
    from PIL import Image

    if not image.mode.startswith(("I", "F")):
        return image
    pixels = np.nan_to_num(np.asarray(image), posinf=0, neginf=0)
    if image.mode == "F" and pixels.max() <= 1:
        pixels = (pixels * 255).round()
    elif image.mode.startswith("I;16") or pixels.max() > 255:
        pixels = pixels // 256
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def default_loader(path: Root) -> Image:
    """An image file's stored pixels as RGB. As in torchvision, transparency and EXIF orientation are dropped."""

    def to_rgb(image: Image) -> Image:
        image.info.pop("transparency", None)
        return _eight_bits(image).convert("RGB")

    return _load(path, to_rgb)


def load_as_shown(path: Root, min_side: int | None = None) -> Image:
    """An image file in RGB as a viewer shows it: turned upright by its EXIF tag, and on white where transparent.

    With `min_side`, a JPEG may be scaled down towards that size while it is decoded, which is several times quicker.
    """
    from PIL import Image, ImageOps

    def to_rgb(image: Image.Image) -> Image.Image:
        if min_side is not None:
            image.draft(None, (min_side, min_side))
        image = _eight_bits(ImageOps.exif_transpose(image))
        if image.has_transparency_data:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        return image.convert("RGB")

    return _load(path, to_rgb)


def _is_stray(name: str) -> bool:
    """Whether a file or folder is one that tools leave behind, such as .DS_Store, ._cat.jpg or .ipynb_checkpoints."""
    return name.startswith(".") or name == "__MACOSX"


def _files_below(folder: str, above: tuple[str, ...] = ()) -> Iterator[str]:
    """Every file at any depth. Links are followed, unless they lead back to a folder `above`."""
    real = os.path.realpath(folder)
    if real in above:
        return
    with reading(folder):
        entries = [entry for entry in os.scandir(folder) if not _is_stray(entry.name)]
        for entry in entries:
            yield from _files_below(entry.path, (*above, real)) if entry.is_dir() else [entry.path]


pil_loader = default_loader


def has_file_allowed_extension(filename: str, extensions: str | tuple[str, ...]) -> bool:
    """Whether the name ends in one of `extensions`, in any case."""
    return filename.lower().endswith(tuple(map(str.lower, [extensions] if isinstance(extensions, str) else extensions)))


def is_image_file(filename: str) -> bool:
    """Whether `ImageFolder` would take a file of this name."""
    return has_file_allowed_extension(filename, IMG_EXTENSIONS)


def find_classes(directory: Root) -> tuple[list[str], dict[str, int]]:
    """The names of the class folders in sorted order, and the label of each."""
    if not os.path.isdir(directory):
        raise _FolderNotFoundError(f"{directory} is not a folder")
    with reading(directory):
        names = sorted(entry.name for entry in os.scandir(directory) if entry.is_dir() and not _is_stray(entry.name))
    if not names:
        raise _FolderNotFoundError(f"{directory} has no class folders: expected files such as cat/1.png in it")
    return names, {name: label for label, name in enumerate(names)}


def make_dataset(
    directory: Root, class_to_idx: dict[str, int] | None = None, extensions: str | tuple[str, ...] | None = None,
    is_valid_file: Callable[[str], bool] | None = None, allow_empty: bool = False,
) -> list[tuple[str, int]]:  # fmt: skip
    """The path and the label of each sample."""
    if (extensions is None) == (is_valid_file is None):
        raise ValueError("a dataset of folders needs exactly one of `extensions` and `is_valid_file`")
    directory, endings = (
        os.path.expanduser(directory),
        (extensions,) if isinstance(extensions, str) else extensions or (),
    )
    accept = is_valid_file or (lambda path: has_file_allowed_extension(path, endings))
    samples = []
    for name, label in sorted((find_classes(directory)[1] if class_to_idx is None else class_to_idx).items()):
        folder = os.path.join(directory, name)
        paths = sorted(filter(accept, _files_below(folder, (os.path.realpath(directory),))), key=os.path.split)
        if not paths and not allow_empty:
            wanted = f"ends in {', '.join(endings)}" if endings else "passes `is_valid_file`"
            raise _FolderNotFoundError(f"the class folder {folder} has no file that {wanted}")
        samples += [(path, label) for path in paths]
    return samples


class DatasetFolder(VisionDataset):
    """Samples kept as `root/CLASS/.../FILE` and read by `loader(path)`. Classes are numbered in sorted order.

    Files are chosen by `extensions`, in any case, or by `is_valid_file(path)`. Hidden files and folders are skipped.
    """

    def __init__(
        self,
        root: Root,
        loader: Callable[[str], Any],
        extensions: tuple[str, ...] | None = None,
        transform: Transform | None = None,
        target_transform: Transform | None = None,
        is_valid_file: Callable[[str], bool] | None = None,
        allow_empty: bool = False,
    ) -> None:
        super().__init__(root, transform=transform, target_transform=target_transform)
        self.loader, self.extensions = loader, extensions
        directory = os.path.expanduser(root)
        self.classes, self.class_to_idx = self.find_classes(directory)
        self.samples = self.make_dataset(directory, self.class_to_idx, extensions, is_valid_file, allow_empty)
        self.targets = [label for _, label in self.samples]

    make_dataset = staticmethod(make_dataset)

    def find_classes(self, directory: str) -> tuple[list[str], dict[str, int]]:
        """The class names and the label of each. Override this to choose or to renumber the classes."""
        return find_classes(directory)

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        path, label = self.samples[index]
        return self._transformed(self.loader(path), label)


class ImageFolder(DatasetFolder):
    """Images kept as `root/CLASS/.../FILE`. Each is given as an RGB PIL image, whatever its own mode."""

    def __init__(
        self,
        root: Root,
        transform: Transform | None = None,
        target_transform: Transform | None = None,
        loader: Callable[[str], Any] = default_loader,
        is_valid_file: Callable[[str], bool] | None = None,
        allow_empty: bool = False,
    ) -> None:
        extensions = None if is_valid_file else IMG_EXTENSIONS
        super().__init__(root, loader, extensions, transform, target_transform, is_valid_file, allow_empty)
        self.imgs = self.samples
