"""The base class of schedules."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from types import FunctionType
from typing import Any

from minigrad import _C
from minigrad._deferred import runs_in_replays
from minigrad._tensor import Tensor
from minigrad.optim.optimizer import Optimizer


class LRScheduler:
    """Sets the rate of each of an optimizer's parameter groups from `last_epoch`, the number of steps so far.

    A subclass sets its own attributes, calls `__init__`, which takes step 0, and defines `get_lr`.
    """

    _is_initial = False  # true during the step that `__init__` takes
    _needs_metric = False
    _get_lr_called_within_step = True  # subclasses that follow PyTorch's own warn unless this is so

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        self._attach(optimizer)
        for number, group in enumerate(optimizer.param_groups):
            if last_epoch == -1:
                group.setdefault("initial_lr", copy.deepcopy(group["lr"]))
            elif "initial_lr" not in group:
                raise KeyError(
                    f"parameter group {number} has no 'initial_lr', which resuming at last_epoch={last_epoch} needs: "
                    "load the optimizer's state dict first"
                )
        self.base_lrs: list[float] = [group["initial_lr"] for group in optimizer.param_groups]
        self.last_epoch = last_epoch
        self._initial_step()

    def _attach(self, optimizer: Optimizer) -> None:
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"{type(self).__name__}: {type(optimizer).__name__} is not an Optimizer")
        self.optimizer = optimizer

    def _initial_step(self) -> None:
        self._step_count = 0
        self._is_initial = True
        self.step()
        self._is_initial = False

    def _rewind(self) -> None:
        self.last_epoch -= 1

    def get_lr(self) -> list[float]:
        """Works out each group's rate for `last_epoch`. To read the current rates, use `get_last_lr`."""
        raise NotImplementedError(f"{type(self).__name__} does not define get_lr()")

    def _get_closed_form_lr(self) -> list[float]:
        """The rates for `last_epoch` after a jump. Schedules that build on the previous rate override this."""
        return self.get_lr()

    def get_last_lr(self) -> list[float]:
        """The rate that the latest step gave each group."""
        _C.refuse_replay("reads the learning rate")
        return self._last_lr

    @runs_in_replays
    def step(self, epoch: int | None = None) -> None:
        """Moves on by one step, or jumps to `epoch`."""
        self._step_count += 1
        if epoch is None:
            self.last_epoch += 1
            self._set_rates(self.get_lr())
        else:
            self._jump_to_epoch(epoch)

    def _jump_to_epoch(self, epoch: int) -> None:
        self.last_epoch = epoch
        self._set_rates(self._get_closed_form_lr())

    def _rates_of_groups(self) -> list[float]:
        """Copies, since a rate that is a tensor is changed in place."""
        return [copy.deepcopy(group["lr"]) for group in self.optimizer.param_groups]

    def _set_rates(self, rates: Sequence[float]) -> None:
        groups = self.optimizer.param_groups
        for group, rate in zip(groups, rates, strict=False):  # a group that was added later keeps its rate
            if isinstance(group["lr"], Tensor):
                group["lr"].fill_(float(rate))
            else:
                group["lr"] = rate
        self._last_lr: list[float] = self._rates_of_groups()

    def _per_group(self, name: str, value: Any) -> list[Any]:
        """An option that is either one value for all groups or a list with one for each."""
        count = len(self.optimizer.param_groups)
        values = list(value) if isinstance(value, list | tuple) else [value] * count
        self._require(len(values) == count, f"expected {count} values of {name}, one per group, but got {len(values)}")
        return values

    def _require(self, condition: bool, problem: str) -> None:
        if not condition:
            raise ValueError(f"{type(self).__name__}: {problem}")

    def state_dict(self) -> dict[str, Any]:
        """Every attribute but the optimizer. The current rates are in the optimizer's own state dict."""
        return {name: value for name, value in vars(self).items() if name != "optimizer"}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Takes what `state_dict()` gave, here or in PyTorch."""
        vars(self).update(state_dict)


def attributes_of(function: object) -> dict[str, Any] | None:
    """What a state dict keeps of a user's function: nothing, unless it is a callable object."""
    return dict(vars(function)) if hasattr(function, "__dict__") and not isinstance(function, FunctionType) else None


def restore_attributes(function: object, attributes: Mapping[str, Any] | None) -> None:
    """Undoes `attributes_of`."""
    if attributes:
        vars(function).update(attributes)
