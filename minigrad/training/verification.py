"""Checking LeNet against its PyTorch twin: one step in both precisions, then many steps, then whole epochs."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import minigrad
from minigrad import study
from minigrad._tensor import Tensor
from minigrad.autograd.faults import values_of
from minigrad.run import real_torch
from minigrad.study.difference import difference
from minigrad.training import folders, model_files
from minigrad.training.data import Data, ImageBatches
from minigrad.training.experiment import Experiment
from minigrad.training.history import Epoch, History
from minigrad.training.recipes import recipe_of
from minigrad.training.reference import TorchExperiment
from minigrad.training.settings import Settings

TOLERANCE = {"float32": 1e-4, "float64": 1e-10}  # relative to the largest element of PyTorch's tensor
STEPS = 100
CANDIDATES, CHECKED = 128, 32  # images


@dataclass(frozen=True)
class Check:
    """The largest difference between a tensor of ours and PyTorch's."""

    name: str
    dtype: str
    absolute: float
    relative: float

    @property
    def ok(self) -> bool:
        """Whether rounding explains it."""
        return self.relative <= TOLERANCE[self.dtype]


def verify(settings: Settings, data: Data, steps: int = STEPS) -> list[Check]:
    """Compares logits, loss and gradients in both precisions, and the weights after `steps` replayed float64 steps."""
    images, labels = _clear_batch(settings, data)
    checks = []
    for dtype in TOLERANCE:
        checks += _check_gradients(settings, data, images.to(getattr(minigrad, dtype)), labels)
    return checks + _check_training(settings, data, steps)


def _check_gradients(settings: Settings, data: Data, images: Tensor, labels: Tensor) -> list[Check]:
    torch, dtype = real_torch(), images.dtype.name
    ours = Experiment(settings, data).model.to(images.dtype)
    theirs = TorchExperiment(settings, data).model.to(getattr(torch, dtype))
    logits = study.compare(ours, theirs, images).output
    report = study.compare(_with_loss(minigrad, ours), _with_loss(torch, theirs), images, labels)
    rows = {"logits": logits, "loss": report.output}
    rows |= {f"gradient of {name}": report.gradients[f"model.{name}"] for name, _ in ours.named_parameters()}
    return [Check(name, dtype, row.absolute, row.relative) for name, row in rows.items()]


def _with_loss(library: Any, model: Any) -> Any:
    class WithLoss(library.nn.Module):  # type: ignore[misc]
        def forward(self, images: Any, labels: Any) -> Any:
            return library.nn.functional.cross_entropy(self.model(images), labels)

    module = WithLoss()
    module.model = model
    return module


def _clear_batch(settings: Settings, data: Data) -> tuple[Tensor, Tensor]:
    """The images of one batch that are farthest from every kink of the model.

    Where a ReLU's input is within rounding error of zero, or two candidates for a maximum are within it of each other,
    two correct libraries can take different sides, and their gradients then differ by much more than rounding.
    """
    torch = real_torch()
    images, labels = next(iter(ImageBatches(data.train, data.inputs, CANDIDATES, settings.seed)))
    x, distances = torch.from_numpy(images.numpy()).double(), []
    with torch.no_grad():
        for layer in TorchExperiment(settings, data).model.double():
            if isinstance(layer, torch.nn.ReLU):
                distances.append(x.abs().flatten(1))
            elif isinstance(layer, torch.nn.MaxPool2d):
                windows = x.unfold(2, 2, 2).unfold(3, 2, 2).flatten(4)  # [N, C, H / 2, W / 2, 4]
                gaps = (windows.amax(4, keepdim=True) - windows).flatten(1)
                distances.append(gaps.where(gaps > 1e-12, 1))  # true ties come from equal patches, and do no harm
            x = layer(x)
    chosen = minigrad.tensor(torch.cat(distances, 1).amin(1).argsort(descending=True)[:CHECKED].tolist())
    return images[chosen], labels[chosen]


def _check_training(settings: Settings, data: Data, steps: int) -> list[Check]:
    weights = []
    for kind in Experiment, TorchExperiment:
        experiment = kind(replace(settings, schedule="constant"), data)
        experiment.model.double()
        experiment.fit(train=itertools.islice(_float64_batches(experiment), steps), validation=None, epochs=1)
        weights.append({name: values_of(value) for name, value in experiment.model.state_dict().items()})
    ours, theirs = weights
    found = {name: difference(ours[name], theirs[name]) for name in theirs}
    return [Check(f"{name} after {steps} steps", "float64", d.absolute, d.relative) for name, d in found.items()]


def _float64_batches(experiment: Experiment) -> Iterator[tuple[Any, Any]]:
    for epoch in itertools.count(1):
        for images, labels in experiment.served(replace(experiment.train_batches, epoch=epoch)):
            yield images.double(), labels


def compare_layers(settings: Settings, data: Data) -> study.Comparison:
    """Runs the file of a model of the user's own on both libraries, forward and backward, from the same weights."""
    ours, theirs = Experiment(settings, data).model, TorchExperiment(settings, data).model
    images, _ = next(iter(ImageBatches(data.train, data.inputs, CHECKED, settings.seed)))
    with model_files.blaming(settings.model, real_torch(), "could not be compared"):
        return study.compare(ours, theirs, images)


def train_both(
    settings: Settings, data: Data, folder: Path, on_epoch: Callable[[Epoch], object] | None = None
) -> dict[str, History]:
    """Trains in minigrad and then in PyTorch. Writes their curves and times into `folder`, and returns them."""
    from minigrad.training.plots import plot_libraries

    kinds = {"minigrad": Experiment, "PyTorch": TorchExperiment}
    histories = {name: kind(settings, data).fit(on_epoch=on_epoch) for name, kind in kinds.items()}
    folders.clear_results(folder)
    plot_libraries(
        folder / folders.CURVES,
        f"{recipe_of(settings.model).class_name} on {data.title}, from the same weights and batches",
        histories,
    )
    metrics = {name: {"seconds": history.seconds, **asdict(history)} for name, history in histories.items()}
    folders.write_json(folder / folders.METRICS, {**metrics, "settings": asdict(settings)})
    return histories
