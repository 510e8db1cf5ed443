"""The models, optimizers and schedules that a setting can name, with the defaults that suit each."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

BATCH_SIZE = 128  # the one that the default rates were chosen for
# A folder with few images gets smaller batches and more epochs, or its whole run would be a few dozen steps.
FEW_IMAGES, SMALL_BATCH_SIZE, FEWEST_STEPS, MOST_EPOCHS = 4000, 32, 1200, 200


@dataclass(frozen=True)
class OptimizerRecipe:
    """An optimizer and its defaults. `momentum` is None if it has none, and is β₁ for Adam."""

    label: str
    class_name: str
    lr: float
    momentum: float | None
    weight_decay: float
    adaptive: bool = False

    def default_lr(self, batch_size: int, lr: float | None = None) -> float:
        """The rate, lowered for small batches: in proportion for SGD, and by the square root for adaptive methods."""
        share = min(1, batch_size / BATCH_SIZE)
        return float(f"{(lr or self.lr) * (math.sqrt(share) if self.adaptive else share):.3g}")

    def arguments(self, momentum: float | None) -> dict[str, Any]:
        """The keywords through which the optimizer's class takes `momentum`."""
        if momentum is None:
            return {}
        if self.class_name.startswith("Adam"):
            return {"betas": (momentum, 0.999)}
        return {"momentum": momentum} | ({"nesterov": True} if self.label == "Nesterov" else {})


OPTIMIZERS = {
    "sgd": OptimizerRecipe("SGD", "SGD", lr=0.2, momentum=0.0, weight_decay=1e-3),
    "momentum": OptimizerRecipe("Momentum", "SGD", lr=0.03, momentum=0.9, weight_decay=1e-3),
    "nesterov": OptimizerRecipe("Nesterov", "SGD", lr=0.03, momentum=0.9, weight_decay=1e-3),
    "adagrad": OptimizerRecipe("Adagrad", "Adagrad", lr=0.02, momentum=None, weight_decay=1e-3, adaptive=True),
    "rmsprop": OptimizerRecipe("RMSprop", "RMSprop", lr=0.0015, momentum=0.0, weight_decay=1e-4, adaptive=True),
    "adam": OptimizerRecipe("Adam", "Adam", lr=0.002, momentum=0.9, weight_decay=1e-4, adaptive=True),
    "adamw": OptimizerRecipe("AdamW", "AdamW", lr=0.002, momentum=0.9, weight_decay=0.1, adaptive=True),
}


@dataclass(frozen=True)
class ModelRecipe:
    """A model and how to train it. `lr` and `weight_decay` are for `optimizer`; other optimizers use their own."""

    class_name: str
    epochs: int
    optimizer: str
    lr: float
    weight_decay: float
    label_smoothing: float
    shift: int


MODELS = {
    "lenet": ModelRecipe("LeNet", 40, "nesterov", lr=0.035, weight_decay=2e-3, label_smoothing=0.1, shift=1),
    "resnet": ModelRecipe("ResNet", 14, "nesterov", lr=0.2, weight_decay=5e-4, label_smoothing=0.1, shift=2),
    "mobilenet": ModelRecipe("MobileNet", 15, "nesterov", lr=0.2, weight_decay=5e-4, label_smoothing=0.1, shift=2),
}


def recipe_of(model: str) -> ModelRecipe:
    """A model of the user's own, FILE.py:CLASS, gets AdamW, whose rate suits the widest range of nets."""
    name = model.rpartition(":")[2]
    return MODELS.get(model) or ModelRecipe(name, 20, "adamw", lr=0.002, weight_decay=0.1, label_smoothing=0.1, shift=1)


# Each schedule takes (the lr_scheduler module, optimizer, epochs, steps per epoch), and steps after every batch.


def _constant(schedulers: Any, optimizer: Any, epochs: int, steps: int) -> Any:
    return None


def _step(schedulers: Any, optimizer: Any, epochs: int, steps: int) -> Any:
    """Divides the rate by 10 after half of the epochs, and again after three quarters."""
    return schedulers.MultiStepLR(optimizer, [math.ceil(share * epochs) * steps for share in (0.5, 0.75)], 0.1)


def _cosine(schedulers: Any, optimizer: Any, epochs: int, steps: int) -> Any:
    return schedulers.CosineAnnealingLR(optimizer, epochs * steps)


def _one_cycle(schedulers: Any, optimizer: Any, epochs: int, steps: int) -> Any:
    """Rises in a straight line to the optimizer's rate over 15% of the steps, then falls in one to zero."""
    peak = optimizer.param_groups[0]["lr"]
    total = epochs * steps + 1  # so that the rate reaches zero only after the last step
    return schedulers.OneCycleLR(optimizer, peak, total, pct_start=0.15, anneal_strategy="linear", cycle_momentum=False)


SCHEDULES: dict[str, Callable[[Any, Any, int, int], Any]] = {
    "constant": _constant,
    "step": _step,
    "cosine": _cosine,
    "onecycle": _one_cycle,
}
