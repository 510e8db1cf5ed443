"""Stochastic gradient descent."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from minigrad import _C
from minigrad._tensor import Tensor
from minigrad.optim.fused import FusedOptimizer
from minigrad.optim.optimizer import Group, Params


class SGD(FusedOptimizer):
    """Steps against the gradient g, or against a velocity that gathers it:

    v = momentum * v + (1 - dampening) * g      the first v is g itself
    p -= lr * v                                 with `nesterov`, p -= lr * (g + momentum * v)
    """

    _counters: Mapping[str, float] = {}

    def __init__(
        self, params: Params, lr: float = 1e-3, momentum: float = 0, dampening: float = 0, weight_decay: float = 0,
        nesterov: bool = False, *, maximize: bool = False, foreach: bool | None = None, differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:  # fmt: skip
        super().__init__(
            params, lr=lr, momentum=momentum, dampening=dampening, weight_decay=weight_decay, nesterov=nesterov,
            maximize=maximize, foreach=foreach, differentiable=differentiable, fused=fused,
        )  # fmt: skip
        if nesterov and (momentum <= 0 or dampening != 0):
            raise ValueError(f"SGD: nesterov needs a momentum and no dampening, but got {momentum} and {dampening}")

    def _moments(self, group: Group) -> tuple[str | None, ...]:
        return ("momentum_buffer" if group["momentum"] else None,)

    def _initialize_moments(self, group: Group, params: Sequence[Tensor], start: float = 0.0) -> None:
        if group["momentum"]:  # without it there is no state, and every step is a first one
            super()._initialize_moments(group, params, start)

    def _update_sparsely(self) -> list[Tensor]:
        moved = []
        for group in self.param_groups:
            for p in [] if group["momentum"] or group["weight_decay"] else group["params"]:
                if p.grad is not None and p.grad.is_sparse:
                    p.detach().add_(p.grad.detach(), alpha=group["lr"] if group["maximize"] else -group["lr"])
                    moved.append(p)
        return moved

    def _update_fused(self, group: Group, params: Sequence[Tensor], step: float) -> None:
        dampening = group["dampening"] if step > 1 else 0.0
        self._apply(_C.sgd_step, group, params, group["lr"], group["momentum"], dampening, group["nesterov"])
