"""Reads the files of a dataset, loose or in a tar archive, without trusting the sizes that they claim."""

from __future__ import annotations

import contextlib
import lzma
import os
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import IO, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

MAX_FILE_BYTES = 512 << 20
MAX_ARCHIVE_BYTES = 256 << 20  # once decompressed; CIFAR takes under 200 MB
MAX_ARCHIVE_MEMBERS = 1000
MAX_TAR_HEADER_BYTES = 64 << 10
CHUNK_BYTES = 1 << 20

Bytes = NDArray[np.uint8]
Root = str | os.PathLike[str]
T = TypeVar("T")

# Parses an open file of the given size, and raises ValueError with the cause if it cannot.
Parser = Callable[[IO[bytes], int], T]

_READ_ERRORS = (
    OSError,
    ValueError,
    EOFError,
    MemoryError,
    RecursionError,
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
)


class DatasetError(RuntimeError):
    """A dataset is missing or damaged, or could not be downloaded. The message names the file and the cause."""


@contextlib.contextmanager
def reading(name: object) -> Iterator[None]:
    """Turns whatever goes wrong with a file into a DatasetError that names it."""
    try:
        yield
    except _READ_ERRORS as error:
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise DatasetError(f"cannot read {name}: {cause}") from error


def check_size(size: int, limit: int = MAX_FILE_BYTES) -> None:
    """Refuses a size before anything is allocated for it."""
    if not 0 <= size <= limit:
        raise ValueError(f"a size of {size:,} bytes is outside the limit of {limit:,}")


def read_bytes(stream: IO[bytes], count: int, limit: int = MAX_FILE_BYTES) -> Bytes:
    """Exactly `count` bytes. They come in chunks, since a decompressor would otherwise hold a second copy."""
    check_size(count, limit)
    result = np.empty(count, np.uint8)
    done = 0
    while done < count:
        chunk = stream.read(min(CHUNK_BYTES, count - done))
        if not chunk:
            raise ValueError(f"it is truncated: it ends {count - done:,} bytes early")
        result[done : done + len(chunk)] = np.frombuffer(chunk, np.uint8)
        done += len(chunk)
    return result


def parse_file(path: Path, parser: Parser[T], limit: int = MAX_FILE_BYTES) -> T:
    """What `parser` makes of one file."""
    with reading(path), path.open("rb") as stream:
        size = path.stat().st_size
        check_size(size, limit)
        return parser(stream, size)


class _BoundedMember(tarfile.TarInfo):
    """Checks each header, before tarfile follows it or loads the long name that it announces."""

    def _proc_member(self, archive: tarfile.TarFile) -> Any:
        check_size(self.size, MAX_FILE_BYTES if self.isreg() else MAX_TAR_HEADER_BYTES)
        check_size(self.offset + self.size, MAX_ARCHIVE_BYTES)
        return super()._proc_member(archive)  # type: ignore[misc]


def parse_archive(path: Path, parsers: Mapping[str, Parser[T]]) -> dict[str, T]:
    """Parses the members whose file names are listed, in one pass. Their folders are ignored and nothing is written."""
    results = {}
    with reading(path):
        try:
            archive = tarfile.open(path, tarinfo=_BoundedMember)  # noqa: SIM115
        except tarfile.ReadError:
            raise ValueError("it is not a tar archive, or its start is damaged") from None
        with archive:
            for count, member in enumerate(archive, 1):
                if count > MAX_ARCHIVE_MEMBERS:
                    raise ValueError(f"it has more than {MAX_ARCHIVE_MEMBERS:,} members")
                check_size(member.size)  # an extended header may have replaced the size
                check_size(member.offset_data + member.size, MAX_ARCHIVE_BYTES)
                name = PurePosixPath(member.name).name
                if member.isreg() and name in parsers and (stream := archive.extractfile(member)):
                    with reading(f"{member.name} in {path}"):
                        results[name] = parsers[name](stream, member.size)
            archive.fileobj.read(CHUNK_BYTES)  # gzip checks its checksum only on reaching the end
    return results
