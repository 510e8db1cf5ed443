"""The figures of the training commands. A run has its loss on the left and its validation accuracy on the right."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import NDArray

from minigrad.serialization import atomic_write
from minigrad.training.history import History
from minigrad.training.settings import Settings

# Okabe and Ito's palette, whose colours stay distinct with colour blindness.
COLOURS = "#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000"
SOLID: dict[str, Any] = {"linestyle": "-", "marker": "o", "markersize": 2.5}
DASHED: dict[str, Any] = {"linestyle": "--", "marker": "x", "markersize": 3, "linewidth": 1.2}


@contextmanager
def panels(path: Path, title: str, loss_label: str, epochs: int) -> Iterator[tuple[Figure, Axes, Axes]]:
    figure = Figure(figsize=(11, 4.6), layout="constrained")
    figure.suptitle(title, parse_math=False)  # it can hold the name of a user's folder
    loss, accuracy = figure.subplots(1, 2)
    for axes, label in (loss, loss_label), (accuracy, "Validation accuracy"):
        axes.set(xlabel="Epoch", ylabel=label, xlim=(0.5, epochs + 0.5))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    accuracy.yaxis.set_major_formatter(PercentFormatter(1))
    yield figure, loss, accuracy
    _save(figure, path)


def _save(figure: Figure, path: Path) -> None:
    with atomic_write(path) as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the font may lack letters of that name
        figure.savefig(file, format="png", dpi=130)


def curve(axes: Axes, histories: Sequence[History], field: str, **style: Any) -> None:
    """Draws the mean of `field` over histories of equal length, and a band from the lowest to the highest."""
    values = np.array([[getattr(epoch, field) for epoch in history.epochs] for history in histories], float)
    epochs = np.arange(values.shape[1]) + 1
    axes.plot(epochs, values.mean(0), **style)
    if len(histories) > 1 and style["linestyle"] == "-":
        axes.fill_between(epochs, values.min(0), values.max(0), color=style["color"], alpha=0.18, linewidth=0)


def plot_curves(path: Path, title: str, history: History, settings: Settings) -> None:
    """One run. A dotted line marks the epoch whose weights early stopping restored."""
    training = "Training"
    if settings.teacher or settings.label_smoothing:  # which is why it can lie above the validation loss
        training += ", with a teacher" if settings.teacher else ", with smoothed labels"
    with panels(path, title, "Loss", len(history.epochs)) as (_, loss, accuracy):
        curve(loss, [history], "train_loss", label=training, color=COLOURS[0], **SOLID)
        curve(loss, [history], "val_loss", label="Validation", color=COLOURS[1], **SOLID)
        curve(accuracy, [history], "val_accuracy", color=COLOURS[1], **SOLID)
        if settings.patience is not None:
            for axes in loss, accuracy:
                axes.axvline(history.best_epoch, color="grey", linestyle=":", label="Weights kept")
        loss.legend(frameon=False)


def plot_libraries(path: Path, title: str, histories: Mapping[str, History]) -> None:
    """The same run in two libraries, with the time that each took."""
    epochs = max(len(history.epochs) for history in histories.values())
    with panels(path, title, "Training loss", epochs) as (_, loss, accuracy):
        for (name, history), colour, style in zip(histories.items(), COLOURS, (SOLID, DASHED), strict=False):
            curve(loss, [history], "train_loss", label=f"{name}: {history.seconds:.1f} s", color=colour, **style)
            curve(accuracy, [history], "val_accuracy", color=colour, **style)
        loss.legend(frameon=False)


def plot_confusion(path: Path, title: str, classes: Sequence[str], counts: NDArray[np.int64]) -> None:
    """Each row is shaded by its own shares. Cells show their counts if there is room, and classes their names."""
    size = len(classes)
    side = min(5 + 0.12 * size, 16)
    figure = Figure(figsize=(side + 1, side), layout="constrained")
    figure.suptitle(title, parse_math=False)
    axes, shares = figure.subplots(), counts / np.maximum(counts.sum(1, keepdims=True), 1)
    image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    figure.colorbar(image, label="Share of the true class", format=PercentFormatter(1), shrink=0.7)
    axes.set(xlabel="Predicted class", ylabel="True class")
    if size <= 120:
        names = [name.encode(errors="replace").decode()[:24] for name in classes]
        style: dict[str, Any] = {"parse_math": False, "fontsize": 9 if size <= 30 else 7}
        axes.set_xticks(range(size), names, rotation=90, **style)
        axes.set_yticks(range(size), names, **style)
    for row, column in np.argwhere(counts) if size <= 20 else ():
        colour = "white" if shares[row, column] > 0.5 else "black"
        axes.text(column, row, str(counts[row, column]), ha="center", va="center", color=colour, fontsize=8)
    _save(figure, path)
