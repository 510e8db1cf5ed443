"""How a finished run does on each class of its test set."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

import minigrad
from minigrad.training.data import Data, ImageBatches
from minigrad.training.errors import SettingsError
from minigrad.training.runs import TrainedModel


@dataclass(frozen=True)
class Confusion:
    """`counts[i, j]` is the number of images of class i that the model took for class j."""

    classes: Sequence[str]
    counts: NDArray[np.int64]

    @property
    def accuracy(self) -> float:
        """Over all images."""
        return float(self.counts.trace() / self.counts.sum())

    @property
    def accuracy_by_class(self) -> dict[str, float]:
        """Of the classes that have images."""
        return {name: float(row[i] / row.sum()) for i, (name, row) in self._rows() if row.any()}

    @property
    def likeliest_mistakes(self) -> dict[str, tuple[str, int]]:
        """For each class with a mistake, the class that it is most often taken for, and how often."""
        wrong = {name: np.where(np.arange(len(row)) == i, 0, row) for i, (name, row) in self._rows()}
        return {name: (self.classes[int(row.argmax())], int(row.max())) for name, row in wrong.items() if row.any()}

    def _rows(self) -> enumerate[tuple[str, NDArray[np.int64]]]:
        return enumerate(zip(self.classes, self.counts, strict=True))


def confusion(trained: TrainedModel, data: Data) -> Confusion:
    """Classifies the test images. Classes are matched by name, so `data` may hold only some of the model's."""
    known = {name: index for index, name in enumerate(trained.inputs.classes)}
    if strangers := [name for name in data.inputs.classes if name not in known]:
        raise SettingsError(f"{data.title} has classes that the model does not know, such as {strangers[0]!r}")
    if data.inputs.channels != trained.inputs.channels:
        raise SettingsError(f"the model takes {trained.inputs.channels} channels, not {data.inputs.channels}")
    own_labels = np.array([known[name] for name in data.inputs.classes])
    counts = np.zeros((len(known), len(known)), np.int64)
    with minigrad.no_grad():
        for images, labels in ImageBatches(data.test, trained.inputs):
            np.add.at(counts, (own_labels[labels.numpy()], trained.model(images).argmax(1).numpy()), 1)
    return Confusion(trained.inputs.classes, counts)
