"""Downloads weights into the folder where PyTorch keeps its own, so that each finds what the other has fetched."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
from pathlib import Path
from typing import Any
from urllib.parse import urlparse
from urllib.request import url2pathname

from minigrad import serialization
from minigrad._downloads import complete
from minigrad._missing import missing_name

__getattr__ = missing_name(__name__)

HASH_REGEX = re.compile(r"-([a-f0-9]*)\.")  # the start of a file's SHA-256, in a name such as resnet18-f37072fd.pth

_folder: str | None = None


def _get_torch_home() -> str:
    cache = os.environ.get("XDG_CACHE_HOME", "~/.cache")
    return os.path.expanduser(os.environ.get("TORCH_HOME", os.path.join(cache, "torch")))


def get_dir() -> str:
    """The folder that `set_dir` chose, or else `$TORCH_HOME/hub`, which is `~/.cache/torch/hub` by default."""
    return _folder or os.path.join(_get_torch_home(), "hub")


def set_dir(d: str | os.PathLike[str]) -> None:
    """Chooses the folder for downloads."""
    global _folder
    _folder = os.path.expanduser(d)


def download_url_to_file(
    url: str, dst: str | os.PathLike[str], hash_prefix: str | None = None, progress: bool = True
) -> None:
    """Downloads a file, with retries. It appears only once it is whole and its SHA-256 starts with `hash_prefix`."""
    target = Path(dst).expanduser()
    part = target.with_name(f"{target.name}.{os.urandom(4).hex()}.part")
    try:
        if (address := urlparse(url)).scheme == "file":
            shutil.copyfile(url2pathname(address.path), part)
        else:
            complete(url, part, progress)
        with part.open("rb") as file:
            if hash_prefix and not (found := hashlib.file_digest(file, "sha256").hexdigest()).startswith(hash_prefix):
                raise RuntimeError(f"invalid hash value for {url}: expected {hash_prefix}, but got {found}")
        part.replace(target)
    finally:
        part.unlink(missing_ok=True)


def load_state_dict_from_url(
    url: str,
    model_dir: str | os.PathLike[str] | None = None,
    map_location: serialization.Location = None,
    progress: bool = True,
    check_hash: bool = False,
    file_name: str | None = None,
    weights_only: bool = True,
) -> Any:
    """`load` of a file that is downloaded once. Unlike PyTorch's, it runs no code from the file by default."""
    path = Path(model_dir or Path(get_dir(), "checkpoints"), file_name or os.path.basename(urlparse(url).path))
    if not path.is_file():
        path.parent.mkdir(parents=True, exist_ok=True)
        in_name = HASH_REGEX.search(path.name) if check_hash else None
        download_url_to_file(url, path, in_name[1] if in_name else None, progress)
    return serialization.load(path, map_location, weights_only=weights_only)
