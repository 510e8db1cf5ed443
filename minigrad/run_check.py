"""`minigrad run --check`: reads a script or a project, runs none of it, and lists what minigrad lacks."""

from __future__ import annotations

import ast
import importlib
import inspect
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from minigrad._tensor import Tensor
from minigrad.compat import tables
from minigrad.compat.stand_ins import Lacking
from minigrad.run import as_torch

_LIBRARIES = "torch", "torchvision"
_CATCHES_A_MISSING_NAME = {"ImportError", "ModuleNotFoundError", "AttributeError", "Exception", "BaseException"}


class Finding(NamedTuple):
    """One thing that would stop the program, if that line runs."""

    file: Path
    line: int
    message: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.message}"


class Report(NamedTuple):
    """The files that were read, and what was found in them."""

    files: list[Path]
    findings: list[Finding]


def check(path: str | os.PathLike[str]) -> Report:
    """Reads the scripts and notebooks in a folder, or one of them and the modules beside it that it imports."""
    root = Path(path)
    if not root.exists():
        raise FileNotFoundError(f"cannot check {str(path)!r}: there is no such file or folder")
    files = list(_sources_in(root)) if root.is_dir() else [root]
    if not files:
        raise FileNotFoundError(f"cannot check {str(path)!r}: it holds no .py or .ipynb file")
    trees, findings = list[tuple[Path, str, ast.Module]](), set[Finding]()
    for file in files:  # which grows
        try:
            for place, source in _pieces_of(file):
                try:
                    trees.append((file, place, tree := ast.parse(source)))
                except SyntaxError as error:
                    findings.add(Finding(file, error.lineno or 1, f"{place}not checked: {error.msg}"))
                    continue
                if not root.is_dir():
                    files += [
                        other for other in dict.fromkeys(_imported(tree, file, root.parent)) if other not in files
                    ]
        except (OSError, ValueError, LookupError, TypeError, RecursionError, MemoryError) as error:
            findings.add(Finding(file, 1, f"not checked: {error!r:.200}"))
    nodes = [node for _, _, tree in trees for node in ast.walk(tree)]
    own_methods = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    with as_torch():
        readers = {file: _Reader(own_methods) for file in files}
        for file, _, tree in trees:
            readers[file].note_imports(tree)
        for file, place, tree in trees:
            findings.update(Finding(file, line, place + text) for line, text in readers[file].problems(tree))
    return Report(files, sorted(findings))


def _sources_in(root: Path) -> Iterator[Path]:
    for folder, subfolders, names in os.walk(root):
        is_environment = "pyvenv.cfg" in names or "conda-meta" in subfolders
        subfolders[:] = [] if is_environment else sorted(name for name in subfolders if not name.startswith("."))
        yield from (Path(folder, name) for name in sorted(names) if name.endswith((".py", ".ipynb")) and name[0] != ".")


def _pieces_of(file: Path) -> Iterator[tuple[str, str | bytes]]:
    """The code of a file, or of each cell of a notebook with the words that locate it."""
    if file.suffix != ".ipynb":
        yield "", file.read_bytes()
        return
    for number, cell in enumerate(json.loads(file.read_bytes())["cells"], 1):
        if cell["cell_type"] == "code" and not re.match(r"%%(?!time|capture)", text := "".join(cell["source"])):
            yield f"cell {number}: ", re.sub(r"(?m)^([ \t]*)(!|%+[a-z]).*", r"\1pass", text)


