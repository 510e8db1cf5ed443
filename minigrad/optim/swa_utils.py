"""Averaging a model's weights over training, evenly (SWA) or with more weight on the latest (EMA)."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from minigrad import _C, ops
from minigrad._tensor import Tensor
from minigrad._types import DeviceLike
from minigrad.autograd.grad_mode import no_grad
from minigrad.nn.modules.batchnorm import _BatchNorm
from minigrad.nn.modules.module import Module
from minigrad.optim.lr_scheduler.cyclic import SWALR

__all__ = [
    "SWALR",
    "AveragedModel",
    "get_ema_avg_fn",
    "get_ema_multi_avg_fn",
    "get_swa_avg_fn",
    "get_swa_multi_avg_fn",
    "update_bn",
]

Average = Callable[[Tensor, Tensor, Any], Tensor]
MultiAverage = Callable[[Sequence[Tensor], Sequence[Tensor], Any], None]


def _running_mean(average: Tensor, latest: Tensor, count: Tensor) -> Tensor:
    return average + (latest - average) / (count + 1)


def _in_place(function: Average) -> MultiAverage:
    @no_grad()
    def update(averages: Sequence[Tensor], latest: Sequence[Tensor], count: Any) -> None:
        for average, value in zip(averages, latest, strict=True):
            average.copy_(function(average, value, count))

    return update


def get_swa_avg_fn() -> Average:
    """The `avg_fn` that weighs all updates equally, which is the default."""
    return _running_mean


def get_swa_multi_avg_fn() -> MultiAverage:
    """`get_swa_avg_fn` as a `multi_avg_fn`."""
    return _in_place(_running_mean)


def get_ema_avg_fn(decay: float = 0.999) -> Average:
    """An `avg_fn` that keeps the share `decay` of the average at each update."""
    if not 0 <= decay <= 1:
        raise ValueError(f"decay must be in [0, 1], but got {decay}")
    return lambda average, latest, count: decay * average + (1 - decay) * latest


def get_ema_multi_avg_fn(decay: float = 0.999) -> MultiAverage:
    """`get_ema_avg_fn` as a `multi_avg_fn`."""
    return _in_place(get_ema_avg_fn(decay))


class AveragedModel(Module):
    """A copy of `model`, as `module`, whose parameters are the mean of those given to `update_parameters`.

    `avg_fn(average, latest, count)` returns another kind of average, and `multi_avg_fn` writes one to lists of
    tensors. Buffers are copied, or with `use_buffers` averaged too.
    """

    n_averaged: Tensor

    def __init__(
        self, model: Module, device: DeviceLike = None, avg_fn: Average | None = None,
        multi_avg_fn: MultiAverage | None = None, use_buffers: bool = False,
    ) -> None:  # fmt: skip
        super().__init__()
        if avg_fn and multi_avg_fn:
            raise AssertionError("AveragedModel: give avg_fn or multi_avg_fn, but not both")
        self.module = copy.deepcopy(model).to(device)
        self.register_buffer("n_averaged", ops.tensor(0, device=device))
        self.avg_fn, self.multi_avg_fn, self.use_buffers = avg_fn, multi_avg_fn, use_buffers

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.module(*args, **kwargs)

    @no_grad()
    def update_parameters(self, model: Module) -> None:
        """Takes the model's current weights into the average."""
        ours, given = ([*each.parameters(), *each.buffers()] for each in (self.module, model))
        latest = [theirs.to(own.device) for own, theirs in zip(ours, given, strict=True)]
        split = 0  # the tensors before it are averaged, and the rest copied
        is_recorded = _C.is_recording()  # A replay cannot branch on the count, so it averages and then chooses.
        if is_recorded or self.n_averaged:
            split = len(ours) if self.use_buffers else len(list(model.parameters()))
            update = self.multi_avg_fn or _in_place(self.avg_fn or _running_mean)
            update(ours[:split], latest[:split], self.n_averaged)
        for own, value in zip(ours[:split], latest[:split], strict=True) if is_recorded else ():
            own.copy_(ops.where(self.n_averaged.to(own.device) > 0, own, value))
        for own, value in zip(ours[split:], latest[split:], strict=True):
            own.copy_(value)
        self.n_averaged += 1


@no_grad()
def update_bn(loader: Iterable[Any], model: Module, device: DeviceLike = None) -> None:
    """Measures each batch norm's statistics anew over `loader`, whose batches are inputs or start with them."""
    momenta = {layer: layer.momentum for layer in model.modules() if isinstance(layer, _BatchNorm)}
    if not momenta:
        return
    was_training = model.training
    for layer in momenta:
        layer.reset_running_stats()
        layer.momentum = None  # an even average
    model.train()
    try:
        for batch in loader:
            inputs = batch[0] if isinstance(batch, list | tuple) else batch
            model(inputs if device is None else inputs.to(device))
    finally:
        model.train(was_training)
        for layer, momentum in momenta.items():
            layer.momentum = momentum
