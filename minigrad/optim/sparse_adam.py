"""Adam for sparse gradients."""

from __future__ import annotations

from typing import Any

from minigrad._tensor import Tensor
from minigrad.optim.composed import ComposedOptimizer
from minigrad.optim.optimizer import Group, Params
from minigrad.sparse.tensor import SparseTensor


class SparseAdam(ComposedOptimizer):
    """Adam that moves only the elements which a sparse gradient holds, and only their averages.

    So a step on `nn.Embedding(sparse=True)` costs as much as the rows that were read.
    """

    def __init__(
        self, params: Params, lr: float = 1e-3, betas: tuple[float, float] = (0.9, 0.999), eps: float = 1e-8,
        maximize: bool = False,
    ) -> None:  # fmt: skip
        self._require(lr > 0 and eps > 0, f"lr and eps must be above 0, but got {lr} and {eps}")
        super().__init__(params, lr=lr, betas=betas, eps=eps, maximize=maximize)

    def _fused_step(self) -> None:
        if any(p.grad is not None and not p.grad.is_sparse for p in self._all_parameters()):
            raise RuntimeError("SparseAdam does not support dense gradients; use Adam for those parameters")
        self._update_groups()

    def _moments(self, group: Group) -> tuple[str | None, ...]:
        return "exp_avg", "exp_avg_sq"

    def _move(self, group: Group, p: Tensor, g: Tensor, state: dict[str, Any], step: float) -> None:
        assert isinstance(g, SparseTensor)
        g, (beta1, beta2) = g.coalesce(), group["betas"]
        where, values = tuple(g.indices()), g.values()
        mean = state["exp_avg"][where] = state["exp_avg"][where].lerp_(values, 1 - beta1)
        square = state["exp_avg_sq"][where] = state["exp_avg_sq"][where].lerp_(values * values, 1 - beta2)
        p[where] -= group["lr"] * (1 - beta2**step) ** 0.5 / (1 - beta1**step) * mean / (square.sqrt() + group["eps"])
