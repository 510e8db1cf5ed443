"""`save` and `load`, in PyTorch's format and as safetensors. docs/saving.md describes both."""

from __future__ import annotations

import contextlib
import io
import os
import pickle
from collections.abc import Callable, Iterator, Mapping
from typing import IO, Any

from minigrad._files import atomic_write
from minigrad._tensor import Tensor
from minigrad._types import OutOfMemoryError, device
from minigrad.serialization import pytorch_file, safetensors_file
from minigrad.serialization.allowed import (
    Refused,
    add_safe_globals,
    clear_safe_globals,
    get_safe_globals,
    safe_globals,
)
from minigrad.serialization.arrays import is_safetensors
from minigrad.serialization.tensors import Place
from minigrad.serialization.unpickling import ERRORS_OF_DAMAGE, Options

__all__ = [
    "LoadError",
    "add_safe_globals",
    "atomic_write",
    "clear_safe_globals",
    "get_safe_globals",
    "load",
    "safe_globals",
    "save",
]

File = str | os.PathLike[str] | IO[bytes]
Location = str | device | Mapping[str, str] | Callable[[Tensor, str], Tensor | None] | None


class LoadError(RuntimeError, pickle.UnpicklingError):
    """A file is damaged, or holds something that `load` will not or cannot build."""


def save(
    obj: object,
    f: File,
    pickle_module: Any = pickle,
    pickle_protocol: int = 2,
    _use_new_zipfile_serialization: bool = True,
) -> None:
    """Writes anything that pickle takes to a path or a binary file, in PyTorch's format, which is always a zip archive.

    A path that ends in ".safetensors" gets that format instead, which holds tensors and plain data.
    A path is replaced in one step once the data is on disk, so a failed save leaves the old file whole.
    """
    _check_file("save", f, "write")
    if isinstance(f, str | os.PathLike) and os.fsdecode(f).lower().endswith(".safetensors"):
        write = safetensors_file.prepare(obj)
    else:
        write = pytorch_file.prepare(obj, pickle_module or pickle, pickle_protocol)
    with atomic_write(f) if isinstance(f, str | os.PathLike) else contextlib.nullcontext(f) as file:
        write(file)


def load(
    f: File,
    map_location: Location = None,
    pickle_module: object = None,
    *,
    weights_only: bool | None = None,
    mmap: bool | None = None,
    encoding: str = "utf-8",
    errors: str = "strict",
) -> Any:
    """Reads what `save` or `torch.save` wrote, or any safetensors file. The contents tell which, not the name.

    It runs no code from the file, and builds only tensors, plain data and what `safe_globals` allows, unless
    `weights_only=False` says that you trust the file.

    Tensors go to the device `map_location`, or else to the one that they were saved from; a dict such as
    {"cuda:0": "cpu"} renames devices, and a function of a CPU tensor and its saved device returns the tensor to use.
    `encoding` and `errors` decode the strings of Python 2. `mmap` changes nothing.
    """
    _check_file("load", f, "read")
    if weights_only and pickle_module is not None:
        raise RuntimeError("load: weights_only=True cannot be kept with a pickle_module; leave out one of them")
    if weights_only is None:
        weights_only = pickle_module is None and os.environ.get("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD") != "1"
    name = os.fspath(f) if isinstance(f, str | os.PathLike) else getattr(f, "name", "the file")
    options = Options(_placement(map_location), not weights_only, encoding, errors)
    with _opened(f) as file:
        try:
            start = file.read(pytorch_file.START_BYTES)
            file.seek(-len(start), os.SEEK_CUR)
            if is_safetensors(start[:9]):
                return safetensors_file.read(file if file is f else getattr(file, "name", file), options.place)
            return pytorch_file.read(file, start, options)
        except (Refused, NotImplementedError) as error:
            raise LoadError(f"cannot load {name}: {error}") from None
        except ERRORS_OF_DAMAGE as error:
            if isinstance(error, OutOfMemoryError) or (options.is_trusted and isinstance(error, AttributeError)):
                raise
            reason = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise LoadError(f"cannot load {name}: it is damaged or not a checkpoint ({reason!s:.300})") from error


@contextlib.contextmanager
def _opened(f: File) -> Iterator[IO[bytes]]:
    """A file that can seek. A pipe is read to its end."""
    with open(f, "rb") if isinstance(f, str | os.PathLike) else contextlib.nullcontext(f) as file:
        yield (
            file
            if hasattr(file, "readinto") and hasattr(file, "seekable") and file.seekable()
            else io.BytesIO(file.read())
        )


def _placement(map_location: Location) -> Place:
    target = None if callable(map_location) or isinstance(map_location, Mapping | None) else device(map_location)

    def place(x: Tensor, saved_on: str) -> Tensor:
        if callable(map_location) and (moved := map_location(x, saved_on)) is not None:
            return moved
        chosen = target or (map_location.get(saved_on, saved_on) if isinstance(map_location, Mapping) else saved_on)
        try:
            return x.to(chosen)
        except RuntimeError as error:
            raise Refused(f"a tensor cannot go to {chosen!s:.40} ({error!s:.200}); pass map_location='cpu'") from None

    return place


def _check_file(caller: str, f: object, method: str) -> None:
    if isinstance(f, io.TextIOBase):
        raise TypeError(f"{caller}: the file is open as text; open it with mode '{method[0]}b'")
    if not isinstance(f, str | os.PathLike) and not hasattr(f, method):
        raise TypeError(f"{caller}: expected a path or a binary file, but got {type(f).__name__}")
