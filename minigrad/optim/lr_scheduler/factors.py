"""Schedules that multiply each group's initial rate by a factor."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from minigrad.optim.lr_scheduler.base import LRScheduler, attributes_of, restore_attributes
from minigrad.optim.optimizer import Optimizer


class _Chainable(LRScheduler):
    """Multiplies the current rate by the change in `_factor_at_epoch`, so that schedules can share an optimizer."""

    # Whether a schedule made with `last_epoch` takes the optimizer's rate to be up to date already, as in PyTorch.
    _resumes_in_place = True

    def _factor_at_epoch(self, epoch: int) -> float:
        raise NotImplementedError

    def get_lr(self) -> list[float]:
        epoch = self.last_epoch
        if epoch > 0 and self._is_initial and self._resumes_in_place:
            return self._rates_of_groups()
        before, now = self._factor_at_epoch(epoch - 1) if epoch > 0 else 1.0, self._factor_at_epoch(epoch)
        if now == before:
            return self._rates_of_groups()
        return [rate * (now / before) for rate in self._rates_of_groups()] if before else self._get_closed_form_lr()

    def _get_closed_form_lr(self) -> list[float]:
        return [base * self._factor_at_epoch(self.last_epoch) for base in self.base_lrs]


class StepLR(_Chainable):
    """Multiplies the rate by `gamma` every `step_size` steps."""

    _resumes_in_place = False

    def __init__(self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1) -> None:
        self._require(step_size > 0, f"step_size must be positive, but got {step_size}")
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, last_epoch)

    def _factor_at_epoch(self, epoch: int) -> float:
        return self.gamma ** (epoch // self.step_size)


class MultiStepLR(_Chainable):
    """Multiplies the rate by `gamma` at each of `milestones`."""

    _resumes_in_place = False

    def __init__(
        self, optimizer: Optimizer, milestones: Iterable[int], gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self.milestones, self.gamma = Counter(milestones), gamma
        super().__init__(optimizer, last_epoch)

    def _factor_at_epoch(self, epoch: int) -> float:
        return self.gamma ** sum(count for milestone, count in self.milestones.items() if milestone <= epoch)


class ConstantLR(_Chainable):
    """Scales the rate by `factor` for the first `total_iters` steps."""

    _resumes_in_place = False

    def __init__(self, optimizer: Optimizer, factor: float = 1 / 3, total_iters: int = 5, last_epoch: int = -1) -> None:
        self._require(0 <= factor <= 1, f"factor must be in [0, 1], but got {factor}")
        self.factor, self.total_iters = factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _factor_at_epoch(self, epoch: int) -> float:
        return self.factor if epoch < self.total_iters else 1.0


class LinearLR(_Chainable):
    """Scales the rate by a factor that moves evenly from `start_factor` to `end_factor` in `total_iters` steps."""

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        self._require(0 < start_factor <= 1, f"start_factor must be in (0, 1], but got {start_factor}")
        self._require(0 <= end_factor <= 1, f"end_factor must be in [0, 1], but got {end_factor}")
        self.start_factor, self.end_factor, self.total_iters = start_factor, end_factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _factor_at_epoch(self, epoch: int) -> float:
        done = _share_done(epoch, self.total_iters)
        return self.start_factor * (1 - done) + self.end_factor * done


class ExponentialLR(_Chainable):
    """Multiplies the rate by `gamma` at every step."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def _factor_at_epoch(self, epoch: int) -> float:
        return self.gamma**epoch


class PolynomialLR(_Chainable):
    """Scales the rate by (1 - t / total_iters)^power at step t, down to zero."""

    def __init__(self, optimizer: Optimizer, total_iters: int = 5, power: float = 1.0, last_epoch: int = -1) -> None:
        self.total_iters, self.power = total_iters, power
        super().__init__(optimizer, last_epoch)

    def _factor_at_epoch(self, epoch: int) -> float:
        return float((1 - _share_done(epoch, self.total_iters)) ** self.power)


def _share_done(epoch: int, total: int) -> float:
    return min(epoch / total, 1.0) if total > 0 else 0.0


class LambdaLR(LRScheduler):
    """Scales the initial rate by `lr_lambda(t)` at step t. A list gives each group its own function."""

    def __init__(
        self,
        optimizer: Optimizer,
        lr_lambda: Callable[[int], float] | Sequence[Callable[[int], float]],
        last_epoch: int = -1,
    ) -> None:
        self._attach(optimizer)
        self.lr_lambdas = self._per_group("lr_lambda", lr_lambda)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return [base * factor(self.last_epoch) for base, factor in zip(self.base_lrs, self.lr_lambdas, strict=True)]

    def state_dict(self) -> dict[str, Any]:
        """Leaves out the functions, but keeps the attributes of callable objects."""
        return super().state_dict() | {"lr_lambdas": [attributes_of(function) for function in self.lr_lambdas]}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        for function, attributes in zip(self.lr_lambdas, state_dict["lr_lambdas"], strict=True):
            restore_attributes(function, attributes)
        super().load_state_dict({**state_dict, "lr_lambdas": self.lr_lambdas})


class MultiplicativeLR(LambdaLR):
    """Multiplies the current rate by `lr_lambda(t)` at step t."""

    def get_lr(self) -> list[float]:
        if self._is_initial:
            return self._rates_of_groups()
        return [
            rate * factor(self.last_epoch)
            for rate, factor in zip(self._rates_of_groups(), self.lr_lambdas, strict=True)
        ]
