"""`minigrad verify` and `explain`."""

from __future__ import annotations

import math
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

import minigrad
from minigrad import models
from minigrad.cli import options
from minigrad.cli.output import say, table
from minigrad.cli.training import epoch_line
from minigrad.run import real_torch
from minigrad.study.lenet_step import one_step
from minigrad.training import Settings, SettingsError, TrainingError, folders, load_data, model_files, verification
from minigrad.training.experiment import seeded
from minigrad.training.recipes import recipe_of
from minigrad.training.settings import model_name


def verify(
    model: Annotated[str | None, options.described("FILE.py:CLASS", "Your own model. Default: lenet.")] = None,
    dataset: options.Dataset = None,
    data: options.Data = None,
    epochs: Annotated[int | None, options.described("N", "Also train both for N epochs, and plot them.")] = None,
    seed: options.Seed = None,
    out: options.Out = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Check a model against PyTorch, from the same weights and batches.

    Compares the logits, the loss and every gradient in float32 and float64, and the weights after 100 float64 steps.
    A model of your own runs from its one file on both libraries, and the first layer that differs is named.
    Exits with status 1 on a mismatch.
    """
    settings = Settings(**options.given(locals()))
    if epochs is None and out is not None:
        raise SettingsError("--out is for the curves of --epochs; without that, verify writes nothing")
    with folders.output_folder(out, "verify", overwrite) if epochs else nullcontext() as folder:
        loaded = load_data(settings.dataset, settings.data)
        name = recipe_of(settings.model).class_name
        say(f"{name} on {loaded.title}: the largest differences from PyTorch {real_torch().__version__}")
        if model_files.is_file(settings.model):
            say(str(layers := verification.compare_layers(settings, loaded)))
            if not layers.ok:
                raise TrainingError(f"{name} differs from PyTorch, first in {layers.first_mismatch}.")
        else:
            _report(verification.verify(settings, loaded))
        if folder is not None:
            say("Training in minigrad, then in PyTorch")
            both = verification.train_both(settings, loaded, folder, lambda e: say(epoch_line(e, settings.epochs)))
            rows = [(name, f"{h.epochs[-1].val_accuracy:.1%}", f"{h.seconds:.1f}") for name, h in both.items()]
            table(["library", "val accuracy", "seconds"], rows)
            say(f"Results: {folder / folders.CURVES}")


def explain(
    model: options.Model = None,
    shape: Annotated[str, options.described("N,N...", "The shape of one input.")] = "3,32,32",
    out: Annotated[Path, options.described("FILE", "Where to write the page.")] = Path("tape.html"),
    unfused: Annotated[
        bool, typer.Option("--unfused", help="Show norms, attention and the like as their parts.")
    ] = False,
    quiz: Annotated[bool, typer.Option("--quiz", help="Hide each rule and gradient until it is asked for.")] = False,
) -> None:
    """Write a page that steps through a model's backward pass."""
    name, sizes = model_name(model or "lenet"), shape.replace("x", ",").split(",")
    if not all(size.strip().isdecimal() for size in sizes) or not 0 < math.prod(map(int, sizes)) <= 10**6:
        raise SettingsError(f"--shape must be sizes such as 1,28,28, with at most a million elements, not {shape!r}")
    dims = tuple(map(int, sizes))
    channels, is_own = dims[0] if len(dims) == 3 else 0, model_files.is_file(name)
    if not is_own and dims[1:] != (32, 32):
        raise SettingsError(f"{name} takes images of 32×32 pixels, but --shape is {shape}")
    with seeded(0):
        built = (
            model_files.build(name, minigrad, 10, channels)
            if is_own
            else getattr(models, recipe_of(name).class_name)(100, channels)
        )
        with model_files.blaming(name, minigrad, f"failed on inputs of --shape {shape}") if is_own else nullcontext():
            tape, loss = one_step(built, dims, unfused)
    tape.save_html(out, loss, title=f"One step of {type(built).__name__}, backward", quiz=quiz)
    say(f"Wrote {out}. Open it in a browser, and walk the backward pass with the arrow keys.")


def _report(checks: list[verification.Check]) -> None:
    table(
        ["tensor", "dtype", "absolute", "relative", "verdict"],
        [(c.name, c.dtype, f"{c.absolute:.1e}", f"{c.relative:.1e}", "ok" if c.ok else "MISMATCH") for c in checks],
    )
    if wrong := [check for check in checks if not check.ok]:
        raise TrainingError(
            f"{len(wrong)} of {len(checks)} tensors differ from PyTorch's. The first is the {wrong[0].dtype} "
            f"{wrong[0].name}, by {wrong[0].relative:.1e} relative."
        )
    limits = " and ".join(f"{limit:g} in {dtype}" for dtype, limit in verification.TOLERANCE.items())
    say(f"All {len(checks)} tensors agree, to within {limits}, relative to their largest element.")
