"""Batch, mini-batch and stochastic gradient descent on linear regression."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

import numpy as np

import minigrad
from minigrad._tensor import Tensor
from minigrad.experiments.figures import Destination, panels
from minigrad.nn import functional as F
from minigrad.optim import SGD


class Regression:
    """The loss ½ mean((x·w - y)²) over examples `x` [N, D] and targets `y` [N], in float64.

    `solution` is the least-squares w, and `hessian` is H = xᵀx / N. NumPy finds them, apart from the engine.
    """

    def __init__(self, x: Tensor, y: Tensor) -> None:
        if x.ndim != 2 or y.shape != x.shape[:1]:
            raise ValueError(f"Regression: expected x [N, D] and y [N], but got {list(x.shape)} and {list(y.shape)}")
        self.x, self.y = x.detach().double(), y.detach().double()
        examples = self.x.numpy()
        self.solution = minigrad.from_numpy(np.linalg.lstsq(examples, self.y.numpy())[0])
        self.hessian = minigrad.from_numpy(examples.T @ examples / len(examples))

    @staticmethod
    def random(examples: int = 256, features: int = 10, noise: float = 0.1, seed: int = 0) -> Regression:
        """Normal examples, with targets that are a linear function of them plus normal noise."""
        generator = minigrad.Generator().manual_seed(seed)
        x = minigrad.randn(examples, features, generator=generator)
        weights = minigrad.randn(features, generator=generator)
        return Regression(x, x @ weights + noise * minigrad.randn(examples, generator=generator))

    def descend(self, step_size: float, steps: int, batch_size: int | None = None, seed: int = 0) -> Tensor:
        """The weights [steps + 1, D], from 0. A step samples `batch_size` examples with replacement, or takes all."""
        _check_batch_size(batch_size)
        generator = minigrad.Generator().manual_seed(seed)
        weights = minigrad.zeros_like(self.solution).requires_grad_()
        optimizer = SGD([weights], lr=step_size)
        path = [weights.detach().clone()]
        for _ in range(steps):
            rows = minigrad.randint(len(self.x), (batch_size,), generator=generator) if batch_size else slice(None)
            optimizer.zero_grad()
            (F.mse_loss(self.x[rows] @ weights, self.y[rows]) / 2).backward()
            optimizer.step()
            path.append(weights.detach().clone())
        return minigrad.stack(path)

    def excess_loss(self, weights: Tensor) -> Tensor:
        """How far the loss at weights [..., D] is above the least-squares loss: ½ eᵀHe, with e = w - solution."""
        error = weights - self.solution
        return (error @ self.hessian * error).sum(-1) / 2

    def critical_step_size(self, batch_size: int | None = None) -> float:
        """The step size beyond which the expected loss grows without bound. With all examples it is 2 / λmax(H).

        A step multiplies the error by I - ηB, where B is its batch's Hessian, and so multiplies the error's second
        moment by I - η(H⊗I + I⊗H) + η² E[B⊗B]. This is the η at which that map first has an eigenvalue of 1.
        """
        _check_batch_size(batch_size)
        x, hessian = self.x.numpy(), self.hessian.numpy()
        identity = np.eye(len(hessian))
        linear, quadratic = np.kron(hessian, identity) + np.kron(identity, hessian), np.kron(hessian, hessian)
        if batch_size:
            outer = np.einsum("ni,nj->nij", x, x).reshape(len(x), -1)
            quadratic += (outer.T @ outer / len(x) - quadratic) / batch_size
        return float(1 / np.linalg.eigvals(np.linalg.pinv(linear) @ quadratic).real.max())


def _check_batch_size(batch_size: int | None) -> None:
    if batch_size is not None and batch_size < 1:
        raise ValueError(f"batch_size should be positive, or None for all examples, but got {batch_size}")


def plot_gradient_descent(
    path: Destination,
    problem: Regression,
    batch_sizes: Sequence[int | None] = (None, 8, 1),
    step_sizes: Sequence[float] = (0.01, 0.05, 0.3, 1.0, 1.6),
    steps: int = 200,
) -> None:
    """Plots the loss by step for each batch size and step size, then where each batch size starts to diverge."""
    start = float(problem.excess_loss(minigrad.zeros_like(problem.solution)))
    low, high = start * 1e-8, start * 1e4

    def losses(step_size: float, batch_size: int | None) -> Tensor:
        excess = problem.excess_loss(problem.descend(step_size, steps, batch_size))
        return minigrad.clamp(excess.nan_to_num(math.inf), low / 10, high * 10)  # just off the plot

    with panels(path, math.ceil((len(batch_sizes) + 1) / 2), 2) as axes:
        summary = axes[len(batch_sizes)]
        sweep = np.geomspace(min(step_sizes), 2 * problem.critical_step_size(), 60).tolist()
        for panel, batch_size, color in zip(axes, batch_sizes, itertools.cycle(("black", "C9", "C6", "C8"))):
            name = {None: "Batch", 1: "Stochastic"}.get(batch_size, f"Mini-batch of {batch_size}")
            for step_size in step_sizes:
                panel.semilogy(losses(step_size, batch_size).numpy(), label=f"step size {step_size:g}", linewidth=1.2)
            panel.set(title=name, xlabel="step", ylabel="loss above least squares", ylim=(low, high))
            critical = problem.critical_step_size(batch_size)
            finals = [float(losses(step_size, batch_size)[-1]) for step_size in sweep]
            summary.loglog(sweep, finals, color=color, label=f"{name}: {critical:.3g}")
            summary.axvline(critical, color=color, linestyle="--", linewidth=1)
        summary.set(title="Dashed: predicted start of divergence", xlabel="step size", ylim=(low, high))
        summary.set_ylabel(f"loss above least squares, step {steps}")
