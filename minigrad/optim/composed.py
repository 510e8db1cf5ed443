"""Optimizers whose steps are written in tensor ops, one parameter at a time."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from minigrad import _limits, ops
from minigrad._tensor import Tensor
from minigrad.autograd.grad_mode import no_grad
from minigrad.optim.fused import FusedOptimizer
from minigrad.optim.optimizer import Group, Params


class ComposedOptimizer(FusedOptimizer):
    """A subclass names its moments, and defines `_move`."""

    def _update_fused(self, group: Group, params: Sequence[Tensor], step: float) -> None:
        with no_grad():
            for param in params:
                gradient, state = param.grad, self.state[param]
                assert gradient is not None
                self._move(group, param, -gradient if group.get("maximize") else gradient, state, step)
                if "step" in state:
                    state["step"].add_(1)

    def _move(self, group: Group, p: Tensor, g: Tensor, state: dict[str, Any], step: float) -> None:
        """Takes step number `step`, counted from 1."""
        raise NotImplementedError

    def _require(self, condition: bool, problem: str) -> None:
        if not condition:
            raise ValueError(f"{type(self).__name__}: {problem}")


class ASGD(ComposedOptimizer):
    """SGD with a shrinking rate η, which also keeps the average `ax` of the parameters from step `t0` on. At step t:

    p -= η * (g + lambd * p), and ax += μ * (p - ax)
    η = lr / (1 + lambd * lr * t)^alpha, and μ = 1 / max(1, t - t0)
    """

    _counters: Mapping[str, float] = {"step": 0.0, "eta": 0.0, "mu": 1.0}

    def __init__(
        self, params: Params, lr: float = 1e-2, lambd: float = 1e-4, alpha: float = 0.75, t0: float = 1e6,
        weight_decay: float = 0, foreach: bool | None = None, maximize: bool = False, differentiable: bool = False,
        capturable: bool = False,
    ) -> None:  # fmt: skip
        super().__init__(
            params, lr=lr, lambd=lambd, alpha=alpha, t0=t0, weight_decay=weight_decay, foreach=foreach,
            maximize=maximize, differentiable=differentiable, capturable=capturable,
        )  # fmt: skip

    def _moments(self, group: Group) -> tuple[str | None, ...]:
        return ("ax",)

    def _move(self, group: Group, p: Tensor, g: Tensor, state: dict[str, Any], step: float) -> None:
        lr, lambd = group["lr"], group["lambd"]
        if step == 1:
            state["eta"].fill_(lr)
        eta, mu = state["eta"].item(), state["mu"].item()
        if group["weight_decay"]:
            g = g.add(p, alpha=group["weight_decay"])
        p.mul_(1 - lambd * eta).sub_(g, alpha=eta)
        if mu == 1:
            state["ax"].copy_(p)
        else:
            state["ax"].add_(p - state["ax"], alpha=mu)
        state["eta"].fill_(lr / (1 + lambd * lr * step) ** group["alpha"])
        state["mu"].fill_(1 / max(1, step - group["t0"]))


class Rprop(ComposedOptimizer):
    """Uses only the gradient's sign. Each element has a step size of its own, which starts at `lr`.

    The size grows by `etas[1]` while the sign holds. When it flips, it shrinks by `etas[0]` and the element rests.
    """

    def __init__(
        self, params: Params, lr: float = 1e-2, etas: tuple[float, float] = (0.5, 1.2),
        step_sizes: tuple[float, float] = (1e-6, 50), *, capturable: bool = False, foreach: bool | None = None,
        maximize: bool = False, differentiable: bool = False,
    ) -> None:  # fmt: skip
        self._require(0 < etas[0] < 1 < etas[1], f"expected 0 < etas[0] < 1 < etas[1], but got {etas}")
        super().__init__(
            params, lr=lr, etas=etas, step_sizes=step_sizes, foreach=foreach, maximize=maximize,
            differentiable=differentiable, capturable=capturable,
        )  # fmt: skip

    def _moments(self, group: Group) -> tuple[str | None, ...]:
        return "prev", "step_size"

    def _move(self, group: Group, p: Tensor, g: Tensor, state: dict[str, Any], step: float) -> None:
        (shrink, grow), size = group["etas"], state["step_size"]
        if step == 1:
            size.fill_(group["lr"])
        agreement = g * state["prev"]
        flips = agreement < 0
        size.copy_(ops.where(flips, size * shrink, ops.where(agreement > 0, size * grow, size)))
        g = state["prev"].copy_(ops.where(flips, 0, g))
        p.addcmul_(g.sign(), size.clamp_(*group["step_sizes"]), value=-1)


def _root_mean_square(x: Tensor) -> float:
    return float(x.norm()) / math.sqrt(max(x.numel(), 1))


class Adafactor(ComposedOptimizer):
    """RMSprop in little memory: a matrix keeps only the running means of g² over its rows and over its columns.

    v = rows * columns / mean(rows), and u = g / √v, scaled down if its root mean square is above `d`
    p -= min(lr, 1 / √t) * max(eps[1], rms(p)) * u
    """

    def __init__(
        self, params: Params, lr: float = 1e-2, beta2_decay: float = -0.8,
        eps: tuple[float | None, float] = (None, 1e-3), d: float = 1.0, weight_decay: float = 0.0, *,
        foreach: bool | None = None, maximize: bool = False,
    ) -> None:  # fmt: skip
        super().__init__(
            params, lr=lr, beta2_decay=beta2_decay, eps=eps, d=d, weight_decay=weight_decay, foreach=foreach,
            maximize=maximize,
        )  # fmt: skip

    def _check_options(self, options: Group) -> None:
        first, second = options["eps"]
        super()._check_options(options | {"eps": min(first or 0, second)})
        self._require(options["beta2_decay"] <= 0, f"beta2_decay must be at most 0, but got {options['beta2_decay']}")
        self._require(options["d"] >= 1, f"d must be at least 1, but got {options['d']}")

    def _moments(self, group: Group) -> tuple[str | None, ...]:
        return ()  # Its state has other shapes than the parameter.

    def _move(self, group: Group, p: Tensor, g: Tensor, state: dict[str, Any], step: float) -> None:
        least, least_size = group["eps"]
        least = _limits.finfo(p.dtype).eps if least is None else least
        rate = min(group["lr"], step**-0.5) * max(least_size, _root_mean_square(p))

        def average(name: str, value: Tensor) -> Tensor:
            if name not in state:
                state[name] = ops.zeros_like(value)
            running: Tensor = state[name]
            return running.lerp_(value, step ** group["beta2_decay"])

        square = g * g
        if g.ndim > 1:
            rows, columns = average("row_var", square.mean(-1, True)), average("col_var", square.mean(-2, True))
            variance = rows / rows.mean(-2, True).clamp(min=least) * columns
        else:
            variance = average("variance", square)
        update = variance.clamp(min=least * least).rsqrt_().mul_(g)
        if group["weight_decay"]:
            p.mul_(1 - group["lr"] * group["weight_decay"])
        p.sub_(update, alpha=rate / max(1.0, _root_mean_square(update) / group["d"]))


# By `adjust_lr_fn`: what the rate is multiplied by, for a matrix of these rows and columns.
_MUON_FACTORS: dict[str | None, Callable[[int, int], float]] = {
    None: lambda rows, columns: math.sqrt(max(1, rows / columns)),
    "original": lambda rows, columns: math.sqrt(max(1, rows / columns)),
    "match_rms_adamw": lambda rows, columns: 0.2 * math.sqrt(max(rows, columns)),
    "spectral_unclamped": lambda rows, columns: math.sqrt(rows / columns),
}


class Muon(ComposedOptimizer):
    """SGD with momentum for matrices, whose update is first made nearly orthogonal, so all directions move alike.

    That takes `ns_steps` Newton-Schulz steps, X = a X + (b A + c A²) X with A = X Xᵀ, in bfloat16 as in PyTorch.
    """

    _counters: Mapping[str, float] = {}

    def __init__(
        self, params: Params, lr: float = 1e-3, weight_decay: float = 0.1, momentum: float = 0.95,
        nesterov: bool = True, ns_coefficients: tuple[float, float, float] = (3.4445, -4.775, 2.0315),
        eps: float = 1e-7, ns_steps: int = 5, adjust_lr_fn: str | None = None,
    ) -> None:  # fmt: skip
        super().__init__(
            params, lr=lr, weight_decay=weight_decay, momentum=momentum, nesterov=nesterov,
            ns_coefficients=ns_coefficients, eps=eps, ns_steps=ns_steps, adjust_lr_fn=adjust_lr_fn,
        )  # fmt: skip

    def _check_options(self, options: Group) -> None:
        super()._check_options(options)
        choice = options["adjust_lr_fn"]
        self._require(choice in _MUON_FACTORS, f"adjust_lr_fn must be one of {list(_MUON_FACTORS)}, but got {choice!r}")

    def _check_new(self, params: list[Any]) -> None:
        super()._check_new(params)
        for param in params:
            self._require(param.ndim == 2, f"it takes only matrices, but a parameter has shape {list(param.shape)}")

    def _moments(self, group: Group) -> tuple[str | None, ...]:
        return ("momentum_buffer",)

    def _move(self, group: Group, p: Tensor, g: Tensor, state: dict[str, Any], step: float) -> None:
        (a, b, c), (rows, columns) = group["ns_coefficients"], p.shape
        velocity = state["momentum_buffer"].lerp_(g, 1 - group["momentum"])
        x = (g.lerp(velocity, group["momentum"]) if group["nesterov"] else velocity).to(ops.bfloat16)
        x = (x.T if rows > columns else x) / x.norm().clamp(min=group["eps"])
        for _ in range(group["ns_steps"]):  # Each sum is rounded to 16 bits once.
            wide = x.float()
            gram = (wide @ wide.T).bfloat16().float()
            polynomial = (b * gram + c * (gram @ gram)).bfloat16().float()
            x = (a * wide + polynomial @ wide).bfloat16()
        rate = group["lr"] * _MUON_FACTORS[group["adjust_lr_fn"]](rows, columns)
        p.mul_(1 - group["lr"] * group["weight_decay"]).sub_((x.T if rows > columns else x).to(p.dtype), alpha=rate)
