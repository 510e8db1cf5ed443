"""Lets `from torch.x import y` succeed where minigrad has no `y`, since programs import much that they never use.

What it binds raises at its first use. An import inside a `try` fails as usual, so that the program's fallback runs.
"""

from __future__ import annotations

import dis
import inspect
import itertools
from collections.abc import Iterator
from types import FrameType, ModuleType
from typing import Any

from minigrad.compat.stand_ins import Lacking, as_pytorch

_REASON = "it can be imported, but not used"
_FAILURES = {"ImportError", "ModuleNotFoundError"}


class Unknown(Lacking):
    """It may stand for a constant, or for a base of classes that exist, so even a question about it raises."""

    def __bool__(cls, other: object = None) -> bool:
        cls()

    __instancecheck__ = __subclasscheck__ = __iter__ = __len__ = __str__ = __format__ = __bool__  # type: ignore[assignment]

    def __setattr__(cls, name: str, value: object) -> None:
        """A patch or a setting would change nothing, unless it is of the program's own subclass."""
        if "path" in vars(cls) and not name.startswith(("__", "_abc_")) and not isinstance(value, Unknown):
            cls()
        super().__setattr__(name, value)

    def __eq__(cls, other: object) -> bool:
        return bool(cls) if isinstance(other, int | float | str) else cls is other

    __hash__ = type.__hash__


class UnknownModule(ModuleType):
    """It holds only its submodules, since a setting that the program gave it would change nothing."""

    def __setattr__(self, name: str, value: object) -> None:
        if not name.startswith("__") and not isinstance(value, ModuleType):
            raise NotImplementedError(f"minigrad lacks {as_pytorch(self.__name__)}: {_REASON}")
        super().__setattr__(name, value)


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
    frames = list(_programs_frames())
    importing = list(itertools.takewhile(_is_importing, frames))
    # Nearly every program runs inside some `try`, so one around a call counts only if its code expects this failure.
    expecting = [frame for frame in frames if _FAILURES.intersection(frame.f_code.co_names)]
    if not importing or any(map(_is_guarded, importing + expecting)):
        return "", ""
    steps = [step for step in dis.Bytecode(frames[0].f_code) if step.offset <= frames[0].f_lasti]
    source = next(step.argval for step in reversed(steps) if step.opname == "IMPORT_NAME")
    return source, steps[-1].argval if steps[-1].opname == "IMPORT_FROM" else ""


def _is_importing(frame: FrameType) -> bool:
    return dis.opname[frame.f_code.co_code[frame.f_lasti]] in ("IMPORT_NAME", "IMPORT_FROM")


def _is_guarded(frame: FrameType) -> bool:
    blocks = dis.Bytecode(frame.f_code).exception_entries  # type: ignore[attr-defined]
    return any(block.start <= frame.f_lasti < block.end for block in blocks)


def _programs_frames() -> Iterator[FrameType]:
    """From the innermost, without those that carry an import out or that started the program."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        name = str(frame.f_globals.get("__name__"))
        if not name.startswith(("importlib", "minigrad.compat", "minigrad._", "minigrad.run")) and name != "minigrad":
            yield frame
        if name == "__main__" and frame.f_code.co_name == "<module>":
            return
