"""The package reads from the bottom up."""

import ast
import graphlib
from pathlib import Path

import minigrad

ROOT = Path(minigrad.__file__).parent


def test_no_module_imports_itself_through_others():
    names = {
        path: ".".join(("minigrad", *path.relative_to(ROOT).with_suffix("").parts)).removesuffix(".__init__")
        for path in [*ROOT.rglob("*.py"), *ROOT.glob("models/*.py")]
    }
    modules, graph = {*names.values(), "minigrad._C"}, {}
    for path, name in names.items():
        imported = graph[name] = set()
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                imported.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                members = [f"{node.module}.{alias.name}" for alias in node.names]
                imported.update(member if member in modules else node.module for member in members)
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) >= len(modules)  # it raises on a circle
