"""The options that several commands share. None stands for "not given": the defaults belong to the library."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from minigrad.training import Settings
from minigrad.training.data import PUBLISHED, SYNTHETIC
from minigrad.training.recipes import MODELS, OPTIMIZERS, SCHEDULES


def described(metavar: str, text: str, *names: str) -> Any:
    """An option with a placeholder and help text."""
    return Option(*names, metavar=metavar, help=text)


def by_model(setting: str) -> str:
    """The default of a setting for each model, as help text."""
    values = {name: str(getattr(recipe, setting)) for name, recipe in MODELS.items()}
    each = [f"{value} for {name}" for name, value in values.items()]
    return f"Default: {', '.join(each) if len(set(values.values())) > 1 else values['lenet']}."


def given(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The settings among a command's arguments that the user gave."""
    return {field.name: arguments[field.name] for field in fields(Settings) if arguments.get(field.name) is not None}


Device = Annotated[str | None, described("NAME", "cpu or cuda. Default: cpu.")]
Model = Annotated[
    str | None,
    described(
        "NAME|FILE.py:CLASS",
        f"One of {', '.join(MODELS)}, or your own, written for minigrad or PyTorch. Default: lenet.",
    ),
]
Dataset = Annotated[
    str | None,
    described(
        "NAME|DIR",
        f"One of {', '.join([*PUBLISHED, SYNTHETIC])}, or a folder with a subfolder of images for each class. "
        "Default: cifar100.",
    ),
]
Data = Annotated[
    str | None,
    described("DIR", "The dataset's folder, its parent or its archive. Default: MINIGRAD_DATA, the cache, a download."),
]
BatchSize = Annotated[int | None, described("N", "Images per step. Default: 128, or 32 for a small folder.")]
Optimizer = Annotated[str | None, described("NAME", f"One of {', '.join(OPTIMIZERS)}. {by_model('optimizer')}")]
SCHEDULE_NAMES = f"How the rate changes: {', '.join(SCHEDULES)}."
Seed = Annotated[int | None, described("N", "Decides the initial weights, batches and dropout. Default: 0.")]
Out = Annotated[Path | None, described("DIR", "The folder for the results. Default: a new one under runs/.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the results that --out already holds.")]
Workers = Annotated[int, Option(metavar="N", min=1, max=256, help="Processes to spread the runs over.")]
