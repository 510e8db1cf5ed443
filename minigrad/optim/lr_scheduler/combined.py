"""Schedules that are made of other schedules."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from typing import Any

from minigrad._deferred import runs_in_replays
from minigrad.optim.lr_scheduler.base import LRScheduler
from minigrad.optim.optimizer import Optimizer


class _Combination(LRScheduler):
    """Holds schedules of one optimizer, and leaves setting the rates to them."""

    def __init__(self, optimizer: Optimizer, schedulers: Sequence[LRScheduler]) -> None:
        self._attach(optimizer)
        for scheduler in schedulers:
            self._require(scheduler.optimizer is optimizer, "all schedulers must belong to the same optimizer")
            self._require(not scheduler._needs_metric, f"{type(scheduler).__name__} needs a metric at each step")
        self._schedulers = list(schedulers)

    def _rewind(self) -> None:
        # As in PyTorch, a nested sequence keeps its own count, and so reaches its milestones one step early.
        for scheduler in self._schedulers:
            scheduler._rewind()

    def _jump_to_epoch(self, epoch: int) -> None:
        self.step(epoch)

    def state_dict(self) -> dict[str, Any]:
        """The position, and each scheduler's state dict."""
        return super().state_dict() | {"_schedulers": [scheduler.state_dict() for scheduler in self._schedulers]}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Takes what `state_dict()` gave, here or in PyTorch."""
        for scheduler, state in list(zip(self._schedulers, state_dict["_schedulers"], strict=True)):
            scheduler.load_state_dict(state)
        super().load_state_dict({**state_dict, "_schedulers": self._schedulers})


class SequentialLR(_Combination):
    """Runs `schedulers` one after another. At each of `milestones` the next one starts from its own step 0."""

    def __init__(
        self, optimizer: Optimizer, schedulers: Sequence[LRScheduler], milestones: Sequence[int], last_epoch: int = -1
    ) -> None:
        super().__init__(optimizer, schedulers)
        self._require(
            len(schedulers) == len(milestones) + 1,
            f"expected one more scheduler than milestones, but got {len(schedulers)} and {len(milestones)}",
        )
        self._milestones = list(milestones)
        self.last_epoch = last_epoch + 1
        # Each scheduler has already taken its step 0 on the same optimizer.
        self._set_rates([group["initial_lr"] for group in optimizer.param_groups])
        self._rewind()
        schedulers[0]._initial_step()
        self._last_lr = schedulers[0].get_last_lr()

    @runs_in_replays
    def step(self, epoch: int | None = None) -> None:
        """Moves on by one step, or jumps to `epoch`."""
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        turn = bisect_right(self._milestones, self.last_epoch)
        scheduler, start = self._schedulers[turn], self._milestones[turn - 1] if turn else 0
        if epoch is None and self.last_epoch > start:
            scheduler.step()
        else:
            scheduler._jump_to_epoch(self.last_epoch - start)
        self._last_lr = scheduler.get_last_lr()


class ChainedScheduler(_Combination):
    """Steps all of `schedulers` at each step, so that their factors multiply."""

    def __init__(self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None = None) -> None:
        self._require(len(schedulers) > 0, "expected at least one scheduler")
        super().__init__(optimizer or schedulers[0].optimizer, schedulers)
        self._last_lr = self._rates_of_groups()

    @runs_in_replays
    def step(self, epoch: int | None = None) -> None:
        """Moves on by one step. A jump would undo the other schedulers' factors, so `epoch` is refused."""
        self._require(epoch is None, "a chain can neither jump to an epoch nor come after a milestone")
        for scheduler in self._schedulers:
            scheduler.step()
        self._last_lr = self._rates_of_groups()
