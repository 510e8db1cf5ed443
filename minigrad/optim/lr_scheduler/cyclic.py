"""Schedules that sweep the rate between two bounds."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any

from minigrad._deferred import runs_in_replays
from minigrad.optim.lr_scheduler.base import LRScheduler, attributes_of, restore_attributes
from minigrad.optim.optimizer import Group, Optimizer


def _cosine(start: float, end: float, done: float) -> float:
    """Half a cosine wave from `start` to `end`, as `done` goes from 0 to 1."""
    return end + (start - end) * (1 + math.cos(math.pi * done)) / 2


def _linear(start: float, end: float, done: float) -> float:
    return start + (end - start) * done


def _check_momentum(schedule: LRScheduler, cycle_momentum: bool) -> None:
    has_momentum = "betas" in schedule.optimizer.defaults or "momentum" in schedule.optimizer.defaults
    schedule._require(has_momentum or not cycle_momentum, "the optimizer has no momentum: pass cycle_momentum=False")


def _set_momentum(group: Group, momentum: float) -> None:
    if "betas" in group:
        group["betas"] = (momentum, *group["betas"][1:])
    else:
        group["momentum"] = momentum


class CosineAnnealingLR(LRScheduler):
    """Lowers the rate to `eta_min` along half a cosine wave in `T_max` steps. After that it rises again."""

    def __init__(self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1) -> None:
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        # Scales the current rate's height above `eta_min`, so that a change by another schedule carries on.
        if self._is_initial or self.last_epoch == 0:
            return self._rates_of_groups()
        before, now = (self._height(epoch) for epoch in (self.last_epoch - 1, self.last_epoch))
        if before == 0:
            return [
                rate + (base - self.eta_min) * now
                for rate, base in zip(self._rates_of_groups(), self.base_lrs, strict=False)
            ]
        return [self.eta_min + (rate - self.eta_min) * (now / before) for rate in self._rates_of_groups()]

    def _get_closed_form_lr(self) -> list[float]:
        return [self.eta_min + (base - self.eta_min) * self._height(self.last_epoch) for base in self.base_lrs]

    def _height(self, epoch: int) -> float:
        self._require(self.T_max > 0, f"T_max must be positive, but got {self.T_max}")
        return _cosine(1, 0, epoch / self.T_max)


class CosineAnnealingWarmRestarts(LRScheduler):
    """Cosine annealing that starts over after `T_0` steps, each period `T_mult` times as long as the last.

    `step` also takes a fractional epoch, such as `epoch + batch / batches`.
    """

    def __init__(
        self, optimizer: Optimizer, T_0: int, T_mult: int = 1, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        for name, value in ("T_0", T_0), ("T_mult", T_mult):
            self._require(isinstance(value, int) and value > 0, f"{name} must be a positive integer, but got {value}")
        self.T_0, self.T_mult, self.eta_min = T_0, T_mult, eta_min
        self.T_i = T_0  # the length of this period
        self.T_cur: float = last_epoch  # and the position in it
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return [_cosine(base, self.eta_min, self.T_cur / self.T_i) for base in self.base_lrs]

    @runs_in_replays
    def step(self, epoch: float | None = None) -> None:
        """Moves on by one step, or jumps to `epoch`."""
        if epoch is None:
            self._move(self.last_epoch + 1, self.T_cur + 1, self.T_i)
        else:
            self._jump_to_epoch(epoch)

    def _jump_to_epoch(self, epoch: float) -> None:
        self._require(0 <= epoch < math.inf, f"the epoch must be 0 or more, but got {epoch}")
        self._move(math.floor(epoch), epoch, self.T_0)

    def _move(self, epoch: int, position: float, period: int) -> None:
        while position >= period and self.T_mult > 1:
            position, period = position - period, period * self.T_mult
        self.last_epoch, self.T_cur, self.T_i = epoch, position % period, period
        self._set_rates(self.get_lr())


class OneCycleLR(LRScheduler):
    """Raises the rate from max_lr / div_factor to `max_lr`, then lowers it to `final_div_factor` times below its start.

    Step it after every batch. The momentum, or Adam's beta1, moves the opposite way. With `three_phase` the rate
    first falls back to its start as fast as it rose.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: float | Sequence[float],
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: float | Sequence[float] = 0.85,
        max_momentum: float | Sequence[float] = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        self._attach(optimizer)
        counts = [epochs, steps_per_epoch] if total_steps is None else [total_steps]
        self._require(
            all(isinstance(count, int) and count > 0 for count in counts),
            "total_steps, or both epochs and steps_per_epoch, must be positive integers, but got "
            f"{total_steps=}, {epochs=}, {steps_per_epoch=}",
        )
        self._require(0 <= pct_start <= 1, f"pct_start must be in [0, 1], but got {pct_start}")
        self._require(anneal_strategy in ("cos", "linear"), f"{anneal_strategy=} is neither 'cos' nor 'linear'")
        self.total_steps = math.prod(count for count in counts if count)
        self._anneal_func_type = anneal_strategy
        self.cycle_momentum, self.use_beta1 = cycle_momentum, "betas" in optimizer.defaults
        _check_momentum(self, cycle_momentum)

        # Each turning point is its step, and the keys under which a group holds its rate and momentum there.
        rise = pct_start * self.total_steps - 1
        self._turns = [(0.0, "initial_lr", "max_momentum"), (rise, "max_lr", "base_momentum")]
        self._turns += [(2 * rise, "initial_lr", "max_momentum")] * three_phase
        self._turns += [(self.total_steps - 1, "min_lr", "max_momentum")]

        momenta = {"max_momentum": max_momentum, "base_momentum": base_momentum} if cycle_momentum else {}
        values = {name: self._per_group(name, value) for name, value in {"max_lr": max_lr, **momenta}.items()}
        if last_epoch == -1:
            for number, group in enumerate(optimizer.param_groups):
                group.update({name: values[name][number] for name in values})
                group["initial_lr"] = group["max_lr"] / div_factor
                group["min_lr"] = group["initial_lr"] / final_div_factor
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        step, total = self.last_epoch, self.total_steps
        self._require(step <= total, f"tried to step {step} times, but total_steps is {total}")
        phases = list(pairwise(self._turns))
        start, end = next((phase for phase in phases if step <= phase[1][0]), phases[-1])
        done = (step - start[0]) / (end[0] - start[0]) if end[0] != start[0] else 1.0
        anneal = _cosine if self._anneal_func_type == "cos" else _linear
        if self.cycle_momentum:
            for group in self.optimizer.param_groups:
                _set_momentum(group, anneal(group[start[2]], group[end[2]], done))
        return [anneal(group[start[1]], group[end[1]], done) for group in self.optimizer.param_groups]


