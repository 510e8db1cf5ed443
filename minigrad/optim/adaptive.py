"""Optimizers that scale each element's step by the size of its past gradients."""

from __future__ import annotations

from collections.abc import Sequence

from minigrad import _C
from minigrad._tensor import Tensor
from minigrad.optim.fused import FusedOptimizer
from minigrad.optim.optimizer import Group, Params


class Adagrad(FusedOptimizer):
    """Divides by the root of all squared gradients so far, so steps only shrink. At step t:

    sum += g²
    p -= lr / (1 + (t - 1) * lr_decay) * g / (√sum + eps)
    """

    def __init__(
        self, params: Params, lr: float = 1e-2, lr_decay: float = 0, weight_decay: float = 0,
        initial_accumulator_value: float = 0, eps: float = 1e-10, foreach: bool | None = None, *,
        maximize: bool = False, differentiable: bool = False, fused: bool | None = None,
    ) -> None:  # fmt: skip
        super().__init__(
            params, lr=lr, lr_decay=lr_decay, eps=eps, weight_decay=weight_decay,
            initial_accumulator_value=initial_accumulator_value, foreach=foreach, maximize=maximize,
            differentiable=differentiable, fused=fused,
        )  # fmt: skip

    def _moments(self, group: Group) -> tuple[str | None, ...]:
        return ("sum",)

    def _initialize_moments(self, group: Group, params: Sequence[Tensor], start: float = 0.0) -> None:
        super()._initialize_moments(group, params, group["initial_accumulator_value"])

    def _update_fused(self, group: Group, params: Sequence[Tensor], step: float) -> None:
        self._apply(_C.adagrad_step, group, params, group["lr"] / (1 + (step - 1) * group["lr_decay"]), group["eps"])


class RMSprop(FusedOptimizer):
    """Divides by the root of a running average of squared gradients:

    s = alpha * s + (1 - alpha) * g²
    m = alpha * m + (1 - alpha) * g             only if `centered`; otherwise m = 0
    v = momentum * v + g / (√(s - m²) + eps)
    p -= lr * v
    """

    def __init__(
        self, params: Params, lr: float = 1e-2, alpha: float = 0.99, eps: float = 1e-8, weight_decay: float = 0,
        momentum: float = 0, centered: bool = False, capturable: bool = False, foreach: bool | None = None,
        maximize: bool = False, differentiable: bool = False,
    ) -> None:  # fmt: skip
        super().__init__(
            params, lr=lr, momentum=momentum, alpha=alpha, eps=eps, centered=centered, weight_decay=weight_decay,
            capturable=capturable, foreach=foreach, maximize=maximize, differentiable=differentiable,
        )  # fmt: skip

    def _moments(self, group: Group) -> tuple[str | None, ...]:
        return "square_avg", "momentum_buffer" if group["momentum"] else None, "grad_avg" if group["centered"] else None

    def _update_fused(self, group: Group, params: Sequence[Tensor], step: float) -> None:
        rule = group["lr"], group["alpha"], group["eps"], group["momentum"], group["centered"]
        self._apply(_C.rmsprop_step, group, params, *rule)


class Adadelta(FusedOptimizer):
    """Scales the gradient by the ratio of its recent changes d to its recent gradients, so `lr` can stay at 1:

    s = rho * s + (1 - rho) * g²
    d = g * √((u + eps) / (s + eps))
    u = rho * u + (1 - rho) * d²
    p -= lr * d
    """

    def __init__(
        self, params: Params, lr: float = 1.0, rho: float = 0.9, eps: float = 1e-6, weight_decay: float = 0,
        foreach: bool | None = None, *, capturable: bool = False, maximize: bool = False, differentiable: bool = False,
    ) -> None:  # fmt: skip
        if rho > 1:
            raise ValueError(f"Adadelta: rho must be at most 1, but got {rho}")
        super().__init__(
            params, lr=lr, rho=rho, eps=eps, weight_decay=weight_decay, maximize=maximize, capturable=capturable,
            foreach=foreach, differentiable=differentiable,
        )  # fmt: skip

    def _moments(self, group: Group) -> tuple[str | None, ...]:
        return "square_avg", "acc_delta"

    def _update_fused(self, group: Group, params: Sequence[Tensor], step: float) -> None:
        self._apply(_C.adadelta_step, group, params, group["lr"], group["rho"], group["eps"])
