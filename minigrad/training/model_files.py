"""The user's own model, named as FILE.py:CLASS. Whichever library the file imports, it can run on either."""

from __future__ import annotations

import builtins
import hashlib
import importlib
import inspect
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

import minigrad
from minigrad.training.errors import RunError, SettingsError

_PREFIX = "_model_files_"  # of the packages that stand for the files' folders
_RENAMED = {
    "minigrad": {"torchvision": "minigrad.vision", "torch": "minigrad"},
    "torch": {"minigrad.vision": "torchvision", "minigrad": "torch"},
}
_CLASS_COUNT = "num_classes", "n_classes", "classes", "num_outputs", "num_labels"
_CHANNEL_COUNT = "in_channels", "in_chans", "channels", "num_channels", "input_channels"


def is_file(model: str) -> bool:
    """Whether a --model names a file, and not one of the bundled models."""
    return ":" in model or model.endswith(".py")


def split(model: str) -> tuple[Path, str]:
    """The absolute path and the class's name. It reads nothing."""
    path, _, name = model.rpartition(":")
    if not path.endswith(".py") or not name.isidentifier():
        raise SettingsError(f"--model must name a file and a class in it, as in net.py:Net, but got {model!r}")
    return Path(os.path.expanduser(path)).resolve(), name


def build(model: str, library: Any = minigrad, classes: int = 0, channels: int = 0, dropout: float = 0.0) -> Any:
    """Runs the file, and calls its class or function with those of these numbers that it has a parameter for."""
    path, name = split(model)
    if not path.is_file():
        raise SettingsError(f"--model: there is no file {path}")
    with blaming(model, library, "could not be loaded"):
        module = _load(path, library.__name__)
    if not callable(kind := getattr(module, name, None)):
        names = [key for key, x in vars(module).items() if inspect.isclass(x) and x.__module__ == module.__name__]
        raise SettingsError(f"--model: {path} has no class {name}. It defines {', '.join(names) or 'none'}")
    parameters = inspect.signature(kind).parameters
    if dropout and "dropout" not in parameters:
        raise SettingsError(f"--dropout needs a parameter called dropout, which {name} lacks")
    offered = dict.fromkeys(_CLASS_COUNT, classes) | dict.fromkeys(_CHANNEL_COUNT, channels) | {"dropout": dropout}
    given = {key: value for key, value in offered.items() if key in parameters and value}
    for vague, exact in ("channels", "in_channels"), ("num_channels", "in_channels"):  # These may be a layer's width.
        if vague in given and (exact in given or parameters[vague].default not in (1, 3, inspect.Parameter.empty)):
            del given[vague]
    with blaming(model, library, "could not be built, given only num_classes, in_channels and dropout"):
        built = kind(**given)
    if not isinstance(built, library.nn.Module):
        raise SettingsError(f"--model: {name} must be an nn.Module, but it gave a {type(built).__name__}")
    return built


def check_fits(model: str, built: Any, shape: tuple[int, ...], classes: int) -> None:
    """Runs it once in eval mode, which also gives lazy layers their weights."""
    with blaming(model, minigrad, f"failed on images of shape {list(shape)}"), minigrad.no_grad():
        logits = built.eval()(minigrad.zeros(shape))
    built.train()
    if (got := list(logits.shape) if isinstance(logits, minigrad.Tensor) else type(logits).__name__) != [
        shape[0],
        classes,
    ]:
        raise SettingsError(
            f"--model: for {shape[0]} images of {classes} classes, {split(model)[1]} must return logits of shape "
            f"{[shape[0], classes]}, but it returned {got}. Give it a parameter called num_classes."
        )


@contextmanager
def blaming(model: str, library: Any, what: str) -> Iterator[None]:
    """Turns an error in the user's code into a message with its line."""
    path, name = split(model)
    try:
        yield
    except Exception as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if Path(f.filename).parent == path.parent]
        place = f"\n  at {frames[-1].filename}:{frames[-1].lineno}: {frames[-1].line}" if frames else ""
        raise SettingsError(
            f"--model: in {library.__name__}, {name} {what}: {type(error).__name__}: {error}{place}"
        ) from error


# A run's folder names the file, but it may have come from anyone, and opening it must not run code that it chose.


def _mark_of(model: str) -> Path:
    import pooch

    return Path(pooch.os_cache("minigrad"), "model_files", hashlib.sha256(os.fsencode(split(model)[0])).hexdigest())


def trust(model: str) -> None:
    """Remembers that this user has named the file."""
    if is_file(model):
        with suppress(OSError):
            (mark := _mark_of(model)).parent.mkdir(parents=True, exist_ok=True)
            mark.touch()


def require_trust(model: str, folder: Path) -> None:
    """For a model that only a run's folder has named."""
    if is_file(model) and not _mark_of(model).exists():
        raise RunError(
            f"the model of {folder} is the Python code in {model!r}, which you have not used here before. If you trust "
            "it, name it with --model FILE.py:CLASS."
        )


def _load(path: Path, library: str) -> ModuleType:
    """The file's folder becomes a package of its own for each library, so that files beside it can be imported too."""
    key = hashlib.sha256(os.fsencode(path) + path.read_bytes()).hexdigest()[:12]
    package = f"{_PREFIX}{library}_{key}"
    if package not in sys.modules:
        sys.modules[package] = ModuleType(package)
        sys.modules[package].__path__ = [str(path.parent)]
        if _Finder not in sys.meta_path:
            sys.meta_path.insert(0, _Finder)
    if (name := f"{package}.{path.stem.replace('.', '_')}") not in sys.modules:
        module = sys.modules[name] = ModuleType(name)
        module.__file__, module.__package__ = str(path), package
        try:
            _Loader(name, str(path)).exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name.startswith(_PREFIX) else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path)
        return spec


class _Loader(SourceFileLoader):
    """Runs a file with an `import` statement of its own, so that the rest of the process keeps both libraries."""

    def exec_module(self, module: ModuleType) -> None:
        package = self.name.partition(".")[0]
        folder = Path(sys.modules[package].__path__[0])

        def renamed(name: str) -> str:
            for old, new in _RENAMED[package.removeprefix(_PREFIX).partition("_")[0]].items():
                if f"{name}.".startswith(f"{old}."):
                    return new + name.removeprefix(old)
            top = name.partition(".")[0]
            if top in ("torch", "torchvision", "minigrad") or top in sys.stdlib_module_names:
                return name
            return f"{package}.{name}" if (folder / f"{top}.py").is_file() or any((folder / top).glob("*.py")) else name

        def import_(name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
            found = builtins.__import__(name if level else renamed(name), globals, locals, fromlist, level)
            return found if level or fromlist else importlib.import_module(renamed(name.partition(".")[0]))

        vars(module)["__builtins__"] = vars(builtins) | {"__import__": import_}
        exec(self.source_to_code(self.get_data(self.path), self.path), vars(module))