class CyclicLR(LRScheduler):
    """Moves the rate up from `base_lr` to `max_lr` and back in straight lines, and the momentum the opposite way.

    The mode "triangular2" halves the height after each cycle, and "exp_range" scales it by gamma^t at step t.
    `scale_fn` gives any other scale, from the number of the "cycle" or of "iterations", as `scale_mode` says.
    """

    def __init__(
        self, optimizer: Optimizer, base_lr: float | Sequence[float], max_lr: float | Sequence[float],
        step_size_up: int = 2000, step_size_down: int | None = None, mode: str = "triangular", gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None, scale_mode: str = "cycle", cycle_momentum: bool = True,
        base_momentum: float | Sequence[float] = 0.8, max_momentum: float | Sequence[float] = 0.9, last_epoch: int = -1,
    ) -> None:  # fmt: skip
        self._attach(optimizer)
        self._require(bool(scale_fn) or mode in ("triangular", "triangular2", "exp_range"), f"{mode=} is unknown")
        self._require(scale_mode in ("cycle", "iterations"), f"{scale_mode=} is neither 'cycle' nor 'iterations'")
        self._require(step_size_up > 0, f"step_size_up must be positive, but got {step_size_up}")
        _check_momentum(self, cycle_momentum)
        self.total_size = step_size_up + (step_size_up if step_size_down is None else step_size_down)
        self.step_ratio = step_size_up / self.total_size
        self.mode, self.gamma, self.scale_mode, self._scale_fn_custom = mode, gamma, scale_mode, scale_fn
        self.max_lrs, self.cycle_momentum = self._per_group("max_lr", max_lr), cycle_momentum
        self.base_momentums = self._per_group("base_momentum", base_momentum)
        self.max_momentums = self._per_group("max_momentum", max_momentum)
        lows = self._per_group("base_lr", base_lr)
        if last_epoch == -1:
            self._set_rates(lows)
        super().__init__(optimizer, last_epoch)
        self.base_lrs = lows

    def _scale(self, cycle: int) -> float:
        if self._scale_fn_custom:
            return self._scale_fn_custom(cycle + 1 if self.scale_mode == "cycle" else self.last_epoch)
        if self.mode == "exp_range":
            return self.gamma**self.last_epoch
        return 0.5**cycle if self.mode == "triangular2" else 1.0

    def get_lr(self) -> list[float]:
        cycle, done = divmod(self.last_epoch / self.total_size, 1)
        height = done / self.step_ratio if done <= self.step_ratio else (1 - done) / (1 - self.step_ratio)
        height *= self._scale(int(cycle))
        momenta = zip(self.optimizer.param_groups, self.max_momentums, self.base_momentums, strict=False)
        for group, high, low in momenta if self.cycle_momentum else ():
            _set_momentum(group, _linear(high, low, height))
        return [_linear(low, high, height) for low, high in zip(self.base_lrs, self.max_lrs, strict=True)]

    def state_dict(self) -> dict[str, Any]:
        """Leaves out `scale_fn`, but keeps its attributes if it is a callable object."""
        return super().state_dict() | {"_scale_fn_custom": attributes_of(self._scale_fn_custom)}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        restore_attributes(self._scale_fn_custom, state_dict["_scale_fn_custom"])
        super().load_state_dict({**state_dict, "_scale_fn_custom": self._scale_fn_custom})


class SWALR(LRScheduler):
    """Moves the rate from wherever it is to `swa_lr` in `anneal_epochs` steps, and holds it there."""

    def __init__(
        self, optimizer: Optimizer, swa_lr: float | Sequence[float], anneal_epochs: int = 10,
        anneal_strategy: str = "cos", last_epoch: int = -1,
    ) -> None:  # fmt: skip
        self._attach(optimizer)
        self._require(anneal_strategy in ("cos", "linear"), f"{anneal_strategy=} is neither 'cos' nor 'linear'")
        self._require(anneal_epochs >= 0, f"anneal_epochs must be 0 or more, but got {anneal_epochs}")
        for group, rate in zip(optimizer.param_groups, self._per_group("swa_lr", swa_lr), strict=True):
            group["swa_lr"] = rate
        self.anneal_epochs, self._anneal_strategy = anneal_epochs, anneal_strategy
        super().__init__(optimizer, last_epoch)

    def _gap(self, step: int) -> float:
        """The share of the way that is left."""
        done = min(max(step / self.anneal_epochs, 0), 1) if self.anneal_epochs else 1
        return (_cosine if self._anneal_strategy == "cos" else _linear)(1, 0, done)

    def get_lr(self) -> list[float]:
        before, now = self._gap(self._step_count - 2), self._gap(self._step_count - 1)
        shrink = now / before if before else 0.0
        return [_linear(group["swa_lr"], group["lr"], shrink) for group in self.optimizer.param_groups]
