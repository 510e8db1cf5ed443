"""The packages that users import beside PyTorch, on minigrad.

Each function in package_programs.py returns plain data, which must be the same on both libraries.
"""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

PROGRAMS = Path(__file__).parent / "package_programs.py"
PACKAGES = [
    "tensorboard",
    "safetensors",
    "torchinfo",
    "torchviz",
    "torchmetrics",
    "torchdiffeq",
    "skorch",
    "einops",
    "timm",
]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """By library, then by package. A package cannot serve two libraries in one process."""
    folders = {name: tmp_path_factory.mktemp(name) for name in ("minigrad", "torch")}
    launchers = {"minigrad": ["-m", "minigrad", "run"], "torch": []}
    processes = [
        subprocess.Popen([sys.executable, *launchers[name], PROGRAMS, folders[name], *PACKAGES]) for name in folders
    ]
    assert [process.wait() for process in processes] == [0, 0]
    return {name: json.loads((folder / "results.json").read_text()) for name, folder in folders.items()}


def assert_same(ours, theirs, where):
    if isinstance(theirs, dict) and isinstance(ours, dict):
        assert ours.keys() == theirs.keys(), where
        for key in theirs:
            assert_same(ours[key], theirs[key], f"{where}.{key}")
    elif np.asarray(theirs).dtype.kind == "f":
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5, err_msg=where)
    else:
        assert ours == theirs, where


@pytest.mark.parametrize("package", PACKAGES)
def test_a_package_gives_what_it_gives_on_pytorch(results, package):
    for library, found in results.items():
        assert found["library"] == library and isinstance(found[package], dict), found[package]
    assert_same(results["minigrad"][package], results["torch"][package], package)
