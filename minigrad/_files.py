"""Writing files so that a crash or a full disk at any moment leaves either the old one or the new one."""

from __future__ import annotations

import contextlib
import errno
import io
import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import IO


@contextlib.contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """Opens a new binary file, which takes the place of `path` if the block ends without an error.

    A link keeps pointing at the file, and the file keeps its owner and permissions.
    """
    path = Path(path)
    old = path.stat() if path.exists() else None
    if old is not None and not stat.S_ISREG(old.st_mode):  # a pipe or a device is written, never replaced
        with path.open("wb") as file:
            yield file
        return
    if old is not None and not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))

    target = path.resolve()
    draft = target.with_name(f".minigrad-{os.urandom(8).hex()}.tmp")
    try:
        with draft.open("xb") as file:
            if old is not None:
                _take_over(draft, old)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except BaseException as error:
        with contextlib.suppress(OSError):
            draft.unlink()
        if isinstance(error, OSError) and error.errno and error.filename in (None, str(draft)):
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise
    _sync_folder(target.parent)


def write_all(file: IO[bytes], data: memoryview) -> None:
    """An unbuffered file may take only a part of what it is given."""
    while len(data):
        count: int | None = file.write(data)
        if not isinstance(file, io.RawIOBase):
            return
        if not count:
            raise BlockingIOError(errno.EAGAIN, f"the file took none of the last {len(data):,} bytes")
        data = data[count:]


def _take_over(draft: Path, old: os.stat_result) -> None:
    """Only root may give a file away, and not every file system has owners and permissions."""
    for owner, group in (-1, old.st_gid), (old.st_uid, -1):
        with contextlib.suppress(OSError):
            os.chown(draft, owner, group)
    with contextlib.suppress(OSError):
        draft.chmod(stat.S_IMODE(old.st_mode))


def _sync_folder(folder: Path) -> None:
    """Makes the renaming itself survive a power cut, where the file system allows that."""
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
