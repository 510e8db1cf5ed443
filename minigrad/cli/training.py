"""`minigrad train` and `demo`."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Annotated

import typer

from minigrad import models, study
from minigrad.cli import options
from minigrad.cli.options import by_model, described
from minigrad.cli.output import progress_bar, say
from minigrad.compat.backends import cpu
from minigrad.training import Epoch, Run, Settings, SettingsError, folders
from minigrad.training.data import SYNTHETIC

DEMO_EPOCHS = 10


def train(
    model: options.Model = None,
    dataset: options.Dataset = None,
    data: options.Data = None,
    epochs: Annotated[int | None, described("N", f"Passes over the training images. {by_model('epochs')}")] = None,
    batch_size: options.BatchSize = None,
    optimizer: options.Optimizer = None,
    lr: Annotated[float | None, described("X", "The highest learning rate. Default: suits the optimizer.")] = None,
    schedule: Annotated[str | None, described("NAME", f"{options.SCHEDULE_NAMES} Default: onecycle.")] = None,
    momentum: Annotated[
        float | None, described("X", "Momentum, or Adam's beta1. Default: suits the optimizer.")
    ] = None,
    weight_decay: Annotated[
        float | None, described("X", "Pulls the weights towards zero. Default: suits the model and optimizer.")
    ] = None,
    label_smoothing: Annotated[
        float | None, described("X", f"The share of each label spread over all classes. {by_model('label_smoothing')}")
    ] = None,
    shift: Annotated[int | None, described("N", f"Move images by up to N pixels. {by_model('shift')}")] = None,
    flip: Annotated[
        bool | None, typer.Option(help="Mirror images. Default: on for CIFAR and Fashion-MNIST, otherwise off.")
    ] = None,
    dropout: Annotated[float | None, described("P", "Probability of zeroing a hidden unit. Default: 0.")] = None,
    stochastic_depth: Annotated[
        float | None, described("P", "For resnet: a block's survival falls linearly to P at the last. Default: 1.")
    ] = None,
    patience: Annotated[
        int | None, described("N", "Stop after N epochs without a lower validation loss, and keep the best weights.")
    ] = None,
    teacher: Annotated[str | None, described("DIR", "Also learn from the predictions of this finished run.")] = None,
    temperature: Annotated[float | None, described("T", "Softens the teacher's predictions. Default: 4.")] = None,
    teacher_weight: Annotated[float | None, described("X", "The teacher's share of the loss. Default: 0.5.")] = None,
    seed: options.Seed = None,
    device: options.Device = None,
    out: options.Out = None,
    overwrite: options.Overwrite = False,
    resume: Annotated[Path | None, described("DIR", "Continue this run, with all of its settings.")] = None,
    monitor: Annotated[
        bool, typer.Option("--monitor", help=f"Watch each layer, print what is wrong, and write {folders.MONITOR}.")
    ] = False,
) -> None:
    """Train a model, and test it once at the end.

    Up to 5,000 training images are held out for validation. The run's folder gets a checkpoint after each epoch, and
    then the weights, curves.png and metrics.json.
    """
    given = options.given(locals())
    if resume is None:
        _train(Run.create(Settings(**given), out, overwrite), monitor)
    elif overwrite or (out is not None and out.resolve() != resume.resolve()):
        raise SettingsError(f"--resume continues the run in {resume}, so it takes no other --out and no --overwrite")
    else:
        _train(Run.open(resume, **given), monitor)


def demo(device: options.Device = None, out: options.Out = None, overwrite: options.Overwrite = False) -> None:
    """Train LeNet on synthetic images, in seconds and offline."""
    say("These images are synthetic: generated shapes in 100 classes. For real CIFAR-100, run `minigrad train`.")
    _train(
        Run.create(
            Settings(dataset=SYNTHETIC, epochs=DEMO_EPOCHS, batch_size=64, device=device or "cpu"), out, overwrite
        )
    )


def epoch_line(epoch: Epoch, epochs: int) -> str:
    """One line of progress."""
    return (
        f"epoch {epoch.epoch:{len(str(epochs))}}/{epochs}  train loss {epoch.train_loss:.3f}  "
        f"val loss {epoch.val_loss:.3f}  val accuracy {epoch.val_accuracy:5.1%}  {epoch.seconds:.1f} s"
    )


@contextmanager
def _monitored(run: Run) -> Iterator[None]:
    """The page is written however the run ends: one that diverges needs it most."""
    monitor = study.monitor(run.experiment.model, run.experiment.optimizer)
    try:
        with monitor:
            yield
    finally:
        if monitor.samples:
            monitor.save_html(run.folder / folders.MONITOR)
            monitor.save_csv(run.folder / folders.MONITOR_NUMBERS)
            say(f"{monitor.findings()}\nThe monitor's page: {run.folder / folders.MONITOR}")


def _train(run: Run, monitor: bool = False) -> None:
    settings, steps = run.settings, len(run.experiment.train_batches)
    _introduce(run)
    try:
        with (
            _monitored(run) if monitor else nullcontext(),
            cpu.flags(allow_winograd=True),
            progress_bar("Training", settings.epochs * steps) as advance_to,
        ):
            metrics = run.train(
                on_step=lambda step: advance_to((step.epoch - 1) * steps + step.number),
                on_epoch=lambda epoch: say(epoch_line(epoch, settings.epochs)),
            )
    except KeyboardInterrupt:
        print(f"\nInterrupted. To continue: minigrad train --resume {shlex.quote(str(run.folder))}", file=sys.stderr)
        raise
    if metrics["stopped_early"]:
        say(f"Stopped early, after {settings.patience} epochs without a lower validation loss.")
    if settings.patience is not None:
        say(f"Restored the weights of epoch {metrics['weights_from_epoch']}.")
    say(f"Test accuracy on {run.experiment.data.title}: {metrics['test_accuracy']:.2%}, in {metrics['seconds']:.1f} s")
    say(f"Results: {run.folder / folders.CURVES}, with {folders.METRICS} and {folders.WEIGHTS} beside it")


def _introduce(run: Run) -> None:
    settings, model, data = run.settings, run.experiment.model, run.experiment.data
    size = sum(parameter.numel() for parameter in model.parameters())
    say(
        f"{type(model).__name__} ({size:,} parameters) on {data.title}: {len(data.inputs.classes):,} classes, "
        f"{len(data.train):,} training, {len(data.validation):,} validation and {len(data.test):,} test images"
    )
    say(f"{settings.optimizer}, lr {settings.lr:g}, {settings.schedule} schedule, batch {settings.batch_size}")
    if isinstance(model, models.ResNet) and settings.stochastic_depth < 1:
        say(f"Stochastic depth: expected depth {model.expected_depth:.2f} of {model.depth} residual blocks")
    if run.is_finished:
        say(f"{run.folder} has already finished")
    else:
        say(f"{'Resuming' if (run.folder / folders.CHECKPOINT).exists() else 'Writing to'} {run.folder}")
