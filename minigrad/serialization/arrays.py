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

# The format's name for each dtype. It also has BF16, which NumPy lacks.
CODES = {np.dtype(bool): "BOOL"} | {
    np.dtype(f"<{kind}{size}"): f"{kind.upper()}{8 * size}"
    for kind, sizes in [("u", [1, 2, 4, 8]), ("i", [1, 2, 4, 8]), ("f", [2, 4, 8])]
    for size in sizes
}
_DTYPES = {code: dtype for dtype, code in CODES.items()}

_PICKLE_ADVICE = (
    "it looks like a pickle or an archive from torch.save, and opening one can run code. Convert it with PyTorch:\n"
    "    safetensors.torch.save_file(torch.load(OLD, weights_only=True), NEW)\n"
    "or, with PyTorch installed, use it as it is:\n"
    "    model.load_state_dict(torch.load(OLD, weights_only=True))"
)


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
            return _parse(_read_start(source) + source.read())
        with open(source, "rb") as file:
            start = _read_start(file)
            if file.seekable():
                with safetensors.safe_open(source, "np", backend="pread") as opened:
                    names = opened.offset_keys()
                    if all(opened.get_slice(name).get_dtype() in _DTYPES for name in names):
                        return {name: opened.get_tensor(name) for name in names}, opened.metadata() or {}
            return _parse(start + file.read())
    except safetensors.SafetensorError as error:
        raise ValueError(str(error)) from None


def _read_start(file: IO[bytes]) -> bytes:
    """The header's length and its opening brace, which tell a wrong file without reading all of it."""
    start = file.read(9)
    if start[8:] == b"{" and int.from_bytes(start[:8], "little") <= MAX_HEADER_BYTES:
        return start
    if start.startswith((b"PK\x03\x04", b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")):
        raise NotImplementedError(_PICKLE_ADVICE)
    raise ValueError(f"it starts with {start!r}" if start else "it is empty")


def _parse(data: bytes) -> tuple[Arrays, dict[str, str]]:
    """The way that takes a second copy, but needs no path and gives the raw bytes of any dtype."""
    import safetensors

    arrays: Arrays = {}
    for name, entry in safetensors.deserialize(data):  # type: ignore[no-untyped-call]
        if entry["dtype"] == "BF16":  # the upper half of a float32
            array = (np.frombuffer(entry["data"], "<u2").astype(np.uint32) << 16).view(np.float32)
        elif entry["dtype"] in _DTYPES:
            array = np.frombuffer(entry["data"], _DTYPES[entry["dtype"]])
        else:
            raise NotImplementedError(f"its tensor {name!r} has dtype {entry['dtype']}, which minigrad lacks")
        arrays[name] = array.reshape(entry["shape"])
    header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
    metadata = header.pop("__metadata__", None) or {}
    return {name: arrays[name] for name in sorted(header, key=lambda name: header[name]["data_offsets"])}, metadata
