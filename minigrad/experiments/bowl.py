"""Momentum and Nesterov's momentum on an ill-conditioned bowl."""

from __future__ import annotations

from collections.abc import Sequence

import minigrad
from minigrad._tensor import Tensor
from minigrad.experiments.figures import Destination, panels
from minigrad.optim import SGD


class Bowl:
    """The loss ½ Σ curvatures[i] x[i]², in float64. Its condition number is the largest curvature over the smallest."""

    def __init__(self, curvatures: Sequence[float] = (1.0, 50.0), start: Sequence[float] = (-10.0, 3.0)) -> None:
        if len(curvatures) != len(start) or min(curvatures) <= 0:
            raise ValueError(f"Bowl: expected a positive curvature for each of {start}, but got {curvatures}")
        self.curvatures = minigrad.tensor(curvatures, dtype=minigrad.float64)
        self.start = minigrad.tensor(start, dtype=minigrad.float64)

    def loss(self, x: Tensor) -> Tensor:
        """The height of the bowl at points [..., D]."""
        return (self.curvatures * x * x).sum(-1) / 2

    def descend(self, step_size: float, steps: int, momentum: float = 0.0, nesterov: bool = False) -> Tensor:
        """The points [steps + 1, D] that `optim.SGD` visits.

        The textbook's Nesterov step is v ← μv - η∇f(x + μv), then x ← x + v. `optim.SGD` takes the same steps, but
        its parameter is the look-ahead point x + μv, where the gradient is needed, and its buffer is -v / η.
        """
        point = self.start.clone().requires_grad_()
        optimizer = SGD([point], lr=step_size, momentum=momentum, nesterov=nesterov)
        path = [self.start]
        for _ in range(steps):
            optimizer.zero_grad()
            self.loss(point).backward()
            optimizer.step()
            path.append(point.detach().clone())
        return minigrad.stack(path)


def plot_momentum(
    path: Destination, bowl: Bowl, step_size: float = 0.018, momentum: float = 0.8, steps: int = 80
) -> None:
    """Plots the paths and the losses of plain descent, momentum and Nesterov's momentum on a bowl in two dimensions."""
    if len(bowl.start) != 2:
        raise ValueError(f"plot_momentum: the bowl must have 2 dimensions, but has {len(bowl.start)}")
    runs = {
        f"momentum {momentum:g}": bowl.descend(step_size, steps, momentum),
        f"Nesterov {momentum:g}": bowl.descend(step_size, steps, momentum, nesterov=True),
        "no momentum": bowl.descend(step_size, steps),
    }
    visited = minigrad.cat([*runs.values(), minigrad.zeros_like(bowl.start)[None]])
    bounds = zip((visited.amin(0) - 1).tolist(), (visited.amax(0) + 1).tolist(), strict=True)
    across, up = (minigrad.linspace(low, high, 101) for low, high in bounds)
    heights = bowl.loss(minigrad.stack(minigrad.meshgrid(across, up, indexing="xy"), -1))
    condition = float(bowl.curvatures.max() / bowl.curvatures.min())
    with panels(path, 1, 2) as (paths, losses):
        paths.contour(across.numpy(), up.numpy(), heights.sqrt().numpy(), 10, colors="0.85", linewidths=0.8)
        for name, points in runs.items():
            paths.plot(*points.T.numpy(), ".-", label=name, linewidth=1, markersize=4)
            losses.semilogy(bowl.loss(points).numpy(), label=name)
        paths.set(title=f"Paths, condition number {condition:g}", xlabel="x₁", ylabel="x₂", aspect="equal")
        losses.set(title=f"Loss, step size {step_size:g}", xlabel="step", ylabel="loss")
