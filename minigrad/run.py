"""Runs an unmodified PyTorch script, with `torch` and `torchvision` resolving to minigrad."""

from __future__ import annotations

import importlib
import re
import runpy
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from types import ModuleType, TracebackType
from typing import Any

from minigrad import _types
from minigrad._aliases import Aliases
from minigrad._tensor import Tensor
from minigrad.compat.version import INTERFACE_VERSION
from minigrad.nn import Module

_OURS = {"torchvision": "minigrad.vision", "torch": "minigrad"}
_ALIASES = Aliases(_OURS)
_AS_PYTORCH = "torch", INTERFACE_VERSION

# Any other name that a module lacks is more likely the script's own mistake.
_LACKING_MODULE_METHODS = (
    "bfloat16", "half", "share_memory", "to_empty", "register_state_dict_pre_hook", "register_state_dict_post_hook",
    "register_load_state_dict_pre_hook", "register_load_state_dict_post_hook",
)  # fmt: skip


def real_torch() -> Any:
    """Imports PyTorch itself, for checks that compare with it. Raises ImportError rather than return minigrad."""
    # PyTorch imports parts of itself as it runs, so it cannot work in a process where its name means minigrad.
    if _ALIASES in sys.meta_path or sys.modules.get("torch") is sys.modules["minigrad"]:
        raise ImportError(
            "this check needs the real PyTorch, but under `minigrad run` the name `torch` means minigrad, which would "
            "be compared with itself. Import minigrad by its own name and run the script with `python`."
        )
    try:
        return importlib.import_module("torch")
    except ModuleNotFoundError as error:
        raise ImportError("this check needs PyTorch, which is not installed: run `pip install torch`") from error


def run_script(path: str | PathLike[str], args: Sequence[str] = ()) -> None:
    """Runs a script as `python path args...` would. If it fails, prints its traceback and raises SystemExit(1)."""
    if not Path(path).is_file():
        raise FileNotFoundError(f"cannot run {str(path)!r}: there is no such file")
    saved = sys.argv, sys.path
    sys.argv, path = _Arguments([str(path), *args]), Path(path).absolute()
    sys.path = [str(Path(path).resolve().parent), *sys.path]
    try:
        with as_torch():
            runpy.run_path(str(path), run_name="__main__")
    except Exception as error:
        if name := _lacking_name(error):
            error.add_note(f"minigrad lacks {name}. See docs/pytorch.md for the part of PyTorch that it offers.")
        error.with_traceback(_from_script(error.__traceback__, str(path)))
        sys.excepthook(type(error), error, error.__traceback__)
        raise SystemExit(1) from None
    finally:
        sys.argv, sys.path = saved


@contextmanager
def as_torch() -> Iterator[None]:
    """Within the block, importing `torch`, `torchvision` or any of their submodules gives minigrad's."""
    hidden = _remove_torch_modules()
    sys.meta_path.insert(0, _ALIASES)
    outer = _speak_as(_AS_PYTORCH)
    try:
        yield
    finally:
        _speak_as(outer)
        sys.meta_path.remove(_ALIASES)
        _remove_torch_modules()
        sys.modules.update(hidden)


def _speak_as(identity: tuple[str, str]) -> tuple[str, str]:
    """Sets the library's name in reprs, and its version. Returns what they were."""
    package: Any = sys.modules["minigrad"]
    outer = _types.library_name, package.__version__
    _types.library_name, package.__version__ = identity
    return outer


def _remove_torch_modules() -> dict[str, ModuleType]:
    return {name: sys.modules.pop(name) for name in list(sys.modules) if _ALIASES.target_of(name)}


def _their_name(name: str) -> str | None:
    for theirs, ours in _OURS.items():
        if f"{name}.".startswith(f"{ours}."):
            return theirs + name.removeprefix(ours).replace(".compat", "")
    return None


class _Arguments(list[str]):
    """`sys.argv`, which multiprocessing sends to a spawned child before the child imports the script again.

    Unpickling it installs the hook there, so that the child does not quietly compute with PyTorch.
    """

    def __reduce__(self) -> tuple[Any, ...]:
        return _arguments_in_child, (list(self),)


def _arguments_in_child(arguments: list[str]) -> _Arguments:
    if _ALIASES not in sys.meta_path:
        sys.meta_path.insert(0, _ALIASES)
        _speak_as(_AS_PYTORCH)
    return _Arguments(arguments)


def _lacking_name(error: Exception) -> str | None:
    """PyTorch's name for what `error` failed to find in minigrad, if that is what it is about."""
    if isinstance(error, AttributeError) and error.name:
        if isinstance(error.obj, ModuleType):
            owner = _their_name(error.obj.__name__)
        elif isinstance(error.obj, Module):
            owner = "torch.nn.Module" if error.name in _LACKING_MODULE_METHODS else None
        else:
            owner = "torch.Tensor" if error.obj is Tensor or isinstance(error.obj, Tensor) else None
        return owner and f"{owner}.{error.name}"
    if isinstance(error, ModuleNotFoundError) and str(error).endswith("is not a package"):  # raised before the hook
        return error.name if _ALIASES.target_of(error.name or "") else None
    if isinstance(error, ImportError) and (found := re.match(r"cannot import name '(\w+)'", str(error))):
        owner = _their_name(error.name or "")
        return owner and f"{owner}.{found[1]}"
    return None


def _from_script(traceback: TracebackType | None, path: str) -> TracebackType | None:
    """Leaves out the frames that only started the script."""
    while traceback and traceback.tb_frame.f_code.co_filename != path:
        traceback = traceback.tb_next
    return traceback
