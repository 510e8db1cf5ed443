"""Where datasets are kept, and how they get there."""

from __future__ import annotations

import functools
import os
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO

from minigrad._downloads import complete
from minigrad.vision.datasets.files import DatasetError, Root, parse_archive
from minigrad.vision.datasets.utils import extract_archive


def places(root: Root | None) -> list[Path]:
    """Where to look for a dataset, in order: `root`, or else MINIGRAD_DATA and the user's cache."""
    if root is not None:
        return [Path(os.path.expanduser(root))]
    import pooch

    chosen = os.environ.get("MINIGRAD_DATA")
    return [Path(os.path.expanduser(place)) for place in (chosen, pooch.os_cache("minigrad")) if place]


def not_found(dataset: str, wanted: str, searched: Sequence[Path]) -> DatasetError:
    """The error for a dataset that is in none of the places searched."""
    where = " or ".join(f"{place}" if place.exists() else f"{place} (which does not exist)" for place in searched)
    return DatasetError(f"{dataset} was not found in {where}: looked for {wanted}")


def fetch(url: str, md5: str, folder: Path) -> Path:
    """Downloads a file into `folder`. It appears there only once it is whole and its checksum is right.

    What has arrived is kept in NAME.part, from which a later call goes on.
    """
    import filelock
    import pooch

    name = url.rpartition("/")[2]
    part = folder / f"{name}.part"

    def download(url: str, destination: str, _: object) -> None:
        had_part = part.exists()
        complete(url, part)
        if had_part and pooch.file_hash(part, "md5") != md5:  # The part was of some other file.
            part.unlink()
            complete(url, part)
        part.replace(destination)

    try:
        folder.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(Path(tempfile.gettempdir(), f"minigrad-{os.getuid()}-{md5}.lock")):
            return Path(pooch.retrieve(url, f"md5:{md5}", name, folder, downloader=download))
    except (OSError, ValueError) as error:
        cause: BaseException = error
        while deeper := cause.__cause__ or cause.__context__:  # the HTTP libraries wrap the cause several times
            cause = deeper
        raise DatasetError(f"cannot download {url} into {folder}: {cause}") from error


def fetch_folder(url: str, md5: str, folder: Path) -> None:
    """Downloads an archive that holds `folder`. It appears only once it is whole, or else it would load with gaps."""
    archive = fetch(url, md5, folder.parent)
    with tempfile.TemporaryDirectory(dir=folder.parent) as staging:
        extract_archive(archive, staging)
        if not folder.is_dir():  # Another process may have been quicker.
            Path(staging, folder.name).rename(folder)


def located(dataset: str, root: Root | None, url: str, md5: str, download: bool) -> Path:
    """A dataset's one file, where it is found or has been downloaded to."""
    name, searched = url.rpartition("/")[2], places(root)
    file = next((place / name for place in searched if (place / name).is_file()), None)
    if file is None and not download:
        raise not_found(dataset, name, searched)
    return file or fetch(url, md5, searched[0])


def unpack(archive: Path, names: Iterable[str], folder: Path) -> None:
    """Copies the named members into `folder`. The paths inside the archive play no part in where they go."""

    def copy(target: Path, stream: IO[bytes], size: int) -> Path:
        with target.open("wb") as file:
            shutil.copyfileobj(stream, file)
        return target

    try:
        folder.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as staging:
            copies = parse_archive(archive, {name: functools.partial(copy, Path(staging, name)) for name in names})
            for name, path in copies.items():
                path.replace(folder / name)
    except OSError as error:
        raise DatasetError(f"cannot unpack {archive} into {folder}: {error}") from error
