"""The notebooks run in a real kernel. Their own assertions check what their text says."""

import re
from pathlib import Path

import nbclient
import nbformat
import pytest

NOTEBOOKS = sorted((Path(__file__).parent.parent / "notebooks").glob("*.ipynb"))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs_and_its_sources_are_cells(path, tmp_path):
    notebook = nbformat.read(path, 4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    nbclient.execute(notebook, cwd=tmp_path, timeout=600)
    shown = str([cell.get("outputs") for cell in notebook.cells])
    assert "ipykernel_" not in shown
    assert re.search(r"Cell In\[\d\]:\d+", shown) or path.stem == "5_optimizers"
