"""LeNet in PyTorch, written apart from ours so that the two can check each other."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterator
from typing import Any

import minigrad
from minigrad.run import real_torch
from minigrad.training import model_files
from minigrad.training.data import Data, ImageBatches
from minigrad.training.errors import SettingsError
from minigrad.training.experiment import Experiment
from minigrad.training.loop import Batches
from minigrad.training.settings import Settings


def torch_lenet(num_classes: int = 100, in_channels: int = 3) -> Any:
    """The textbook layer order, with the parameter names of `minigrad.models.LeNet`."""
    nn = real_torch().nn
    layers = OrderedDict(
        conv1=nn.Conv2d(in_channels, 6, kernel_size=5),
        relu1=nn.ReLU(),
        pool1=nn.MaxPool2d(kernel_size=2),
        conv2=nn.Conv2d(6, 16, kernel_size=5),
        relu2=nn.ReLU(),
        pool2=nn.MaxPool2d(kernel_size=2),
        flatten=nn.Flatten(),
        fc1=nn.Linear(400, 120),
        relu3=nn.ReLU(),
        fc2=nn.Linear(120, 84),
        relu4=nn.ReLU(),
        fc3=nn.Linear(84, num_classes),
    )
    return nn.Sequential(layers)


class TorchExperiment(Experiment):
    """The same experiment with PyTorch's layers, loss, optimizer and schedule, from the same weights and batches.

    It sets PyTorch's thread count to minigrad's, so that times compare.
    """

    def __init__(self, settings: Settings, data: Data) -> None:
        if not model_files.is_file(settings.model) and (settings.model != "lenet" or settings.dropout):
            raise SettingsError(
                f"the PyTorch reference is LeNet without dropout, or a file of your own, not {settings.model} "
                f"with dropout {settings.dropout}"
            )
        self.engine = real_torch()
        self.engine.set_num_threads(minigrad.get_num_threads())
        super().__init__(settings, data)

    def _build_model(self) -> Any:
        settings, sizes = self.settings, (len(self.data.inputs.classes), self.data.inputs.channels)
        weights = super()._build_model().state_dict()
        if model_files.is_file(settings.model):
            self.engine.manual_seed(settings.seed)  # for its dropout
            twin = model_files.build(settings.model, self.engine, *sizes, settings.dropout)
        else:
            twin = torch_lenet(*sizes)
        twin.load_state_dict({name: self.engine.from_numpy(value.numpy()) for name, value in weights.items()})
        return twin

    def served(self, batches: ImageBatches) -> Batches:
        """`batches` as PyTorch's tensors, on the same memory."""
        return _TorchBatches(batches)


class _TorchBatches:
    def __init__(self, batches: ImageBatches) -> None:
        self.batches, self.set_epoch = batches, batches.set_epoch

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        from_numpy = real_torch().from_numpy
        for images, labels in self.batches:
            yield from_numpy(images.numpy()), from_numpy(labels.numpy())
