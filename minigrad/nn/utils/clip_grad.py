"""Gradient clipping. `foreach` is accepted and has no effect."""

from __future__ import annotations

from collections.abc import Iterable

from minigrad import ops
from minigrad._deferred import require
from minigrad._tensor import Tensor
from minigrad.autograd.grad_mode import no_grad


def _listed(tensors: Tensor | Iterable[Tensor]) -> list[Tensor]:
    return [tensors] if isinstance(tensors, Tensor) else list(tensors)


def _gradients(parameters: Tensor | Iterable[Tensor]) -> list[Tensor]:
    return [gradient for parameter in _listed(parameters) if (gradient := parameter.grad) is not None]


@no_grad()
def get_total_norm(
    tensors: Tensor | Iterable[Tensor],
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """The norm of all the tensors' elements, taken as one vector."""
    order = float(norm_type)
    norms = [tensor.norm(order) for tensor in _listed(tensors)]
    total = ops.stack(norms).norm(order) if norms else ops.zeros(())
    if error_if_nonfinite:
        problem = f"the total norm of order {order} is non-finite ({{}}), so it cannot be clipped"
        require(total.isfinite(), total, lambda value: RuntimeError(problem.format(value)))
    return total


@no_grad()
def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """Scales all gradients alike so that their total norm is at most `max_norm`. Returns that norm from before."""
    gradients = _gradients(parameters)
    total = get_total_norm(gradients, norm_type, error_if_nonfinite)
    scale = (float(max_norm) / (total + 1e-6)).clamp(max=1.0)  # a NaN spreads to every gradient, as in PyTorch
    for gradient in gradients:
        gradient.mul_(scale.to(gradient.device))
    return total


@no_grad()
def clip_grad_value_(parameters: Tensor | Iterable[Tensor], clip_value: float, foreach: bool | None = None) -> None:
    """Clamps each element of each gradient to ±clip_value."""
    for gradient in _gradients(parameters):
        gradient.clamp_(-float(clip_value), float(clip_value))


@no_grad()
def clip_grads_with_norm_(
    parameters: Tensor | Iterable[Tensor], max_norm: float, total_norm: Tensor, foreach: bool | None = None
) -> None:
    """`clip_grad_norm_`, given the norm that `get_total_norm` found."""
    scale = (float(max_norm) / (total_norm + 1e-6)).clamp_max(1)
    for gradient in _gradients(parameters):
        gradient.mul_(scale)


clip_grad_norm = clip_grad_norm_  # the older spelling
