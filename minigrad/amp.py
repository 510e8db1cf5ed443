"""Mixed precision, switched off. minigrad has no 16-bit floats, but training loops are written around these two."""

from __future__ import annotations

from contextlib import ContextDecorator
from typing import Any

from minigrad import _C
from minigrad._tensor import Tensor

__all__ = ["GradScaler", "autocast"]


def _check_off(name: str, device: object, enabled: bool) -> None:
    # PyTorch too switches these off when they are meant for a GPU and there is none.
    if not isinstance(device, str):
        raise TypeError(f"{name}: expected a device type such as 'cuda', but got {device!r}")
    if enabled and (not device.startswith("cuda") or not _C.why_no_cuda()):
        raise NotImplementedError(f"{name}: minigrad has no mixed precision; pass enabled=False")


class autocast(ContextDecorator):
    """A block in which ops keep their dtypes. Raises if it is enabled for a device that exists."""

    def __init__(
        self, device_type: str = "cuda", dtype: object = None, enabled: bool = True, cache_enabled: bool | None = None
    ) -> None:
        _check_off("autocast", device_type, enabled)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        pass


class GradScaler:
    """A loss scaler whose scale is 1. Raises if it is enabled for a device that exists."""

    def __init__(
        self, device: str = "cuda", init_scale: float = 2.0**16, growth_factor: float = 2.0,
        backoff_factor: float = 0.5, growth_interval: int = 2000, enabled: bool = True,
    ) -> None:  # fmt: skip
        _check_off("GradScaler", device, enabled)

    def scale(self, outputs: Tensor) -> Tensor:
        """Returns the loss."""
        return outputs

    def unscale_(self, optimizer: Any) -> None:
        """Does nothing, as no gradient was scaled."""

    def step(self, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        """Steps the optimizer."""
        return optimizer.step(*args, **kwargs)

    def update(self) -> None:
        """Does nothing, as the scale is fixed."""

    def get_scale(self) -> float:
        """1."""
        return 1.0

    def is_enabled(self) -> bool:
        """False."""
        return False

    def state_dict(self) -> dict[str, Any]:
        """An empty dictionary."""
        return {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Does nothing, as there is no state."""
