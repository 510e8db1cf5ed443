"""Nested tensors and plain data as one safetensors file. docs/saving.md describes the format."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from zlib_ng.zlib_ng import crc32

from minigrad.serialization.arrays import Arrays, name_of, read_arrays, write_arrays
from minigrad.serialization.structure import decode, encode, to_tensor
from minigrad.serialization.tensors import Place

# Raise this with any change that an earlier release would misread, and go on reading every earlier version.
FORMAT_VERSION = 2


def prepare(obj: object) -> Callable[[IO[bytes]], None]:
    """Checks the object, and returns a function that writes it."""
    tree, arrays = encode(obj)
    structure = json.dumps(tree, separators=(",", ":"))
    metadata = {
        "format": "pt",  # tells PyTorch's ecosystem that the names and layouts are its own
        "minigrad.version": str(FORMAT_VERSION),
        "minigrad.structure": structure,
        "minigrad.checksum": checksum(structure, arrays, FORMAT_VERSION),
    }
    return lambda file: write_arrays(file, arrays, metadata)


def read(source: str | os.PathLike[str] | IO[bytes], place: Place) -> Any:
    """The saved object, or a dict of tensors if another program wrote the file."""
    arrays, metadata = read_arrays(source)
    if not any(key.startswith("minigrad.") for key in metadata):
        return {key: place(to_tensor(array), "cpu") for key, array in arrays.items()}
    if (version := int(metadata["minigrad.version"])) > FORMAT_VERSION:
        raise NotImplementedError(
            f"it has format version {version}, and this minigrad reads up to {FORMAT_VERSION}; upgrade minigrad"
        )
    structure = metadata["minigrad.structure"]
    if version < 1 or metadata["minigrad.checksum"] != checksum(structure, arrays, version):
        raise ValueError("its contents do not match their checksum")
    return decode(json.loads(structure), arrays, place)


def checksum(structure: str, arrays: Arrays, version: int) -> str:
    """A CRC-32 of the structure and of a line for each array, which ends with a digest of its bytes."""
    crc = crc32(structure.encode())
    for name, array in sorted(arrays.items()):
        data = array.reshape(-1).view(np.uint8)
        digest = crc32(data.data) if version > 1 else _sum_of_words(data)
        crc = crc32(f"{name} {name_of(array)} {list(array.shape)} {digest}\n".encode(), crc)
    return f"{crc:08x}"


def _sum_of_words(data: NDArray[np.uint8]) -> int:
    """The digest of format version 1."""
    whole = data.size - data.size % 8
    return (int(data[:whole].view("<u8").sum()) + int(data[whole:].sum())) % 2**64
