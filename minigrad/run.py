"""Runs an unmodified PyTorch script, with `torch` and `torchvision` resolving to minigrad."""

from __future__ import annotations

import importlib
import os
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
from minigrad._missing import missing_name
from minigrad._tensor import Tensor
from minigrad.compat import classes, stand_ins, torchviz
from minigrad.compat.version import INTERFACE_VERSION, vision_version

_STARTUP = str(Path(__file__).parent / "compat" / "startup")
_AS_PYTORCH = "torch", INTERFACE_VERSION


class _TorchAliases(Aliases):
    def find_spec(self, name: str, path: object = None, target: object = None) -> Any:
        return torchviz.find_spec(path) if name == torchviz.MODULE else super().find_spec(name, path, target)

    def exec_module(self, module: Any) -> None:
        super().exec_module(module)
        _consult_the_tables()

    def find_distributions(self, context: Any) -> list[Any]:
        """Packages ask `importlib.metadata` whether there is a PyTorch, and which."""
        from importlib.metadata import Distribution

        class Installed(Distribution):
            def read_text(self, filename: str) -> str | None:
                version = INTERFACE_VERSION if context.name == "torch" else vision_version()
                return f"Name: {context.name}\nVersion: {version}\n" if filename == "METADATA" else None

            def locate_file(self, path: Any) -> Any:
                return Path(__file__).parent.parent / path

        return [Installed()] if context.name in self.targets else []


_ALIASES = _TorchAliases({"torchvision": "minigrad.vision", "torch": "minigrad"})


def real_torch() -> Any:
    """Imports PyTorch itself, for checks that compare with it. Raises ImportError rather than return minigrad."""
    # PyTorch imports parts of itself as it runs, so it cannot work in a process where its name means minigrad.
    is_below_run = _STARTUP in sys.path
    if is_below_run or _ALIASES in sys.meta_path or sys.modules.get("torch") is sys.modules["minigrad"]:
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
    with _as_the_program([str(path), *args], Path(path).resolve().parent):
        runpy.run_path(str(Path(path).absolute()), run_name="__main__")


def run_module(name: str, args: Sequence[str] = ()) -> None:
    """The same for `python -m name args...`."""
    with _as_the_program(["-m", *args], Path.cwd()):
        runpy.run_module(name, run_name="__main__", alter_sys=True)


@contextmanager
def _as_the_program(argv: list[str], folder: Path) -> Iterator[None]:
    saved = sys.argv, sys.path
    sys.argv, sys.path = argv, [str(folder), *sys.path]
    try:
        with as_torch():
            yield
    except Exception as error:
        if name := _lacking_name(error):
            error.add_note(f"minigrad lacks {name}. `minigrad run --check PATH` lists all that a program would miss.")
        error.with_traceback(_from_script(error.__traceback__))
        sys.excepthook(type(error), error, error.__traceback__)
        raise SystemExit(1) from None
    finally:
        sys.argv, sys.path = saved


@contextmanager
def as_torch() -> Iterator[None]:
    """Within the block, importing `torch`, `torchvision` or any of their submodules gives minigrad's.

    So it does in any Python process that inherits the environment.
    """
    hidden, python_path = _remove_torch_modules(), os.environ.get("PYTHONPATH")
    outer = _begin()
    try:
        yield
    finally:
        _speak_as(outer)
        sys.meta_path.remove(_ALIASES)
        _remove_torch_modules()
        sys.modules.update(hidden)
        os.environ.pop("PYTHONPATH", None)
        os.environ.update({} if python_path is None else {"PYTHONPATH": python_path})


def stay_as_torch() -> None:
    """`as_torch`, for the rest of the process."""
    if _ALIASES in sys.meta_path:
        return
    if sys.modules.get("torch", sys.modules["minigrad"]) is not sys.modules["minigrad"]:
        raise ImportError("PyTorch has been imported already; restart Python, and import minigrad.as_torch first")
    _begin()


def _begin() -> tuple[str, str]:
    sys.meta_path.insert(0, _ALIASES)
    folders = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    os.environ["PYTHONPATH"] = os.pathsep.join([_STARTUP, *(each for each in folders if each not in ("", _STARTUP))])
    _consult_the_tables()
    return _speak_as(_AS_PYTORCH)


def _consult_the_tables() -> None:
    """Lets the modules that are loaded answer for the names that compat/ has for them."""
    for name, module in list(sys.modules.items()):
        if name.startswith("minigrad.") and "__getattr__" not in vars(module):
            vars(module)["__getattr__"] = missing_name(module.__name__)


def _speak_as(identity: tuple[str, str]) -> tuple[str, str]:
    """Sets the library's name in reprs, and its version. Returns what they were."""
    package: Any = sys.modules["minigrad"]
    outer = _types.library_name, package.__version__
    _types.library_name, package.__version__ = identity
    classes.speak_as(identity[0])
    return outer


def _remove_torch_modules() -> dict[str, ModuleType]:
    return {name: sys.modules.pop(name) for name in list(sys.modules) if _ALIASES.target_of(name)}


def _their_name(name: str) -> str | None:
    return stand_ins.as_pytorch(name) if name.partition(".")[0] == "minigrad" else None


def _lacking_name(error: Exception) -> str | None:
    """PyTorch's name for what `error` failed to find in minigrad, if that is what it is about."""
    if isinstance(error, AttributeError) and error.name:
        if isinstance(error.obj, ModuleType):
            owner = _their_name(error.obj.__name__)
        else:
            owner = "torch.Tensor" if error.obj is Tensor or isinstance(error.obj, Tensor) else None
        return owner and f"{owner}.{error.name}"
    if isinstance(error, ModuleNotFoundError) and str(error).endswith("is not a package"):  # raised before the hook
        return error.name if _ALIASES.target_of(error.name or "") else None
    if isinstance(error, ImportError) and (found := re.match(r"cannot import name '(\w+)'", str(error))):
        owner = _their_name(error.name or "")
        return owner and f"{owner}.{found[1]}"
    return None


def _from_script(traceback: TracebackType | None) -> TracebackType | None:
    """Leaves out the frames that only started the script."""
    while traceback and traceback.tb_frame.f_globals.get("__name__") in (__name__, "runpy", "contextlib"):
        traceback = traceback.tb_next
    return traceback
