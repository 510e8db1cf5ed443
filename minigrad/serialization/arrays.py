"""Named arrays and a dict of strings, to and from the safetensors format.

The safetensors package reads and validates files. Writing is done here, straight from the arrays' memory: the package
would copy everything twice to fill an open file.
"""

from __future__ import annotations

import json
import os
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from minigrad._files import write_all

Arrays = dict[str, NDArray[Any]]

MAX_HEADER_BYTES = 100_000_000  # the format's own limit

BFLOAT16 = np.dtype([("bfloat16", "<u2")])  # NumPy lacks it, so its bits are the only field of a record

# The format's name for each dtype.
CODES: dict[np.dtype[Any], str] = {np.dtype(bool): "BOOL", np.dtype("<c8"): "C64", BFLOAT16: "BF16"} | {
    np.dtype(f"<{kind}{size}"): f"{kind.upper()}{8 * size}"
    for kind, sizes in [("u", [1, 2, 4, 8]), ("i", [1, 2, 4, 8]), ("f", [2, 4, 8])]
    for size in sizes
}
_DTYPES = {code: dtype for dtype, code in CODES.items()}


def name_of(array: NDArray[Any]) -> str:
    """The name of its dtype."""
    return "bfloat16" if array.dtype == BFLOAT16 else array.dtype.name


def is_safetensors(start: bytes) -> bool:
    """Whether a file's first nine bytes are a header's length and its opening brace."""
    return start[8:] == b"{" and int.from_bytes(start[:8], "little") <= MAX_HEADER_BYTES


def write_arrays(file: IO[bytes], arrays: Arrays, metadata: dict[str, str]) -> None:
    """Writes the header's length, the header, and the arrays, which are contiguous and little-endian."""
    header: dict[str, Any] = {"__metadata__": metadata}
    widest_first = sorted(arrays.items(), key=lambda item: -item[1].itemsize)  # so that each is aligned
    end = 0
    for name, array in widest_first:
        start, end = end, end + array.nbytes
        header[name] = {"dtype": CODES[array.dtype], "shape": array.shape, "data_offsets": [start, end]}
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    if len(text) > MAX_HEADER_BYTES:
        raise ValueError(f"save: all but the tensors must fit in {MAX_HEADER_BYTES:,} bytes, but takes {len(text):,}")
    write_all(file, memoryview(len(text).to_bytes(8, "little") + text))
    for _, array in widest_first:
        write_all(file, array.reshape(-1).view(np.uint8).data)


def read_arrays(source: str | os.PathLike[str] | IO[bytes]) -> tuple[Arrays, dict[str, str]]:
    """The arrays and the metadata. Raises ValueError for a damaged file, and NotImplementedError for a foreign one."""
    import safetensors

    try:
        if not isinstance(source, str | os.PathLike):
            return _parse(source.read())
        with safetensors.safe_open(source, "np", backend="pread") as opened:
            names = opened.offset_keys()
            if all(opened.get_slice(name).get_dtype() in _DTYPES.keys() - {"BF16"} for name in names):
                return {name: opened.get_tensor(name) for name in names}, opened.metadata() or {}
        with open(source, "rb") as file:
            return _parse(file.read())
    except safetensors.SafetensorError as error:
        raise ValueError(str(error)) from None


def _parse(data: bytes) -> tuple[Arrays, dict[str, str]]:
    """The way that takes a second copy, but needs no path and gives the raw bytes of any dtype."""
    import safetensors

    arrays: Arrays = {}
    for name, entry in safetensors.deserialize(data):  # type: ignore[no-untyped-call]
        if entry["dtype"] not in _DTYPES:
            raise NotImplementedError(f"its tensor {name!r} has dtype {entry['dtype']}, which minigrad lacks")
        arrays[name] = np.frombuffer(entry["data"], _DTYPES[entry["dtype"]]).reshape(entry["shape"])
    header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
    metadata = header.pop("__metadata__", None) or {}
    return {name: arrays[name] for name in sorted(header, key=lambda name: header[name]["data_offsets"])}, metadata
