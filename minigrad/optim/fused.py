"""What the built-in optimizers share: each hands a whole group of parameters to one kernel.

The kernels' arithmetic is in cpp/kernels/optimizers.h, a few lines for each rule.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from minigrad import _C, ops
from minigrad._deferred import runs_in_replays
from minigrad._tensor import Tensor
from minigrad.autograd.grad_mode import enable_grad
from minigrad.optim.optimizer import Group, Optimizer, Params
from minigrad.sparse.gradients import dense_gradients
from minigrad.sparse.kept import kept_gradients

_NOT_NEGATIVE = (
    "lr", "lr_decay", "eps", "weight_decay", "momentum", "momentum_decay", "alpha", "rho", "initial_accumulator_value",
)  # fmt: skip

# Each optimizer has one of these options, which tells its state dicts from those of other kinds.
_DEFINING = ("dampening", "lr_decay", "alpha", "rho", "betas", "lambd", "etas", "beta2_decay", "ns_steps")


class FusedOptimizer(Optimizer):
    """A subclass names its moments, the running values that it keeps per element, and defines `_update_fused`.

    Before its rule sees a gradient g, `maximize` negates it and `weight_decay` adds weight_decay * p to it.
    `foreach`, `fused` and `capturable` are accepted and change nothing.
    """

    # The state's single numbers, and their values before the first step.
    _counters: Mapping[str, float] = {"step": 0.0}

    def __init__(self, params: Params, **defaults: Any) -> None:
        super().__init__(params, defaults)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Updates each parameter that has a gradient. `closure` recomputes the loss, which is then returned."""
        if _C.is_transformed():  # the fused kernels know nothing of batches or tangents
            raise NotImplementedError("step: inside vmap or forward mode, write the update in ops, as w - rate * grad")
        loss = None
        if closure is not None:
            with enable_grad():
                loss = closure()
        if kept_gradients or _C.is_recording():
            self._fused_step()
        else:  # the same, with two calls fewer
            self._update_groups()
        return loss

    @runs_in_replays
    def _fused_step(self) -> None:
        if not kept_gradients:  # No sparse gradient exists.
            return self._update_groups()
        with dense_gradients(self._all_parameters(), self._update_sparsely()):
            self._update_groups()

    def _update_sparsely(self) -> list[Tensor]:
        """Moves, and returns, the parameters for which this rule need touch only the entries of a sparse gradient."""
        return []

    def _update_groups(self) -> None:
        for group in self.param_groups:
            # All parameters have taken the same number of steps, unless some have gone without a gradient.
            for steps_taken, params in _C.group_by_step(group["params"], self.state):
                if not steps_taken:
                    self._initialize_moments(group, params)
                self._update_fused(group, params, steps_taken + 1)

    def _moments(self, group: Group) -> tuple[str | None, ...]:
        """The moments' names in the kernel's order, with None for those that these options do not use."""
        raise NotImplementedError

    def _update_fused(self, group: Group, params: Sequence[Tensor], step: float) -> None:
        """Takes step number `step`, counted from 1."""
        raise NotImplementedError

    def _initialize_moments(self, group: Group, params: Sequence[Tensor], start: float = 0.0) -> None:
        for param in params:
            fresh = {name: ops.tensor(value, device="cpu") for name, value in self._counters.items()}
            fresh |= {name: ops.full_like(param, start) for name in self._moments(group) if name}
            if fresh:
                own = self.state[param]
                own.update({name: value for name, value in fresh.items() if own.get(name) is None})

    def _apply(self, kernel: Callable[..., None], group: Group, params: Sequence[Tensor], *rule: float) -> None:
        """Runs `kernel`, which moves the parameters and their moments and counts the step."""
        decay, shrinkage = group["weight_decay"], 0.0
        if group.get("decoupled_weight_decay"):
            decay, shrinkage = 0.0, group["lr"] * decay
        kernel(params, self.state, self._moments(group), group["maximize"], decay, shrinkage, *rule)

    def _check_options(self, options: Group) -> None:
        owner = type(self).__name__
        for name in _NOT_NEGATIVE:
            if name in options and not options[name] >= 0:
                raise ValueError(f"{owner}: {name} must be 0 or more, but got {options[name]}")
        betas = options.get("betas", (0, 0))
        if len(betas) != 2 or not all(0 <= beta < 1 for beta in betas):
            raise ValueError(f"{owner}: betas must be two numbers in [0, 1), but got {betas}")
        if options.get("differentiable"):
            raise NotImplementedError(f"{owner}: minigrad lacks differentiable=True; write the update in tensor ops")

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        for group in state_dict["param_groups"]:
            if missing := [name for name in _DEFINING if name in self.defaults and name not in group]:
                raise ValueError(
                    f"{type(self).__name__}: the state dict has no {missing[0]!r}; was it saved by another optimizer?"
                )
        super().load_state_dict(state_dict)

    def _load_state(self, param: Tensor, saved: Mapping[str, Any]) -> dict[str, Any]:
        state = super()._load_state(param, {name: value for name, value in saved.items() if value is not None})
        for name, value in state.items():
            if name in self._counters:
                state[name] = value if isinstance(value, Tensor) else ops.tensor(float(value), device="cpu")
            elif name in self._moments(self.defaults) and value.shape != param.shape:
                raise ValueError(
                    f"the state dict's {name!r} has shape {list(value.shape)}, but its parameter has shape "
                    f"{list(param.shape)}; was it saved for another model?"
                )
        return state
