"""The `minigrad` command. Each subcommand parses its options, calls the library and prints what it returns."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor
from typing import Annotated, NoReturn

import typer

import minigrad
from minigrad._types import OutOfMemoryError
from minigrad.cli import checks, results, sweeps, tools, training
from minigrad.training import TrainingError
from minigrad.vision.datasets import DatasetError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
_RUNS = training.demo, training.train, results.predict, results.evaluate
for command in *_RUNS, checks.verify, sweeps.compare, sweeps.tune, checks.explain:
    app.command()(command)
app.command(context_settings={"allow_interspersed_args": False})(tools.run)  # what follows SCRIPT is the script's


def _print_version(asked: bool) -> None:
    if asked:
        print(f"minigrad {minigrad.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """A small, fast autodiff engine with PyTorch's interface. Start with `minigrad demo`."""


def main(args: Sequence[str] | None = None) -> None:
    """Runs the command line and exits. A fault in the input or the surroundings gets a message, not a traceback."""
    try:
        app(args, prog_name="minigrad")
    except (TrainingError, DatasetError, ImportError, OSError) as error:
        _fail(str(error))
    except (MemoryError, OutOfMemoryError) as error:
        _fail(f"out of memory; try a smaller --batch-size or fewer --workers. {error}")
    except BrokenExecutor:
        _fail("a worker process died, perhaps for lack of memory; try fewer --workers")


def _fail(message: str) -> NoReturn:
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(1)
