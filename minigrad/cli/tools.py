"""`minigrad run`."""

from __future__ import annotations

from typing import Annotated

import typer

from minigrad.run import run_module, run_script


def run(
    script: Annotated[str, typer.Argument(metavar="SCRIPT", help="A Python script written for PyTorch.")],
    args: Annotated[list[str] | None, typer.Argument(metavar="ARGS", help="Passed on untouched.")] = None,
    is_module: Annotated[bool, typer.Option("-m", help="SCRIPT names a module, as with python -m.")] = False,
    check: Annotated[
        bool, typer.Option("--check", help="Run nothing, and list what minigrad lacks. SCRIPT may be a folder.")
    ] = False,
) -> None:
    """Run a PyTorch script on minigrad.

    The script needs no change: torch, torchvision and their submodules resolve to minigrad.
    """
    if check and is_module:
        raise typer.BadParameter("--check takes a file or a folder, so leave out -m")
    if check:
        _check(script)
    else:
        (run_module if is_module else run_script)(script, args or [])


def _check(path: str) -> None:
    from minigrad.run_check import check

    files, findings = check(path)
    for finding in findings:
        print(finding)
    print(f"Files read: {len(files)}. Problems found: {len(findings) or 'none'}.")
    raise typer.Exit(1 if findings else 0)
