"""PyTorch's two formats. Each has a pickle whose tensors refer to storages by key, and the storages' bytes.

The usual one is a zip archive of `data.pkl` and `data/KEY`. The legacy one, which is only read, is five pickles and
then each storage's length and elements.
"""

from __future__ import annotations

import copy
import functools
import io
import json
import os
import pickle
import struct
import zipfile
from collections.abc import Callable
from typing import IO, Any

from zlib_ng.zlib_ng import crc32

from minigrad import ops
from minigrad._files import write_all
from minigrad._tensor import Tensor
from minigrad._types import dtype
from minigrad.serialization.allowed import Refused
from minigrad.serialization.pickling import Pickled, pickled
from minigrad.serialization.unpickling import Options, skim, unpickle

START_BYTES = 512  # enough to tell the formats apart
ALIGNMENT = 64  # of each storage in the archive, so that PyTorch can map it
CHUNK_BYTES = 1 << 18
MAX_INFLATION, FREE_BYTES = 20, 16 << 20  # how much more than its own size a compressed archive may hold

_ZIP_MAGIC, _LOCAL_HEADER = b"PK\x03\x04", struct.Struct("<4s22xHH")
_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
_BASES_RECORD = "minigrad/bases.json"


def prepare(obj: object, pickle_module: Any, protocol: int) -> Callable[[IO[bytes]], None]:
    """Pickles the object, and returns a function that writes it."""
    return functools.partial(_write, pickled(obj, pickle_module, protocol))


