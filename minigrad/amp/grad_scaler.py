"""Scaling the loss, so that small gradients survive float16."""

from __future__ import annotations

import warnings
from typing import Any

from minigrad import _C, _types
from minigrad._nests import map_tensors
from minigrad._tensor import Tensor
from minigrad.autograd.grad_mode import no_grad

_FLOAT16, _FLOAT32 = _types.DTYPES["float16"], _types.DTYPES["float32"]


class GradScaler:
    """Multiplies the loss by a scale, and divides the gradients by it again before the optimizer sees them.

    Each iteration calls `scale(loss).backward()`, `step(optimizer)` and `update()`. A step whose gradients overflowed
    is skipped, and the scale shrinks by `backoff_factor`. After `growth_interval` good steps it grows again.
    """

    def __init__(
        self, device: str = "cuda", init_scale: float = 2.0**16, growth_factor: float = 2.0,
        backoff_factor: float = 0.5, growth_interval: int = 2000, enabled: bool = True,
    ) -> None:  # fmt: skip
        if not isinstance(device, str | _types.device):
            raise TypeError(f"GradScaler: expected a device type such as 'cuda', but got {device!r}")
        if enabled and str(device).startswith("cuda") and _C.why_no_cuda():
            warnings.warn("GradScaler is off, because there is no cuda device", stacklevel=2)
            enabled = False
        if enabled and not backoff_factor < 1 < growth_factor:
            raise ValueError(
                f"GradScaler: expected backoff_factor < 1 < growth_factor, but got {backoff_factor} and {growth_factor}"
            )
        self._enabled = enabled
        self._scale = float(init_scale)
        self._growth_factor, self._backoff_factor = growth_factor, backoff_factor
        self._growth_interval, self._growth_tracker = growth_interval, 0
        # By the id of each optimizer, since the last update.
        self._overflowed: dict[int, bool] = {}
        self._stepped: set[int] = set()

    def scale(self, outputs: Any) -> Any:
        """A tensor, or each of several, times the scale."""
        if not self._enabled:
            return outputs
        return map_tensors(lambda x: x * _C.full((), self._scale, dtype=_FLOAT32, device=x.device), outputs)

    def unscale_(self, optimizer: Any) -> None:
        """Divides the optimizer's gradients by the scale, so that they can be clipped. `step` does it otherwise."""
        if not self._enabled:
            return
        if id(optimizer) in self._overflowed:
            called = "step" if id(optimizer) in self._stepped else "unscale_"
            raise RuntimeError(
                f"unscale_: {called}() has already been called on this optimizer since the last update()"
            )
        gradients: list[Tensor] = [
            p.grad for group in optimizer.param_groups for p in group["params"] if p.grad is not None
        ]
        if not gradients:
            raise RuntimeError("GradScaler: none of the optimizer's parameters has a gradient")
        if any(gradient.dtype is _FLOAT16 for gradient in gradients):
            raise ValueError("GradScaler: float16 gradients cannot be unscaled; keep the parameters in float32")
        with no_grad():
            inverse = 1 / self._scale if self._scale else float("inf")
            values = [g._values() if g.is_sparse else g for g in gradients]
            # Zero times a number is NaN only if that is not finite. One flag then crosses from the GPU, not many.
            flags = [(x.mul_(inverse) * 0).sum().isnan().to(values[0].device) for x in values]
        self._overflowed[id(optimizer)] = bool(_C.stack(flags).any())

    def step(self, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        """Steps the optimizer on the unscaled gradients, unless one of them is not finite."""
        if not self._enabled:
            return optimizer.step(*args, **kwargs)
        if "closure" in kwargs:
            raise RuntimeError("GradScaler.step does not take a closure, whose gradients it could not unscale")
        if id(optimizer) in self._stepped:
            raise RuntimeError("step() has already been called on this optimizer since the last update()")
        if id(optimizer) not in self._overflowed:
            self.unscale_(optimizer)
        self._stepped.add(id(optimizer))
        return None if self._overflowed[id(optimizer)] else optimizer.step(*args, **kwargs)

    def update(self, new_scale: float | Tensor | None = None) -> None:
        """Ends an iteration, and adjusts the scale or sets it."""
        if not self._enabled:
            return
        if new_scale is not None:
            self._scale = float(new_scale)
        elif not self._overflowed:
            raise RuntimeError("GradScaler.update: call step() or unscale_() first")
        elif any(self._overflowed.values()):
            self._scale, self._growth_tracker = self._scale * self._backoff_factor, 0
        else:
            self._growth_tracker = (self._growth_tracker + 1) % self._growth_interval
            if self._growth_tracker == 0 and self._scale * self._growth_factor < 2.0**128:  # float32's range
                self._scale *= self._growth_factor
        self._overflowed, self._stepped = {}, set()

    def get_scale(self) -> float:
        """The current scale, which is 1 if the scaler is off."""
        return self._scale if self._enabled else 1.0

    def is_enabled(self) -> bool:
        """Whether the scaler does anything."""
        return self._enabled

    def get_growth_factor(self) -> float:
        """What the scale is multiplied by after a run of good steps."""
        return self._growth_factor

    def set_growth_factor(self, new_factor: float) -> None:
        """See `get_growth_factor`."""
        self._growth_factor = new_factor

    def get_backoff_factor(self) -> float:
        """What the scale is multiplied by after an overflow."""
        return self._backoff_factor

    def set_backoff_factor(self, new_factor: float) -> None:
        """See `get_backoff_factor`."""
        self._backoff_factor = new_factor

    def get_growth_interval(self) -> int:
        """How many good steps make the scale grow."""
        return self._growth_interval

    def set_growth_interval(self, new_interval: int) -> None:
        """See `get_growth_interval`."""
        self._growth_interval = new_interval

    def state_dict(self) -> dict[str, Any]:
        """The scale and its schedule, under PyTorch's keys; empty if the scaler is off."""
        return {key: getattr(self, f"_{key.lstrip('_')}") for key in _STATE_KEYS if self._enabled}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Undoes `state_dict`."""
        if self._enabled and not state_dict:
            raise RuntimeError("GradScaler: the state is empty, as that of a scaler that was off is")
        for key in _STATE_KEYS if self._enabled else ():
            setattr(self, f"_{key.lstrip('_')}", state_dict[key])


_STATE_KEYS = ("scale", "growth_factor", "backoff_factor", "growth_interval", "_growth_tracker")
