"""`minigrad predict` and `evaluate`, which use a finished run."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from minigrad import training
from minigrad._spreadsheets import write_csv
from minigrad.cli import options
from minigrad.cli.options import described
from minigrad.cli.output import say, table
from minigrad.training import TrainedModel, TrainingError, folders
from minigrad.training.image_folders import images_in
from minigrad.training.runs import data_of
from minigrad.vision.datasets import DatasetError

RunFolder = Annotated[Path, typer.Argument(metavar="RUN", help="The folder of a finished run.")]
ModelFile = Annotated[str | None, described("FILE.py:CLASS", "The run's own model, if it has moved or is new here.")]


def predict(
    run: RunFolder,
    images: Annotated[list[Path], typer.Argument(metavar="IMAGE", help="Image files of any size, or folders of them.")],
    top: Annotated[int, typer.Option(metavar="N", min=1, help="How many classes to show.")] = 5,
    csv: Annotated[Path | None, described("FILE", "Also write a row for each image to this file.")] = None,
    model: ModelFile = None,
) -> None:
    """Print the likeliest classes of image files.

    A file that cannot be read is reported and passed by, and the exit status is then 1.
    """
    trained = TrainedModel.load(run, model)
    files = [file for given in images for file in (images_in(given) if given.is_dir() else [given])]
    if csv is not None and csv.exists() and any(file.exists() and file.samefile(csv) for file in files):
        raise TrainingError(f"--csv would overwrite {csv}, which is one of the images")
    top, rows, failures = min(top, len(trained.inputs.classes)), list[list[object]](), 0
    for file in files:
        try:
            guesses = training.predict(trained, file, top)
        except (DatasetError, OSError) as error:
            print(f"Error: {error}", file=sys.stderr)
            rows.append([str(file), *[""] * (2 * top), str(error)])
            failures += 1
            continue
        say(str(file))
        for name, probability in guesses:
            say(f"  {probability:6.1%}  {name}")
        rows.append([str(file), *(cell for name, probability in guesses for cell in (name, round(probability, 6))), ""])
    if csv is not None:
        ranks = ["", *(f"_{rank}" for rank in range(2, top + 1))]
        write_csv(csv, ["image", *(name + rank for rank in ranks for name in ("class", "probability")), "error"], rows)
    if failures:
        print(f"{failures} of {len(files)} files could not be read.", file=sys.stderr)
        raise typer.Exit(1)


def evaluate(
    run: RunFolder,
    dataset: Annotated[str | None, described("NAME|DIR", "Another dataset with its classes. Default: its own.")] = None,
    data: options.Data = None,
    out: Annotated[Path | None, described("FILE", f"The picture. Default: RUN/{folders.CONFUSION}.")] = None,
    model: ModelFile = None,
) -> None:
    """Print a run's test accuracy by class, and draw its confusion matrix."""
    from minigrad.training.plots import plot_confusion

    run = Path(os.path.expanduser(run))
    trained = TrainedModel.load(run, model)
    loaded = data_of(run, dataset, data)
    result = training.confusion(trained, loaded)
    sizes, mistakes = dict(zip(result.classes, result.counts.sum(1), strict=True)), result.likeliest_mistakes
    rows = [
        (name, str(sizes[name]), f"{accuracy:.1%}", "{} ({})".format(*mistakes[name]) if name in mistakes else "")
        for name, accuracy in result.accuracy_by_class.items()
    ]
    table(["class", "images", "accuracy", "most often taken for"], rows)
    say(f"Test accuracy on {loaded.title}: {result.accuracy:.2%}, of {result.counts.sum():,} images")
    out = out or run / folders.CONFUSION
    plot_confusion(
        out,
        f"{type(trained.model).__name__} on {loaded.title}: {result.accuracy:.1%} test accuracy",
        result.classes,
        result.counts,
    )
    say(f"Confusion matrix: {out}")
