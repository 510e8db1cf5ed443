"""L-BFGS, which learns the loss's curvature from its latest steps."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from minigrad import ops
from minigrad._tensor import Tensor
from minigrad.autograd.grad_mode import enable_grad, no_grad
from minigrad.optim.line_search import Trial, strong_wolfe
from minigrad.optim.optimizer import Group, Optimizer, Params


class LBFGS(Optimizer):
    """Takes up to `max_iter` quasi-Newton steps in each call of `step`, with all parameters as one vector.

    It remembers the last `history_size` steps s, and the change y of the gradient over each. Steps have length `lr`,
    unless `line_search_fn="strong_wolfe"` searches for one.
    """

    def __init__(
        self, params: Params, lr: float = 1, max_iter: int = 20, max_eval: int | None = None,
        tolerance_grad: float = 1e-7, tolerance_change: float = 1e-9, history_size: int = 100,
        line_search_fn: str | None = None,
    ) -> None:  # fmt: skip
        defaults = {
            "lr": lr, "max_iter": max_iter, "max_eval": max_iter * 5 // 4 if max_eval is None else max_eval,
            "tolerance_grad": tolerance_grad, "tolerance_change": tolerance_change, "history_size": history_size,
            "line_search_fn": line_search_fn,
        }  # fmt: skip
        super().__init__(params, defaults)

    def add_param_group(self, param_group: Group) -> None:
        if self.param_groups:
            raise ValueError("LBFGS takes only one parameter group")
        super().add_param_group(param_group)

    def _check_options(self, options: Group) -> None:
        if not options["lr"] >= 0:
            raise ValueError(f"LBFGS: lr must be 0 or more, but got {options['lr']}")
        if (search := options["line_search_fn"]) not in (None, "strong_wolfe"):
            raise RuntimeError(f"LBFGS: line_search_fn must be None or 'strong_wolfe', but got {search!r}")

    @no_grad()
    def step(self, closure: Callable[[], Any]) -> Any:  # type: ignore[override]
        """`closure` clears the gradients, computes the loss, calls backward and returns the loss; so does this."""
        group = self.param_groups[0]
        state = self.state[group["params"][0]]
        state.update({"func_evals": 0, "n_iter": 0, "old_dirs": [], "old_stps": [], "ro": [], "H_diag": 1} | state)
        budget, least_change = state["func_evals"] + group["max_eval"], group["tolerance_change"]

        def evaluate() -> tuple[Any, Tensor]:
            state["func_evals"] += 1
            with enable_grad():
                loss = closure()
            gradients = [ops.zeros_like(p) if p.grad is None else p.grad for p in group["params"]]
            return loss, ops.cat([gradient.flatten() for gradient in gradients])

        first_loss, gradient = evaluate()
        loss = float(first_loss)
        for remaining in reversed(range(group["max_iter"])):
            if gradient.abs().max() <= group["tolerance_grad"]:
                break
            length = float(group["lr"])
            if state["n_iter"]:
                _remember(state, state["d"] * state["t"], gradient - state["prev_flat_grad"], group["history_size"])
            else:
                length *= min(1.0, 1 / float(gradient.abs().sum()))
            direction = _times_inverse_hessian(state, -gradient)
            state.update(n_iter=state["n_iter"] + 1, d=direction, t=length, prev_flat_grad=gradient, prev_loss=loss)
            here = Trial(0.0, loss, gradient, float(gradient.dot(direction)))
            if here.slope > -least_change:
                break
            if group["line_search_fn"]:
                state["t"], loss, gradient, _ = self._search(evaluate, here, state, budget - state["func_evals"])
            self._move(direction, state["t"])
            if remaining and not group["line_search_fn"]:
                value, gradient = evaluate()
                loss = float(value)
            has_stalled = direction.abs().max() * state["t"] <= least_change or abs(loss - here.loss) < least_change
            if has_stalled or state["func_evals"] >= budget:
                break
        return first_loss

    def _move(self, direction: Tensor, length: float) -> None:
        params = self._all_parameters()
        for param, part in zip(params, direction.split([p.numel() for p in params]), strict=True):
            param.add_(part.view_as(param), alpha=length)

    def _search(
        self, evaluate: Callable[[], tuple[Any, Tensor]], here: Trial, state: dict[str, Any], tries: int
    ) -> Trial:
        """Finds how far to go along the state's direction, and leaves the parameters where they were."""
        direction, starts = state["d"], [(param, param.clone()) for param in self._all_parameters()]

        def attempt(length: float) -> Trial:
            self._move(direction, length)
            loss, gradient = evaluate()
            for param, start in starts:
                param.copy_(start)
            return Trial(length, float(loss), gradient, float(gradient.dot(direction)))

        return strong_wolfe(attempt, here, state["t"], tries, resolution=1e-9 / float(direction.abs().max()))


def _remember(state: dict[str, Any], s: Tensor, y: Tensor, history_size: int) -> None:
    """Adds a step to the history, under PyTorch's names, unless the loss did not curve upward over it."""
    if (curvature := y.dot(s)) > 1e-10:
        for name, value in ("old_stps", s), ("old_dirs", y), ("ro", 1 / curvature):
            state[name] = [*state[name], value][-history_size:]
        state["H_diag"] = curvature / y.dot(y)


def _times_inverse_hessian(state: dict[str, Any], vector: Tensor) -> Tensor:
    """Nocedal's two-loop recursion: the product with a matrix that maps the remembered y to their s."""
    history = list(zip(state["old_stps"], state["old_dirs"], state["ro"], strict=True))
    shares: list[Tensor] = []
    for s, y, rho in reversed(history):
        shares.append(rho * s.dot(vector))
        vector = vector - shares[-1] * y
    vector = vector.mul(state["H_diag"])
    for s, y, rho in history:
        vector = vector + (shares.pop() - rho * y.dot(vector)) * s
    return vector
