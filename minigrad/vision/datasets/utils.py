"""Downloading, checking and unpacking files, for datasets of your own."""

from __future__ import annotations

import bz2
import gzip
import hashlib
import lzma
import os
import shutil
import tarfile
import tempfile
import zipfile
from collections.abc import Collection
from pathlib import Path
from typing import Any
from urllib.parse import urlparse

from minigrad._files import atomic_write
from minigrad._missing import missing_name
from minigrad.hub import download_url_to_file
from minigrad.vision.datasets.files import DatasetError, Root, reading

__getattr__ = missing_name(__name__)

_DECOMPRESSORS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def calculate_md5(fpath: Root, chunk_size: int = 0) -> str:
    """The file's MD5, in hexadecimal."""
    with open(fpath, "rb") as file:
        return hashlib.file_digest(file, "md5").hexdigest()


def check_md5(fpath: Root, md5: str, **kwargs: Any) -> bool:
    """Whether the file has that MD5."""
    return calculate_md5(fpath, **kwargs) == md5


def check_integrity(fpath: Root, md5: str | None = None) -> bool:
    """Whether the file exists, and has the MD5 if one is given."""
    return os.path.isfile(fpath) and (md5 is None or check_md5(fpath, md5))


def _destination(url: str, root: Root, filename: Root | None) -> Path:
    return Path(os.path.expanduser(root), filename or os.path.basename(urlparse(url).path))


def download_url(
    url: str, root: Root, filename: Root | None = None, md5: str | None = None, max_redirect_hops: int = 3
) -> None:
    """Downloads a file into `root`, unless it is there. It appears only once it is whole and its checksum is right."""
    if check_integrity(path := _destination(url, root, filename), md5):
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as staging:
        download_url_to_file(url, arrived := Path(staging, path.name))
        if not check_integrity(arrived, md5):
            raise DatasetError(f"{url} has the MD5 {calculate_md5(arrived)}, but {md5} was expected")
        arrived.replace(path)


def extract_archive(from_path: Root, to_path: Root | None = None, remove_finished: bool = False) -> Any:
    """Unpacks a tar or zip archive, or one compressed file, by default beside it. No member can leave `to_path`."""
    source = Path(from_path)
    target = source.parent if to_path is None else Path(to_path)
    with reading(source):
        target.mkdir(parents=True, exist_ok=True)
        if source.suffix == ".zip":
            with zipfile.ZipFile(source) as members:
                members.extractall(target)
        elif source.suffix in _DECOMPRESSORS and not source.stem.endswith(".tar"):
            with _DECOMPRESSORS[source.suffix](source) as packed, atomic_write(target := target / source.stem) as file:
                shutil.copyfileobj(packed, file)
        else:
            with tarfile.open(source) as archive:
                archive.extractall(target, filter="data")
    if remove_finished:
        source.unlink()
    return str(target) if isinstance(from_path, str) else target


def download_and_extract_archive(
    url: str, download_root: Root, extract_root: Root | None = None, filename: Root | None = None,
    md5: str | None = None, remove_finished: bool = False,
) -> None:  # fmt: skip
    """`download_url`, and then `extract_archive`."""
    download_url(url, download_root, filename, md5)
    extract_archive(_destination(url, download_root, filename), extract_root, remove_finished)


def list_dir(root: Root, prefix: bool = False) -> list[str]:
    """The names of the folders in `root`, or with `prefix` their paths."""
    return [entry.path if prefix else entry.name for entry in os.scandir(os.path.expanduser(root)) if entry.is_dir()]


def list_files(root: Root, suffix: str | tuple[str, ...], prefix: bool = False) -> list[str]:
    """The names of the files in `root` that end in `suffix`, or with `prefix` their paths."""
    entries = os.scandir(os.path.expanduser(root))
    return [
        entry.path if prefix else entry.name for entry in entries if entry.is_file() and entry.name.endswith(suffix)
    ]


def verify_str_arg(
    value: str, arg: str | None = None, valid_values: Collection[str] | None = None, custom_msg: str | None = None
) -> str:
    """`value`, if it is a string among `valid_values`."""
    if not isinstance(value, str) or (valid_values is not None and value not in valid_values):
        wanted = "a string" if valid_values is None else f"one of {', '.join(valid_values)}"
        raise ValueError(custom_msg or f"{arg or 'the argument'} should be {wanted}, but got {value!r}")
    return value
