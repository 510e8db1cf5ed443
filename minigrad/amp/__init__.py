"""Mixed precision: `autocast` picks a dtype for each op, and `GradScaler` keeps float16 gradients from underflowing."""

from minigrad.amp.autocast_mode import autocast, custom_bwd, custom_fwd, is_autocast_available
from minigrad.amp.grad_scaler import GradScaler

__all__ = ["GradScaler", "autocast", "custom_bwd", "custom_fwd", "is_autocast_available"]