def _imported(tree: ast.Module, file: Path, top: Path) -> Iterator[Path]:
    """The project's own files that these imports would run."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            module, level = getattr(node, "module", None) or "", getattr(node, "level", 0)
            for alias in node.names:
                place = file.parent.joinpath(*[".."] * (level - 1)) if level else top
                for part in filter(None, f"{module}.{alias.name}".split(".")):
                    place /= part
                    candidates = place.with_name(f"{part}.py"), place / "__init__.py"
                    yield from (Path(os.path.normpath(found)) for found in candidates if found.is_file())


class _Reader:
    """Follows the names that one file imports from PyTorch."""

    def __init__(self, own_methods: set[str]) -> None:
        self.paths: dict[str, str] = {}
        self.methods = {name for name in tables.RARE_METHODS - own_methods if not hasattr(Tensor, name)}

    def note_imports(self, tree: ast.Module) -> None:
        for node in ast.walk(tree):
            for name, path in _bindings(node):
                if path.partition(".")[0] in _LIBRARIES:
                    self.paths[name] = path if name != path.partition(".")[0] else name

    def problems(self, tree: ast.Module) -> Iterator[tuple[int, str]]:
        pending: list[tuple[ast.AST, frozenset[str]]] = [(tree, frozenset())]  # with the names that are local there
        while pending:
            node, local = pending.pop()
            children = list(ast.iter_child_nodes(node))
            if isinstance(node, ast.Try) and any(map(_catches_a_missing_name, node.handlers)):
                children = [child for child in children if not (child in node.body and _bindings(child))]
            if isinstance(node, ast.FunctionDef | ast.Lambda):
                local |= _local_names(node)
            for text in self._problems_of(node, local):
                yield getattr(node, "lineno", 1), text
            if self._path_of(node, local) is None:  # or else it has been followed to its end
                pending += [(child, local) for child in children]

    def _problems_of(self, node: ast.AST, local: frozenset[str]) -> Iterator[str]:
        for _, path in _bindings(node):
            if (library := path.partition(".")[0]) in tables.PACKAGES_OUT_OF_SCOPE:
                yield f"{library} needs PyTorch's internals, and does not run on minigrad"
            elif library in _LIBRARIES and (missing := _resolve(path.removesuffix(".*"))[1]):
                yield f"minigrad lacks {missing}"
        if isinstance(node, ast.Attribute) and (path := self._path_of(node, local) or ""):
            wanted = path if isinstance(node.ctx, ast.Load) else path.rpartition(".")[0]
            if missing := _resolve(wanted)[1]:
                yield f"minigrad lacks {missing}"
        if not isinstance(node, ast.Call):
            return
        if path := self._path_of(node.func, local) or "":
            function, missing = _resolve(path)
            if isinstance(function, Lacking):
                yield f"minigrad lacks {path}: {function.reason}"
            elif not missing:
                given = [keyword.arg for keyword in node.keywords if keyword.arg]
                yield from (f"minigrad lacks {name}= in {path}" for name in _unknown_keywords(function, given))
        elif isinstance(node.func, ast.Attribute) and node.func.attr in self.methods:
            yield f"minigrad lacks torch.Tensor.{node.func.attr}"

    def _path_of(self, node: ast.AST, local: frozenset[str]) -> str | None:
        """PyTorch's full name for an expression such as `F.relu`."""
        attributes: list[str] = []
        while isinstance(node, ast.Attribute):
            attributes.insert(0, node.attr)
            node = node.value
        if isinstance(node, ast.Name) and node.id in self.paths and node.id not in local:
            return ".".join([self.paths[node.id], *attributes])
        return None


def _bindings(node: ast.AST) -> list[tuple[str, str]]:
    """The names that an import statement binds, each with what it imports."""
    if isinstance(node, ast.Import):
        return [(alias.asname or alias.name.partition(".")[0], alias.name) for alias in node.names]
    if isinstance(node, ast.ImportFrom) and not node.level:
        return [(alias.asname or alias.name, f"{node.module}.{alias.name}") for alias in node.names]
    return []


def _local_names(function: ast.AST) -> set[str]:
    nodes = list(ast.walk(function))
    assigned = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    return assigned | {node.arg for node in nodes if isinstance(node, ast.arg)}


def _catches_a_missing_name(handler: ast.ExceptHandler) -> bool:
    names = {node.id for node in ast.walk(handler.type or ast.Name("Exception")) if isinstance(node, ast.Name)}
    return bool(names & _CATCHES_A_MISSING_NAME)


def _resolve(path: str) -> tuple[Any, str | None]:
    """The object, or the first part of the path that is missing."""
    parts = path.split(".")
    found: Any = importlib.import_module(parts[0])
    for count, name in enumerate(parts[1:], 2):
        try:
            try:
                found = getattr(found, name)
            except AttributeError:
                if not isinstance(found, ModuleType):
                    raise
                found = importlib.import_module(".".join(parts[:count]))
        except (AttributeError, ImportError):
            return None, ".".join(parts[:count])
    return found, None


def _unknown_keywords(function: Any, given: list[str]) -> list[str]:
    """Ops take more spellings than their signatures show, such as `axis=`, so only other callables are judged."""
    if not given or not (inspect.isclass(function) or inspect.isfunction(function)):
        return []
    try:
        parameters = inspect.signature(function).parameters
    except ValueError:
        return []
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    return [] if takes_any else [name for name in given if name not in parameters]
