"""Adam and its relatives, which keep running averages of both the gradient and its size."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

from minigrad import _C
from minigrad._tensor import Tensor
from minigrad.optim.fused import FusedOptimizer
from minigrad.optim.optimizer import Group, Params


class Adam(FusedOptimizer):
    """Steps along the gradient's running mean, divided by the root of its running square. At step t:

    m = beta1 * m + (1 - beta1) * g
    s = beta2 * s + (1 - beta2) * g²            with `amsgrad`, the largest s so far is used below
    p -= lr * m / (1 - beta1^t) / (√(s / (1 - beta2^t)) + eps)

    Both averages start at zero, and dividing by 1 - beta^t removes that bias.
    """

    def __init__(
        self, params: Params, lr: float = 1e-3, betas: tuple[float, float] = (0.9, 0.999), eps: float = 1e-8,
        weight_decay: float = 0, amsgrad: bool = False, *, foreach: bool | None = None, maximize: bool = False,
        capturable: bool = False, differentiable: bool = False, fused: bool | None = None,
        decoupled_weight_decay: bool = False,
    ) -> None:  # fmt: skip
        super().__init__(
            params, lr=lr, betas=betas, eps=eps, weight_decay=weight_decay, amsgrad=amsgrad, maximize=maximize,
            foreach=foreach, capturable=capturable, differentiable=differentiable, fused=fused,
            decoupled_weight_decay=decoupled_weight_decay,
        )  # fmt: skip

    def _moments(self, group: Group) -> tuple[str | None, ...]:
        return "exp_avg", "exp_avg_sq", "max_exp_avg_sq" if group["amsgrad"] else None

    def _update_fused(self, group: Group, params: Sequence[Tensor], step: float) -> None:
        beta1, beta2 = group["betas"]
        rate, root_scale = group["lr"] / (1 - beta1**step), (1 - beta2**step) ** -0.5
        self._apply(_C.adam_step, group, params, rate, 0.0, beta1, beta2, root_scale, group["eps"], group["amsgrad"])


class AdamW(Adam):
    """Adam whose weight decay bypasses the averages: each step starts with p *= 1 - lr * weight_decay."""

    def __init__(
        self, params: Params, lr: float = 1e-3, betas: tuple[float, float] = (0.9, 0.999), eps: float = 1e-8,
        weight_decay: float = 1e-2, amsgrad: bool = False, *, maximize: bool = False, foreach: bool | None = None,
        capturable: bool = False, differentiable: bool = False, fused: bool | None = None,
    ) -> None:  # fmt: skip
        super().__init__(
            params, lr, betas, eps, weight_decay, amsgrad, foreach=foreach, maximize=maximize, capturable=capturable,
            differentiable=differentiable, fused=fused, decoupled_weight_decay=True,
        )  # fmt: skip


class Adamax(FusedOptimizer):
    """Adam with a decaying maximum of the gradient's size in place of the root mean square. At step t:

    m = beta1 * m + (1 - beta1) * g
    u = max(beta2 * u, |g| + eps)
    p -= lr * m / (1 - beta1^t) / u
    """

    def __init__(
        self, params: Params, lr: float = 2e-3, betas: tuple[float, float] = (0.9, 0.999), eps: float = 1e-8,
        weight_decay: float = 0, foreach: bool | None = None, *, maximize: bool = False, differentiable: bool = False,
        capturable: bool = False,
    ) -> None:  # fmt: skip
        super().__init__(
            params, lr=lr, betas=betas, eps=eps, weight_decay=weight_decay, foreach=foreach, maximize=maximize,
            differentiable=differentiable, capturable=capturable,
        )  # fmt: skip

    def _moments(self, group: Group) -> tuple[str | None, ...]:
        return "exp_avg", "exp_inf"

    def _update_fused(self, group: Group, params: Sequence[Tensor], step: float) -> None:
        beta1, beta2 = group["betas"]
        self._apply(_C.adamax_step, group, params, group["lr"] / (1 - beta1**step), beta1, beta2, group["eps"])


class NAdam(FusedOptimizer):
    """Adam with Nesterov's look ahead, and a momentum μ that warms up. With m and s as in Adam, at step t:

    μ(t) = beta1 * (1 - 0.96^(t * momentum_decay) / 2), and M(t) is the product of μ(1) to μ(t)
    p -= lr * (μ(t + 1) / (1 - M(t + 1)) * m + (1 - μ(t)) / (1 - M(t)) * g) / (√(s / (1 - beta2^t)) + eps)
    """

    _counters: Mapping[str, float] = {"step": 0.0, "mu_product": 1.0}

    def __init__(
        self, params: Params, lr: float = 2e-3, betas: tuple[float, float] = (0.9, 0.999), eps: float = 1e-8,
        weight_decay: float = 0, momentum_decay: float = 4e-3, decoupled_weight_decay: bool = False, *,
        foreach: bool | None = None, maximize: bool = False, capturable: bool = False, differentiable: bool = False,
    ) -> None:  # fmt: skip
        super().__init__(
            params, lr=lr, betas=betas, eps=eps, weight_decay=weight_decay, momentum_decay=momentum_decay,
            decoupled_weight_decay=decoupled_weight_decay, maximize=maximize, foreach=foreach, capturable=capturable,
            differentiable=differentiable,
        )  # fmt: skip

    def _moments(self, group: Group) -> tuple[str | None, ...]:
        return "exp_avg", "exp_avg_sq", None

    def _update_fused(self, group: Group, params: Sequence[Tensor], step: float) -> None:
        lr, (beta1, beta2) = group["lr"], group["betas"]
        mu, next_mu = (beta1 * (1 - 0.96 ** (t * group["momentum_decay"]) / 2) for t in (step, step + 1))
        by_product = defaultdict(list)
        for param in params:
            by_product[(self.state[param]["mu_product"] * mu).item()].append(param)
        for product, alike in by_product.items():
            rates = lr * next_mu / (1 - product * next_mu), lr * (1 - mu) / (1 - product)
            self._apply(
                _C.adam_step, group, alike, *rates, beta1, beta2, (1 - beta2**step) ** -0.5, group["eps"], False
            )
            for param in alike:
                self.state[param]["mu_product"].fill_(product)


class RAdam(FusedOptimizer):
    """Adam that trusts s only as far as it has seen enough gradients. With m and s as in Adam, at step t:

    ρ(t) = ρ - 2 t beta2^t / (1 - beta2^t) is the number of gradients that s stands for, and ρ its limit
    p -= lr * m / (1 - beta1^t), and once ρ(t) > 5 times r * √(1 - beta2^t) / (√s + eps), where r rises to 1
    """

    def __init__(
        self, params: Params, lr: float = 1e-3, betas: tuple[float, float] = (0.9, 0.999), eps: float = 1e-8,
        weight_decay: float = 0, decoupled_weight_decay: bool = False, *, foreach: bool | None = None,
        maximize: bool = False, capturable: bool = False, differentiable: bool = False,
    ) -> None:  # fmt: skip
        super().__init__(
            params, lr=lr, betas=betas, eps=eps, weight_decay=weight_decay, maximize=maximize, foreach=foreach,
            capturable=capturable, decoupled_weight_decay=decoupled_weight_decay, differentiable=differentiable,
        )  # fmt: skip

    def _moments(self, group: Group) -> tuple[str | None, ...]:
        return "exp_avg", "exp_avg_sq", None

    def _update_fused(self, group: Group, params: Sequence[Tensor], step: float) -> None:
        beta1, beta2 = group["betas"]
        limit = 2 / (1 - beta2) - 1
        rho = limit - 2 * step * beta2**step / (1 - beta2**step)
        rate, root_scale, eps = group["lr"] / (1 - beta1**step), 0.0, 1.0  # Adam's kernel then divides by 1
        if rho > 5:
            r_squared = (rho - 4) * (rho - 2) * limit / ((limit - 4) * (limit - 2) * rho)
            rate, root_scale, eps = rate * (r_squared * (1 - beta2**step)) ** 0.5, 1.0, group["eps"]
        self._apply(_C.adam_step, group, params, rate, 0.0, beta1, beta2, root_scale, eps, False)
