"""The schedule that follows a metric instead of the clock."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import SupportsFloat

from minigrad.optim.lr_scheduler.base import LRScheduler
from minigrad.optim.optimizer import Optimizer


class ReduceLROnPlateau(LRScheduler):
    """Multiplies the rate by `factor` once the metric has not improved for more than `patience` steps.

    An improvement must beat the best value by `threshold`, as a share of it ("rel") or outright ("abs"). After a cut,
    `cooldown` steps pass before the count starts again. Cuts stop at `min_lr`, and those below `eps` are skipped.
    """

    _needs_metric = True

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float | Sequence[float] = 0,
        eps: float = 1e-8,
    ) -> None:
        self._attach(optimizer)
        self._require(factor < 1, f"factor must be below 1, but got {factor}")
        self._require(mode in ("min", "max"), f"{mode=} is neither 'min' nor 'max'")
        self._require(threshold_mode in ("rel", "abs"), f"{threshold_mode=} is neither 'rel' nor 'abs'")
        self.mode, self.factor, self.patience, self.cooldown, self.eps = mode, factor, patience, cooldown, eps
        self.threshold, self.threshold_mode = threshold, threshold_mode
        self.min_lrs = self._per_group("min_lr", min_lr)
        self.default_min_lr = None if isinstance(min_lr, list | tuple) else min_lr
        self.mode_worse, self.last_epoch = math.inf if mode == "min" else -math.inf, 0
        self._reset()
        self._set_rates(self._rates_of_groups())

    def _reset(self) -> None:
        self.best, self.num_bad_epochs, self.cooldown_counter = self.mode_worse, 0, 0

    @property
    def in_cooldown(self) -> bool:
        """Whether steps without improvement are going uncounted after a cut."""
        return self.cooldown_counter > 0

    def step(self, metrics: SupportsFloat, epoch: int | None = None) -> None:  # type: ignore[override]
        """Takes the latest value of the metric, such as the validation loss."""
        value = float(metrics)
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self.num_bad_epochs += 1
        if self._is_better(value, self.best):
            self.best, self.num_bad_epochs = value, 0
        if self.in_cooldown:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown_counter - 1, 0
        if self.num_bad_epochs > self.patience:
            self._reduce_lr(self.last_epoch)
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
        self._set_rates(self._rates_of_groups())

    # Subclasses override these two by PyTorch's names, for instance to go back to the best weights at each cut.

    def _reduce_lr(self, epoch: int) -> None:
        self.min_lrs = self._per_group("min_lr", self.min_lrs if self.default_min_lr is None else self.default_min_lr)
        self._set_rates(list(map(self._cut, self._rates_of_groups(), self.min_lrs)))

    def _is_better(self, value: float, best: float) -> bool:
        margin = -self.threshold if self.mode == "min" else self.threshold
        bar = best * (1 + margin) if self.threshold_mode == "rel" else best + margin
        return value < bar if self.mode == "min" else value > bar

    def _cut(self, rate: float, floor: float) -> float:
        lower = max(rate * self.factor, floor)
        return lower if rate - lower > self.eps else rate
