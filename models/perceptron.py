"""Rosenblatt's perceptron."""

from __future__ import annotations

import minigrad
from minigrad import nn
from minigrad._tensor import Tensor
from minigrad.random import Generator


class Perceptron(nn.Module):
    """The linear classifier sign(θ·x + θ₀), for labels of +1 and -1. `weight` is θ and `bias` is θ₀; both start at 0.

    It learns only from mistakes: where the margin y(θ·x + θ₀) is not positive, θ gains y·x and θ₀ gains y. That is a
    step of SGD at rate 1 on `F.hinge_loss` with margin 0.
    """

    def __init__(self, in_features: int, bias: bool = True, dtype: minigrad.dtype | None = None) -> None:
        super().__init__()
        self.weight = nn.Parameter(minigrad.zeros(in_features, dtype=dtype))
        self.bias = nn.Parameter(minigrad.zeros((), dtype=dtype)) if bias else None

    def forward(self, x: Tensor) -> Tensor:
        """The scores θ·x + θ₀ of examples [..., in_features]."""
        return x @ self.weight if self.bias is None else x @ self.weight + self.bias

    def predict(self, x: Tensor) -> Tensor:
        """+1 where the score is positive, and -1 elsewhere."""
        return (self.forward(x) > 0).long() * 2 - 1

    def update(self, x: Tensor, y: Tensor | float) -> bool:
        """Learns from one example, and says whether it was a mistake."""
        label = float(y)
        self._check(x.unsqueeze(0), x.new_tensor([label]))
        with minigrad.no_grad():
            is_mistake = bool(label * self(x) <= 0)
            if is_mistake:
                self._correct(x, label)
        return is_mistake

    def fit(self, x: Tensor, y: Tensor, max_steps: int = 100_000, generator: Generator | None = None) -> list[int]:
        """Samples examples until none is left wrong, or for `max_steps`. Returns the steps that were mistakes.

        `x` is [N, in_features] and `y` is [N]. If a unit vector separates the examples (x, 1) with margin γ, and none
        is longer than R, there are at most (R / γ)² mistakes (Novikoff, 1962).
        """
        self._check(x, y)
        mistakes = []
        with minigrad.no_grad():
            is_wrong = (y * self(x) <= 0).numpy()
            for step, example in enumerate(minigrad.randint(len(x), (max_steps,), generator=generator).tolist()):
                if is_wrong[example]:
                    self._correct(x[example], float(y[example]))
                    mistakes.append(step)
                    is_wrong = (y * self(x) <= 0).numpy()
                    if not is_wrong.any():
                        break
        return mistakes

    def _correct(self, x: Tensor, label: float) -> None:
        self.weight.add_(x, alpha=label)
        if self.bias is not None:
            self.bias.add_(label)

    def _check(self, x: Tensor, y: Tensor) -> None:
        if x.shape[1:] != self.weight.shape or y.shape != x.shape[:1] or len(x) == 0:
            raise ValueError(
                f"Perceptron: expected examples [N, {len(self.weight)}] and labels [N] with N > 0, "
                f"but got {list(x.shape)} and {list(y.shape)}"
            )
        if (is_invalid := y.double().abs() != 1).any():
            raise ValueError(
                f"Perceptron: labels must be +1 or -1, but found {y[is_invalid][0].item()}. "
                "For labels of 0 and 1, pass 2 * y - 1"
            )
        if not x.isfinite().all():
            raise ValueError("Perceptron: the examples contain NaN or infinity")
