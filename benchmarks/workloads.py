"""The classifiers whose training steps are timed, in the interface that minigrad and PyTorch share."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np
from training_cases import lenet, mlp

VOCABULARY = 96


@dataclass(frozen=True)
class Workload:
    model: Callable[[ModuleType], Any]  # takes `nn`
    shape: tuple[int, ...]  # of a batch
    classes: int
    uses_adam: bool = False
    reads_tokens: bool = False  # and predicts a class for each

    def batch(self, lib: ModuleType, seed: int, device: str) -> tuple[Any, Any]:
        rng = np.random.default_rng(seed)
        x = rng.integers(VOCABULARY, size=self.shape) if self.reads_tokens else rng.standard_normal(self.shape, "f")
        y = rng.integers(self.classes, size=x.size if self.reads_tokens else len(x))
        return lib.from_numpy(x).to(device), lib.from_numpy(y).to(device)


def unit(nn: ModuleType, fan_in: int, fan_out: int, side: int, stride: int = 1, groups: int = 1) -> Any:
    convolution = nn.Conv2d(fan_in, fan_out, side, stride, side // 2, groups=groups, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(fan_out))


def pooled(nn: ModuleType, layers: list[Any], width: int) -> Any:
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, 100))


def residual(nn: ModuleType, body: Any, skip: Any = None) -> Any:
    class Residual(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.body, self.skip = body, skip or nn.Identity()

        def forward(self, x: Any) -> Any:
            return self.body(x) + self.skip(x)

    return Residual()


def resnet8(nn: ModuleType, width: int = 16) -> Any:
    layers = [unit(nn, 3, width, 3), nn.ReLU()]
    for stride in 1, 2, 2:
        wider = width * stride
        body = nn.Sequential(unit(nn, width, wider, 3, stride), nn.ReLU(), unit(nn, wider, wider, 3))
        layers += [residual(nn, body, unit(nn, width, wider, 1, stride) if stride > 1 else None), nn.ReLU()]
        width = wider
    return pooled(nn, layers, width)


def separable(nn: ModuleType) -> Any:
    layers, width = [unit(nn, 3, 32, 3), nn.ReLU()], 32
    for stride in 2, 1, 2, 1:
        layers += [unit(nn, width, width, 3, stride, width), nn.ReLU(), unit(nn, width, width * stride, 1), nn.ReLU()]
        width *= stride
    return pooled(nn, layers, width)


def gpt(nn: ModuleType, width: int = 64, heads: int = 4) -> Any:
    class Mix(nn.Module):
        def forward(self, x: Any) -> Any:
            q, k, v = (part.unflatten(2, (heads, -1)).transpose(1, 2) for part in x.split(width, 2))
            return nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2)

    def layer(middle: Any, widened: int, mixed: int) -> Any:
        return residual(
            nn, nn.Sequential(nn.LayerNorm(width), nn.Linear(width, widened), middle, nn.Linear(mixed, width))
        )

    layers = [nn.Embedding(VOCABULARY, width)]
    for _ in range(2):
        layers += [layer(Mix(), 3 * width, width), layer(nn.GELU(), 4 * width, 4 * width)]
    return nn.Sequential(*layers, nn.LayerNorm(width), nn.Linear(width, VOCABULARY), nn.Flatten(0, 1))


def lstm(nn: ModuleType) -> Any:
    class Outputs(nn.LSTM):
        def forward(self, x: Any) -> Any:
            return super().forward(x)[0]

    cell = Outputs(64, 128, batch_first=True)
    return nn.Sequential(nn.Embedding(VOCABULARY, 64), cell, nn.Linear(128, VOCABULARY), nn.Flatten(0, 1))


WORKLOADS = {
    "lenet": Workload(lenet, (128, 3, 32, 32), 100),
    "lenet-b32-adam": Workload(lenet, (32, 3, 32, 32), 100, uses_adam=True),
    "lenet-b1": Workload(lenet, (1, 3, 32, 32), 100),
    "mlp-tiny": Workload(functools.partial(mlp, widths=(2, 16, 16, 2)), (32, 2), 2, uses_adam=True),
    "mlp": Workload(functools.partial(mlp, widths=(784, 256, 128, 10)), (64, 784), 10, uses_adam=True),
    "resnet8": Workload(resnet8, (64, 3, 32, 32), 100),
    "resnet8-wide": Workload(functools.partial(resnet8, width=64), (128, 3, 32, 32), 100),
    "separable": Workload(separable, (64, 3, 32, 32), 100),
    "gpt": Workload(gpt, (16, 64), VOCABULARY, uses_adam=True, reads_tokens=True),
    "lstm": Workload(lstm, (32, 32), VOCABULARY, uses_adam=True, reads_tokens=True),
}
