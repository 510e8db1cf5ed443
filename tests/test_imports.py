"""The package reads from the bottom up."""

import ast
import graphlib
import subprocess
import sys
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


def test_the_import_costs_later_calls_nothing_and_leaves_the_large_modules_for_later():
    program = """
import sys
called = set()
sys.setprofile(lambda frame, event, function: event == "c_call" and called.add(function.__name__))
import minigrad
assert not {"minigrad.nn", "minigrad.optim", "minigrad.study"} & sys.modules.keys()
minigrad.optim.Adam(minigrad.nn.Linear(2, 2).parameters())
assert "set_tensor_class" in called and "note_subclass" not in called
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_star_import_gives_what_is_loaded_late():
    program = "from minigrad import *; optim.SGD(nn.Linear(2, 2).parameters()), conv2d, save, zeros"
    subprocess.run([sys.executable, "-c", program], check=True)
