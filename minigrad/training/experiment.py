"""From settings to a model, an optimizer, a schedule and batches, and through the training loop."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from types import ModuleType
from typing import Any

import minigrad
from minigrad import _C, models, nn
from minigrad._tensor import Tensor
from minigrad.training import model_files
from minigrad.training.data import SIDE, Data, ImageBatches, Inputs, Split
from minigrad.training.errors import SettingsError
from minigrad.training.history import History, Score
from minigrad.training.loop import Batches, Criterion, evaluate, fit
from minigrad.training.recipes import MODELS, OPTIMIZERS, SCHEDULES
from minigrad.training.settings import Settings

_generator_lock = threading.RLock()


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seeds the global generator for a block and restores it afterwards.

    Threads take turns, since they share that generator: a run gives the same bits in a pool of threads as alone.
    """
    with _generator_lock:
        state = minigrad.get_rng_state()
        minigrad.manual_seed(seed)
        try:
            yield
        finally:
            minigrad.set_rng_state(state)


def build_model(settings: Settings, inputs: Inputs) -> nn.Module:
    """The model that `settings` names, sized for `inputs`, with the initial weights of its seed."""
    if model_files.is_file(settings.model):
        with seeded(settings.seed):
            own: nn.Module = model_files.build(
                settings.model, minigrad, len(inputs.classes), inputs.channels, settings.dropout
            )
            model_files.check_fits(settings.model, own, (2, inputs.channels, SIDE, SIDE), len(inputs.classes))
        return own
    depth = {"survival": settings.stochastic_depth} if settings.model == "resnet" else {}
    kind = getattr(models, MODELS[settings.model].class_name)
    with seeded(settings.seed):
        model: nn.Module = kind(len(inputs.classes), inputs.channels, settings.dropout, **depth)
    return model


class Experiment:
    """A model that is set up to train on `data` as `settings` say. It writes no files unless `fit` is told to."""

    engine: ModuleType = minigrad

    def __init__(self, settings: Settings, data: Data) -> None:
        self.settings, self.data = settings, data
        if settings.device == "cuda" and not minigrad.cuda.is_available():
            raise SettingsError(f"--device cuda is not available: {_C.why_no_cuda()}")
        self.model = self._build_model()
        self.train_batches = ImageBatches(
            data.train, data.inputs, settings.batch_size, settings.seed, settings.shift, settings.flip, settings.device
        )
        recipe = OPTIMIZERS[settings.optimizer]
        self.optimizer = getattr(self.engine.optim, recipe.class_name)(
            self.model.parameters(),
            lr=settings.lr,
            weight_decay=settings.weight_decay,
            **recipe.arguments(settings.momentum),
        )
        self.scheduler = SCHEDULES[settings.schedule](
            self.engine.optim.lr_scheduler, self.optimizer, settings.epochs, len(self.train_batches)
        )
        self.criterion: Criterion = partial(
            self.engine.nn.functional.cross_entropy, label_smoothing=settings.label_smoothing
        )

    def fit(self, **options: Any) -> History:
        """Trains through `minigrad.training.fit`, to which `options` go. Fewer `epochs` stop the same run earlier."""
        defaults = {
            "train": self.served(self.train_batches),
            "validation": self._in_order(self.data.validation),
            "epochs": self.settings.epochs,
            "objective": self._smoothed_loss,
            "scheduler": self.scheduler,
            "patience": self.settings.patience,
            "replay": self._replays(),
            "check_by": "epoch" if self.settings.device == "cuda" else "batch",
        }
        with seeded(self.settings.seed + 2**32):  # a stream for dropout that no run's initial weights use
            return fit(self.model, self.optimizer, engine=self.engine, **defaults | options)

    def score(self, split: Split) -> Score:
        """The model's cross-entropy and accuracy on `split`."""
        return evaluate(self.model, self._in_order(split), engine=self.engine)

    def served(self, batches: ImageBatches) -> Batches:
        """`batches` as tensors of the model's library."""
        return batches

    def _replays(self) -> bool:
        """The user's own model may rely on side effects, and stochastic depth runs other kernels in each step."""
        is_built_in = self.engine is minigrad and not model_files.is_file(self.settings.model)
        return is_built_in and self.settings.stochastic_depth == 1

    def _in_order(self, split: Split) -> Batches:
        return self.served(ImageBatches(split, self.data.inputs, device=self.settings.device))

    def _smoothed_loss(self, logits: Tensor, targets: Tensor, _: Tensor) -> Tensor:
        return self.criterion(logits, targets)

    def _build_model(self) -> Any:
        return build_model(self.settings, self.data.inputs).to(self.settings.device)
