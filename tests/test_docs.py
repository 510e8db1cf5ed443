"""The code in the README and the docs runs, prints what they say, and quotes the engine truly."""

import ast
import importlib
import os
import pkgutil
import re
import shlex
import subprocess
import sys
from doctest import ELLIPSIS, NORMALIZE_WHITESPACE, OutputChecker
from itertools import pairwise
from pathlib import Path

import jedi
import pytest
from dataset_files import write_cifar100

import minigrad
from minigrad.compat import stand_ins, tables

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
SEPARATOR = "\nprint(end='\\f')\n"  # between the outputs of two blocks
PREAMBLE = """import io, sys
if __name__ != '__main__': sys.stdout = io.StringIO()  # A spawned worker runs the page again.
__import__('minigrad').manual_seed(0)  # The page must still import it.
"""


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def run_python(*arguments, folder, **environment):
    command = [sys.executable, *arguments]
    done = subprocess.run(command, cwd=folder, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_the_python_of_a_page_runs_as_one_program(page, tmp_path):
    """What a block prints is the text block that comes next, where `...` stands for anything. Others print nothing."""
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)
    programs = [
        (code, text if kind == "text" else "")
        for (language, code), (kind, text) in pairwise([*found, ("", "")])
        if language == "python"
    ]
    (tmp_path / "page.py").write_text(PREAMBLE + SEPARATOR.join(code for code, _ in programs), encoding="utf-8")
    outputs = run_python("page.py", folder=tmp_path).split("\f")
    for (code, shown), output in zip(programs, outputs, strict=True):
        assert OutputChecker().check_output(shown, output, ELLIPSIS | NORMALIZE_WHITESPACE), f"{code}prints\n{output}"


# The other shell lines are `make` and `pip`, which .ci/run and `make check-release` run.
COMMANDS = [
    line
    for page in PAGES
    for block in blocks(page, "sh")
    for line in block.splitlines()
    if line.startswith("minigrad ")
]


@pytest.mark.parametrize("line", COMMANDS)
def test_a_command_runs(line, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    data = write_cifar100(tmp_path, count=1500)
    assert run_python("-m", *shlex.split(line, comments=True), folder=tmp_path, MINIGRAD_DATA=str(data))


def test_the_cpp_is_the_engines_own():
    sources = [path.read_text(encoding="utf-8") for path in (ROOT / "cpp" / "ops").rglob("*") if path.is_file()]
    quoted = [block for page in PAGES for block in blocks(page, "cpp")]
    assert quoted
    for block in quoted:
        assert any(block in source for source in sources), block


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    prose = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)[^)]*\)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


PACKAGES = """
    autograd autograd.functional cuda distributions experiments func linalg models nn nn.functional nn.init nn.utils
    optim optim.lr_scheduler study training utils.data vision.datasets vision.transforms vision.transforms.functional
"""


def public_names(owner):
    """Without PyTorch's old and rare names, which a module holds only once some test has asked for them."""
    borrowed = tables.NAMES.get(stand_ins.as_pytorch(owner.__name__), ())
    return [name for name in dir(owner) if name[0] != "_" and name not in borrowed]


def test_every_public_name_has_a_docstring():
    owners = [minigrad, minigrad.Tensor, minigrad.nn.Module]
    owners += [importlib.import_module(f"minigrad.{name}") for name in PACKAGES.split()]
    public = [(owner, name, getattr(owner, name)) for owner in owners for name in public_names(owner)]
    undocumented = [
        f"{owner.__name__}.{name}"
        for owner, name, value in public
        if callable(value) and (getattr(value, "__module__", None) or "minigrad").startswith("minigrad")
        if not value.__doc__
    ]
    assert undocumented == []


def test_editors_are_offered_the_names_that_exist(tmp_path):
    (tmp_path / "engine").symlink_to(ROOT / "minigrad")  # jedi cannot follow an editable install's import hook
    script = jedi.Script("import engine\nengine.", project=jedi.Project(tmp_path))
    offered = {name.name for name in script.complete() if name.name[0] != "_"}
    submodules = [module.name for module in pkgutil.iter_modules([str(ROOT / "minigrad")])]  # `import` finds these
    fresh = subprocess.check_output([sys.executable, "-c", "import minigrad; print(*dir(minigrad))"], text=True)
    assert offered == {name for name in [*fresh.split(), *submodules] if name[0] != "_"}


def test_the_stub_documents_every_function():
    stub = ast.parse((ROOT / "minigrad" / "_C.pyi").read_text(encoding="utf-8"))
    docs = {node.name: ast.get_docstring(node) for node in stub.body if isinstance(node, ast.FunctionDef)}
    assert [name for name, doc in docs.items() if not doc] == []
    assert "Backward: da = g / a" in docs["log"]
