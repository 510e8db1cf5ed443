"""Lets `from torch.x import y` succeed where minigrad has no `y`, since programs import much that they never use.

What it binds raises at its first use. An import inside a `try` fails as usual, so that the program's fallback runs.
"""

from __future__ import annotations

import dis
import inspect
import itertools
from collections.abc import Iterator
from types import FrameType
from typing import Any

from minigrad.compat.stand_ins import Lacking, as_pytorch

_REASON = "it can be imported, but not used"


class Unknown(Lacking):
    """It may stand for a constant, or for a base of classes that exist, so even a question about it raises."""

    def __bool__(cls, other: object = None) -> bool:
        cls()

    __instancecheck__ = __subclasscheck__ = __iter__ = __bool__

    def __eq__(cls, other: object) -> bool:
        return bool(cls) if isinstance(other, int | float | str) else cls is other

    __hash__ = type.__hash__


def is_module_wanted(module: str) -> bool:
    """Whether the program would stop now for lack of this one of minigrad's modules."""
    return f"{_statement()[0]}.".startswith(f"{as_pytorch(module)}.")


def stand_in(module: str, name: str) -> Any:
    """What to give for `module.name` if the program would stop now for lack of it, and otherwise None."""
    source, wanted = _statement()
    if name == "__path__" and source.startswith(f"{as_pytorch(module)}."):  # PyTorch's module is a package
        return []
    if wanted != name or source.partition(".")[0] not in ("torch", "torchvision"):
        return None
    return Unknown(name, (), {"path": f"{source}.{name}", "reason": _REASON})


def _statement() -> tuple[str, str]:
    """The module and the name that the program is importing. Empty if it is not, or if it would catch a failure."""
    found = "", ""
    for depth, frame in enumerate(_programs_frames()):
        if dis.opname[frame.f_code.co_code[frame.f_lasti]] not in ("IMPORT_NAME", "IMPORT_FROM"):
            break
        code = dis.Bytecode(frame.f_code)
        if any(block.start <= frame.f_lasti < block.end for block in code.exception_entries):  # type: ignore[attr-defined]
            return "", ""
        if depth == 0:
            steps = list(itertools.takewhile(lambda step, last=frame.f_lasti: step.offset <= last, code))  # type: ignore[misc]
            source = next(step.argval for step in reversed(steps) if step.opname == "IMPORT_NAME")
            found = source, steps[-1].argval if steps[-1].opname == "IMPORT_FROM" else ""
    return found


def _programs_frames() -> Iterator[FrameType]:
    """From the innermost, without those that carry an import out."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        name = str(frame.f_globals.get("__name__"))
        if not name.startswith(("importlib", "minigrad.compat", "minigrad._", "minigrad.run")) and name != "minigrad":
            yield frame
