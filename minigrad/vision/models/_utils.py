"""What the models share."""

from __future__ import annotations

from minigrad import nn


def _make_divisible(v: float, divisor: int, min_value: int | None = None) -> int:
    """A width near `v` that `divisor` divides, and that is not more than a tenth below `v`."""
    width = max(min_value or divisor, int(v / divisor + 0.5) * divisor)
    return width + divisor * (width < 0.9 * v)


def initialize(model: nn.Module, linear_std: float | None = None) -> None:
    """He's initialisation by fan-out for convolutions, and with `linear_std` small normal linear layers."""
    for layer in model.modules():
        if isinstance(layer, nn.Conv2d):
            nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")
        elif isinstance(layer, nn.Linear) and linear_std is not None:
            nn.init.normal_(layer.weight, 0, linear_std)
        else:
            continue
        if layer.bias is not None:
            nn.init.zeros_(layer.bias)
