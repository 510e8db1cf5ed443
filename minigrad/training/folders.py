"""The folders that results go to. No earlier result is replaced unasked, and no file is ever half written."""

from __future__ import annotations

import itertools
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path
from typing import Any

import filelock

from minigrad._files import atomic_write
from minigrad.training.errors import RunError

RUN = "run.json"
CHECKPOINT = "checkpoint.safetensors"
WEIGHTS = "weights.safetensors"
INPUTS = "inputs.json"
CURVES = "curves.png"
OPTIMIZERS_FIGURE = "optimizers.png"
CONFUSION = "confusion.png"
MONITOR = "monitor.html"
MONITOR_NUMBERS = "monitor.csv"
METRICS = "metrics.json"
# In the order of removal: a folder that is half cleared must not look finished, nor hold another run's checkpoint.
RESULTS = METRICS, RUN, CHECKPOINT, WEIGHTS, INPUTS, CURVES, OPTIMIZERS_FIGURE, CONFUSION, MONITOR, MONITOR_NUMBERS
LOCK = ".lock"


def lock(folder: Path) -> filelock.BaseFileLock:
    """Keeps other commands out of `folder` until the result is released or dropped, or this process dies."""
    held = filelock.FileLock(folder / LOCK, thread_local=False)
    try:
        held.acquire(blocking=False)
    except filelock.Timeout:
        raise RunError(f"{folder} is in use by another command. Wait for it, or use another --out.") from None
    return held


@contextmanager
def claiming(
    out: str | PathLike[str] | None, name: str, overwrite: bool
) -> Iterator[tuple[Path, filelock.BaseFileLock]]:
    """Creates and locks `out`, or else the first free runs/NAME-N.

    If the block fails, the lock is released, and a new folder that is still empty is removed.
    """
    folder = Path(os.path.expanduser(out)) if out is not None else None
    is_new = folder is None or not folder.exists()
    if folder is None:
        folder = _numbered_folder(name)
    elif not is_new and not folder.is_dir():
        raise RunError(f"--out must be a folder, but {folder} is a file")
    folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK):
        raise RunError(f"cannot write to {folder}")
    held = lock(folder)
    try:
        if (found := results_in(folder)) and not overwrite:
            resume = ", --resume to continue it" if RUN in found and METRICS not in found else ""
            raise RunError(
                f"{folder} already holds results ({', '.join(found)}). Use another --out{resume}, or --overwrite to "
                "replace them."
            )
        yield folder, held
    except BaseException:
        with suppress(OSError):
            if is_new and os.listdir(folder) == [LOCK]:
                (folder / LOCK).unlink()
                folder.rmdir()
        held.release()
        raise


@contextmanager
def output_folder(out: str | PathLike[str] | None, name: str, overwrite: bool = False) -> Iterator[Path]:
    """The folder of `claiming`, locked for the length of the block."""
    with claiming(out, name, overwrite) as (folder, held):
        yield folder
    held.release()


def _numbered_folder(name: str) -> Path:
    Path("runs").mkdir(exist_ok=True)
    for number in itertools.count(1):
        folder = Path("runs", f"{name}-{number}")
        with suppress(FileExistsError):
            folder.mkdir()  # fails if another process was first
            break
    return folder


def results_in(folder: Path) -> list[str]:
    """The names of the results that `folder` holds."""
    return [name for name in RESULTS if (folder / name).exists()]


def clear_results(folder: Path) -> None:
    """Removes the files that a command writes, and no others."""
    for name in RESULTS:
        (folder / name).unlink(missing_ok=True)


def write_json(path: Path, value: Any) -> None:
    """Writes `value` atomically."""
    with atomic_write(path) as file:
        file.write(json.dumps(value, indent=2, allow_nan=False).encode() + b"\n")


def read_json(path: Path, *required: str) -> dict[str, Any]:
    """The object in a JSON file, which must have the `required` keys."""
    try:
        contents = dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError, RecursionError) as error:
        raise RunError(f"{path} is damaged: {error}") from error
    if missing := [key for key in required if key not in contents]:
        raise RunError(f"{path} is damaged: it lacks {', '.join(missing)}")
    return contents
