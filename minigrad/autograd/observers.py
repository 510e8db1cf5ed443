"""Watching the engine's tape from Python. The engine reports to one object per thread, which tells each observer."""

from __future__ import annotations

import functools
import linecache
import os
import sys
import threading
from collections.abc import Sequence
from types import FrameType
from typing import Any, NamedTuple

from minigrad import _C
from minigrad._tensor import Tensor

Tensors = tuple[Tensor | None, ...]

_files_of_cells: dict[str, str] = {}


class Source(str):
    """A place in the user's program. It is the text "file:line", with the parts as attributes.

    In a notebook it is such as "Cell In[3]:2".
    """

    @property
    def file(self) -> str:
        """The path of the file."""
        name = self.rpartition(":")[0]
        return _files_of_cells.get(name, name)

    @property
    def line(self) -> int:
        """The line's number, or 0 if it is not known."""
        return int(self.rpartition(":")[2] or 0)

    @property
    def text(self) -> str:
        """The code on that line, if the file can be read."""
        return linecache.getline(self.file, self.line).strip()

    @property
    def short(self) -> str:
        """The place without its folder."""
        return os.path.basename(self)

    @property
    def quote(self) -> str:
        """The line of code, to end a message with."""
        return f"\n    {self.text}" if self.text else ""


@functools.cache
def _is_library(module: object) -> bool:
    """The bundled models count as the user's code."""
    package, _, rest = str(module).partition(".")
    return package in ("minigrad", "contextlib", "copy") and not rest.startswith(("models", "study.lenet_step"))


def user_frame() -> FrameType | None:
    """The innermost frame that is not the library's."""
    frame: FrameType | None = sys._getframe(1)
    while frame and _is_library(frame.f_globals.get("__name__")):
        frame = frame.f_back
    return frame


def source_of(frame: FrameType | None) -> Source:
    """The line that the frame is running."""
    if frame is None:
        return Source()
    name = frame.f_code.co_filename
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if cell := shell and shell.compile.format_code_name(name):  # A kernel compiles a cell as a temporary file.
        _files_of_cells[" ".join(cell)], name = name, " ".join(cell)
    return Source(f"{name}:{frame.f_lineno}")


def module_paths(running: Sequence[Any]) -> dict[int, str]:
    """By id, the paths of the running modules' members, counted from the outermost, which comes first.

    A module that is no child of the outermost, such as a loss, goes by the name of its class.
    """
    paths: dict[int, str] = {}
    for depth, module in enumerate(running):
        if id(module) not in paths:
            prefix = f"{paths[id(running[depth - 1])]}.{type(module).__name__}".lstrip(".") if depth else ""
            for members in module.named_modules(prefix=prefix), module.named_parameters(prefix):
                paths = {id(member): path for path, member in members} | paths
            paths = {id(buffer): path for path, buffer in module.named_buffers(prefix)} | paths
    return paths


def writes_in_place(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Whether a call of the op or the operator `name` writes to its first argument."""
    if name.startswith("__"):
        return name == "__setitem__" or (name.startswith("__i") and len(args) == 2)
    return name.endswith("_") or kwargs.get("inplace") is True


class Turn(NamedTuple):
    """A backward pass has applied one entry's rule."""

    node: _C.Entry
    number: int  # of the pass
    has_targets: bool
    grad_outputs: Tensors
    grad_inputs: Tensors


class Observer:
    """Hears of this thread's entries and backward steps while it is watching.

    What `recorded` returns is its note on the entry, which lives as long as the entry does. An observer hears of the
    steps of an entry that has its note even after it has stopped watching.
    """

    def recorded(self, node: _C.Entry, inputs: Tensors, outputs: Tensors, options: tuple[Any, ...]) -> Any:
        """An entry has joined the tape."""

    def saved(self, note: Any, total_bytes: int) -> None:
        """It has saved another tensor."""

    def before_step(self, node: _C.Entry, note: Any) -> None:
        """Backward has reached it."""

    def after_step(self, turn: Turn, note: Any) -> None:
        """Its rule has run."""

    def watch(self, is_on: bool) -> None:
        """Starts or stops watching this thread."""
        this_thread.observers = [other for other in this_thread.observers if other is not self] + [self] * is_on
        _C.set_observer(_unnoted, bool(this_thread.observers))


class _Thread(threading.local):
    observers: Sequence[Observer] = ()
    source: Source | None = None  # of the op that is running, if an observer has found it already


class _Notes:
    """What the engine calls, as the thread's observer or as an entry's watcher: see cpp/python/bind_study.cpp."""

    def __init__(self, notes: dict[Observer, Any]) -> None:
        self._notes = notes

    def source(self) -> str:
        return this_thread.source or source_of(user_frame())

    def recorded(self, *report: Any) -> _Notes | None:
        notes = {
            observer: note for observer in this_thread.observers if (note := observer.recorded(*report)) is not None
        }
        return _Notes(notes) if notes else None

    def saved(self, total_bytes: int) -> None:
        for observer, note in self._notes.items():
            observer.saved(note, total_bytes)

    def before_step(self, node: _C.Entry) -> None:
        for observer, note in (dict.fromkeys(this_thread.observers) | self._notes).items():
            observer.before_step(node, note)

    def after_step(self, *report: Any) -> None:
        turn = tuple.__new__(Turn, report)
        for observer, note in (dict.fromkeys(this_thread.observers) | self._notes).items():
            observer.after_step(turn, note)


this_thread, _unnoted = _Thread(), _Notes({})
