"""`save` and `load`: nested tensors and plain data as one safetensors file. docs/saving.md describes the format."""

from __future__ import annotations

import io
import json
import os
import zlib
from collections.abc import Callable, Mapping
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from minigrad._files import atomic_write
from minigrad._tensor import Tensor
from minigrad._types import device
from minigrad.serialization.arrays import Arrays, read_arrays, write_arrays
from minigrad.serialization.structure import decode, encode, to_tensor

__all__ = ["atomic_write", "load", "save"]

# Raise this with any change that an earlier release would misread, and go on reading every earlier version.
FORMAT_VERSION = 2

File = str | os.PathLike[str] | IO[bytes]
Location = str | device | Mapping[str, str] | Callable[[Tensor, str], Tensor | None] | None


def save(obj: object, f: File, pickle_module: object = None, pickle_protocol: int = 2) -> None:
    """Writes tensors, numbers and strings, nested in dicts, lists and tuples, to a path or a binary file.

    A path is replaced in one step once the data is on disk, so a failed save leaves the old file whole.
    Nothing is pickled, so `pickle_module` is refused and `pickle_protocol` changes nothing.
    """
    _refuse_pickle_module("save", pickle_module)
    _check_file("save", f, "write")
    tree, arrays = encode(obj)
    structure = json.dumps(tree, separators=(",", ":"))
    metadata = {
        "format": "pt",  # tells PyTorch's ecosystem that the names and layouts are its own
        "minigrad.version": str(FORMAT_VERSION),
        "minigrad.structure": structure,
        "minigrad.checksum": _checksum(structure, arrays, FORMAT_VERSION),
    }
    if isinstance(f, str | os.PathLike):
        with atomic_write(f) as file:
            write_arrays(file, arrays, metadata)
    else:
        write_arrays(f, arrays, metadata)


def load(
    f: File,
    map_location: Location = None,
    pickle_module: object = None,
    *,
    weights_only: bool | None = None,
    mmap: bool | None = None,
) -> Any:
    """Reads what `save` wrote, or any other safetensors file as a dict of tensors. It never runs code from the file.

    Tensors go to the device `map_location`, or else to the one that they were saved from; a dict such as
    {"cuda:0": "cpu"} renames devices, and a function of a CPU tensor and its saved device returns the tensor to use.
    `weights_only` and `mmap` change nothing, and `pickle_module` is refused.
    """
    _refuse_pickle_module("load", pickle_module)
    _check_file("load", f, "read")
    name = os.fspath(f) if isinstance(f, str | os.PathLike) else getattr(f, "name", "the file")
    place = _placement(map_location)
    try:
        arrays, metadata = read_arrays(f)
        if not any(key.startswith("minigrad.") for key in metadata):
            return {key: place(to_tensor(array), "cpu") for key, array in arrays.items()}
        if (version := int(metadata["minigrad.version"])) > FORMAT_VERSION:
            raise NotImplementedError(
                f"it has format version {version}, and this minigrad reads up to {FORMAT_VERSION}; upgrade minigrad"
            )
        structure = metadata["minigrad.structure"]
        if version < 1 or metadata["minigrad.checksum"] != _checksum(structure, arrays, version):
            raise ValueError("its contents do not match their checksum")
        return decode(json.loads(structure), arrays, place)
    except NotImplementedError as error:
        raise RuntimeError(f"cannot load {name}: {error}") from None
    except (ValueError, KeyError, TypeError, RecursionError, OverflowError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise RuntimeError(f"cannot load {name}: it is damaged or not a safetensors file ({reason})") from error


def _placement(map_location: Location) -> Callable[[Tensor, str], Tensor]:
    if callable(map_location):
        return lambda x, saved_on: x.to(saved_on) if (moved := map_location(x, saved_on)) is None else moved
    if map_location is None or isinstance(map_location, Mapping):
        return lambda x, saved_on: x.to((map_location or {}).get(saved_on, saved_on))
    target = device(map_location)
    return lambda x, saved_on: x.to(target)


def _refuse_pickle_module(caller: str, pickle_module: object) -> None:
    if pickle_module is not None:
        raise NotImplementedError(f"{caller}: minigrad's files are not pickles; leave out pickle_module")


def _check_file(caller: str, f: object, method: str) -> None:
    if isinstance(f, io.TextIOBase):
        raise TypeError(f"{caller}: the file is open as text; open it with mode '{method[0]}b'")
    if not isinstance(f, str | os.PathLike) and not hasattr(f, method):
        raise TypeError(f"{caller}: expected a path or a binary file, but got {type(f).__name__}")


def _checksum(structure: str, arrays: Arrays, version: int) -> str:
    """A CRC-32 of the structure and of a line for each array, which ends with a digest of its bytes."""
    crc = zlib.crc32(structure.encode())
    for name, array in sorted(arrays.items()):
        data = array.reshape(-1).view(np.uint8)
        digest = zlib.crc32(data.data) if version > 1 else _sum_of_words(data)
        crc = zlib.crc32(f"{name} {array.dtype.name} {list(array.shape)} {digest}\n".encode(), crc)
    return f"{crc:08x}"


def _sum_of_words(data: NDArray[np.uint8]) -> int:
    """The digest of format version 1."""
    whole = data.size - data.size % 8
    return (int(data[:whole].view("<u8").sum()) + int(data[whole:].sum())) % 2**64
