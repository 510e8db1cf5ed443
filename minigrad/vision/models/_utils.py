"""What the models share."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Mapping

from minigrad import nn
from minigrad._tensor import Tensor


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


class IntermediateLayerGetter(nn.ModuleDict):
    """Runs a model's children in turn, and gives the results of those in `return_layers`, under their new names."""

    def __init__(self, model: nn.Module, return_layers: Mapping[str, str]) -> None:
        children = list(model.named_children())
        if missing := return_layers.keys() - dict(children).keys():
            raise ValueError(f"return_layers names {sorted(missing)}, which are not children of the model")
        last = max((i for i, (name, _) in enumerate(children) if name in return_layers), default=0)
        super().__init__(OrderedDict(children[: last + 1]))
        self.return_layers = return_layers

    def forward(self, x: Tensor) -> OrderedDict[str, Tensor]:
        results = OrderedDict()
        for name, layer in self.items():
            x = layer(x)
            if name in self.return_layers:
                results[self.return_layers[name]] = x
        return results
