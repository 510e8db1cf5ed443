"""Sphinx's settings for `make docs`. The pages are the repository's own, and reference.py writes the rest."""

import shutil
import sys
from pathlib import Path

from sphinx.application import Sphinx

import minigrad

sys.path.append(str(Path(__file__).parent))
from reference import write_reference

project, release = "minigrad", minigrad.__version__
extensions = ["myst_nb"]
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "CONTRIBUTING.md", "docs/*.md", "notebooks/*", "build/reference/*"]
html_theme = "furo"
add_module_names = False
html_copy_source = toc_object_entries = False
myst_heading_anchors = 4
myst_update_mathjax = False
nb_execution_mode = "off"  # the tests run them

CONTENTS = {
    "Guides": ["docs/backprop", "docs/study", "docs/training", "docs/*"],
    "Notebooks": ["notebooks/*"],
    "Reference": ["build/reference/rules", "build/reference/*"],
    "Project": ["CHANGELOG", "CONTRIBUTING"],
}


def add_contents(app: Sphinx, page: str, source: list[str]) -> None:
    if page == root_doc:
        for caption, pages in CONTENTS.items():
            source[0] += "\n".join(
                ["", "```{toctree}", ":hidden:", ":glob:", f":caption: {caption}", "", *pages, "```"]
            )


def add_index(app: Sphinx, error: Exception | None) -> None:
    if not error:
        shutil.copy(app.outdir / "README.html", app.outdir / "index.html")


def setup(app: Sphinx) -> None:
    write_reference(app.srcdir / "build" / "reference")
    app.connect("source-read", add_contents)
    app.connect("build-finished", add_index)