class _Stream(io.RawIOBase):
    """Makes `zipfile` write straight through, which suits any file, and notice a short write."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file, self.position = file, 0

    def write(self, data: Any) -> int:
        write_all(self.file, memoryview(data))
        self.position += len(data)
        return len(data)

    def tell(self) -> int:
        return self.position


def _write(contents: Pickled, file: IO[bytes]) -> None:
    stream: Any = _Stream(file)
    with zipfile.ZipFile(stream, "w") as archive:

        def add(name: str, data: bytes | memoryview) -> None:
            """`archive.open` would do this in several writes, and with a slower CRC."""
            member = zipfile.ZipInfo(f"archive/{name}")
            member.header_offset, member.CRC, member.external_attr = stream.position, crc32(data), 0o600 << 16
            member.file_size = member.compress_size = len(data)
            is_large = len(data) > zipfile.ZIP64_LIMIT // 2
            padding = -(stream.position + _LOCAL_HEADER.size + len(member.filename) + 4 + 20 * is_large) % ALIGNMENT
            member.extra = struct.pack("<2sH", b"FB", padding) + bytes(padding)
            stream.write(member.FileHeader(is_large))
            stream.write(data)
            archive.filelist.append(member)
            archive.start_dir = stream.position

        add("data.pkl", contents.data)
        add("byteorder", b"little")
        for key, elements in enumerate(contents.storages):
            add(f"data/{key}", _bytes_of(elements.cpu()))
        add("version", b"3\n")
        if contents.bases:
            add(_BASES_RECORD, json.dumps(contents.bases).encode())
    if hasattr(file, "flush"):
        file.flush()


def read(file: IO[bytes], start: bytes, options: Options) -> Any:
    """The object in a file that begins with `start`."""
    position = file.tell()
    size = file.seek(0, os.SEEK_END) - position
    file.seek(position)
    if start.startswith(_ZIP_MAGIC):
        return _read_archive(file, size, options)
    if _LEGACY_MAGIC.to_bytes(10, "little") in start[:24] or start.startswith(b"L%d" % _LEGACY_MAGIC):
        return _read_legacy(file, size, options)
    if start.startswith(b"version https://git-lfs"):
        raise Refused("it is only a pointer to the real file; fetch that with `git lfs pull`")
    if start[257:262] == b"ustar" or start.startswith(b"\x1f\x8b"):
        raise Refused("it is a tar or gzip archive; unpack it, or if PyTorch 0.1 wrote it, save it again with PyTorch")
    if start.startswith(pickle.PROTO) and start[1:2] in (b"\2", b"\3", b"\4", b"\5"):
        raise Refused("it is damaged, or a plain pickle, which `pickle.load` opens if you trust it")
    raise ValueError(f"it starts with {start[:16]!r}" if start else "it is empty")


def _read_archive(file: IO[bytes], size: int, options: Options) -> Any:
    end = file.tell() + size
    with zipfile.ZipFile(file) as archive:
        members = {member.filename.partition("/")[2]: member for member in archive.infolist()}
        if min((member.header_offset for member in archive.infolist()), default=-1) != end - size:
            raise ValueError("it has several archives in a row, or none")
        if "constants.pkl" in members:
            raise NotImplementedError("it is a TorchScript program; save the model's state_dict() with PyTorch instead")
        if sum(member.file_size for member in members.values()) > FREE_BYTES + MAX_INFLATION * size:
            raise Refused(f"it is damaged, or unpacks to more than {MAX_INFLATION} times its size; zip it with -0")

        def checked(name: str) -> zipfile.ZipInfo:
            member = members[name]
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise ValueError(f"its record {name} has an unknown compression")
            if not 0 <= member.header_offset <= end - member.compress_size:
                raise ValueError(f"its record {name} is not inside the file")
            return member

        def record(name: str, default: bytes | None = None) -> bytes:
            if name not in members and default is not None:
                return default
            member = checked(name)
            _read_record(archive, file, member, memoryview(data := bytearray(member.file_size)))
            return bytes(data)

        @functools.cache
        def storage(kind: dtype, key: str, saved_on: str, count: int) -> Tensor:
            if count * kind.itemsize != members[f"data/{key}"].file_size or key in used:
                raise ValueError(f"its storage {key:.40} has the wrong size")
            used.add(key)
            fill = functools.partial(_read_record, archive, file, checked(f"data/{key}"))
            return options.place(_filled(count, kind, fill), saved_on)

        if record("byteorder", b"little") != b"little":
            raise NotImplementedError("it is damaged, or was saved on a big-endian machine")
        used: set[str] = set()
        data, bases = record("data.pkl"), json.loads(record(_BASES_RECORD, b"{}"))
        return unpickle(io.BytesIO(data), len(data), options, lambda name: storage(*_reference(name)), bases)


def _read_record(archive: zipfile.ZipFile, file: IO[bytes], member: zipfile.ZipInfo, target: memoryview) -> None:
    """An uncompressed record goes straight to its place. `zipfile` would copy it twice, and has a slower CRC."""
    expected = member.CRC  # PyTorch can be told to compute none, and then writes 0
    if member.compress_type == zipfile.ZIP_STORED:
        file.seek(member.header_offset)
        magic, name_length, extra_length = _LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))
        if magic != _ZIP_MAGIC or member.compress_size != member.file_size:
            raise ValueError(f"its record {member.filename:.80} has a bad header")
        file.seek(name_length + extra_length, os.SEEK_CUR)
        found = _read_into(target, file)
    else:
        unchecked = copy.copy(member)
        del unchecked.CRC
        with archive.open(unchecked) as stream:
            found = _read_into(target, stream)
    if expected not in (0, found):
        raise ValueError(f"its record {member.filename:.80} has a bad CRC")


def _read_legacy(file: IO[bytes], size: int, options: Options) -> Any:
    """The elements follow the pickle, which alone has their sizes. So it is skimmed first, for its references."""
    end, sizes = file.tell() + size, dict[str, int]()

    def note(reference: Any) -> None:
        if reference[0] != "module":
            kind, key, _, count = _reference(reference)
            sizes.setdefault(key, count * kind.itemsize)

    for _ in ("magic number", "version", "machine"):
        skim(file, size, options, note)
    start = file.tell()
    skim(file, size, options, note)
    position, places = 0, {}
    keys = unpickle(file, size, options, note)
    if type(keys) is not list or not all(type(key) is str for key in keys):
        raise ValueError("its list of storages is wrong")
    for key in keys:
        places[key], position = file.tell() + position, position + 8 + sizes[key]
    if (last := file.tell() + position) > end or len(keys) != len(sizes):
        raise ValueError("it is truncated")

    @functools.cache
    def storage(kind: dtype, key: str, saved_on: str, count: int) -> Tensor:
        back = file.tell()
        file.seek(places.pop(key))
        if int.from_bytes(file.read(8), "little") != count or count * kind.itemsize != sizes[key]:
            raise ValueError(f"its storage {key:.40} has the wrong size")
        elements = _filled(count, kind, lambda target: _read_into(target, file))
        file.seek(back)
        return options.place(elements, saved_on)

    def resolve(reference: Any) -> Any:
        if reference[0] == "module":  # a class, with its source
            return reference[1]
        whole = storage(*_reference(reference))
        return whole if reference[5] is None else whole.narrow(0, *reference[5][1:])

    file.seek(start)
    obj = unpickle(file, size, options, resolve)
    file.seek(last)
    return obj


def _reference(reference: Any) -> tuple[dtype, str, str, int]:
    """A storage's dtype, key, device and number of elements."""
    match reference:
        case "storage", dtype() as kind, str(key), str(saved_on), int(count), *_ if count >= 0:
            return kind, key, saved_on, count
    raise ValueError("it refers to an impossible storage")


def _bytes_of(elements: Tensor) -> memoryview:
    return elements.view(ops.uint8).numpy().data


def _read_into(target: memoryview, stream: Any) -> int:
    """Returns the CRC, for which each chunk is read again while it is still in the cache."""
    crc = 0
    while len(target):
        if not (count := stream.readinto(target[:CHUNK_BYTES])):
            raise ValueError("it is truncated")
        crc, target = crc32(target[:count], crc), target[count:]
    return crc


def _filled(count: int, kind: dtype, fill: Callable[[memoryview], object]) -> Tensor:
    elements = ops.empty(count, dtype=kind, device="cpu")
    fill(_bytes_of(elements))
    if kind is ops.bool:
        elements.view(ops.uint8).clamp_(max=1)  # kernels rely on each byte being 0 or 1
    return elements
