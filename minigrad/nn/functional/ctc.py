"""Connectionist temporal classification (Graves et al., 2006).

An alignment walks through states: the target's labels, with a blank before, between and after them. The forward
recursion sums over all walks, and backpropagation through it is the backward recursion.
Shapes: T steps, N sequences, C classes and S states.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from minigrad import _C, ops
from minigrad._seam import op
from minigrad._tensor import Tensor
from minigrad.nn.functional.losses import _check_values, _reduce

__all__ = ["ctc_loss"]

Lengths = Tensor | Sequence[int] | int

_NEVER = -1e30  # the logarithm of 0. It is finite so that no gradient is NaN.


@op
def ctc_loss(
    log_probs: Tensor, targets: Tensor, input_lengths: Lengths, target_lengths: Lengths, blank: int = 0,
    reduction: str = "mean", zero_infinity: bool = False,
) -> Tensor:  # fmt: skip
    """-log of the probability that (T, N, C) spells each target, once repeats are merged and blanks dropped.

    `targets` is padded, (N, longest), or is all the targets joined. A mean divides each loss by its target's length.
    As in PyTorch, the gradient is that for the logits of which `log_probs` is the `log_softmax`.
    """
    batch = log_probs.unsqueeze(1) if log_probs.ndim == 2 else log_probs
    steps, lengths = (ops.as_tensor(n, device=batch.device).reshape(-1) for n in (input_lengths, target_lengths))
    if batch.ndim != 3 or not len(steps) == len(lengths) == batch.shape[1] or not 0 <= blank < batch.shape[2]:
        raise RuntimeError(
            f"ctc_loss: expected (T, N, C), N of each length and a blank below C, but got {tuple(log_probs.shape)},"
            f" {len(steps)} and {len(lengths)} lengths, and blank={blank}"
        )
    if steps.is_floating_point() or lengths.is_floating_point():
        raise RuntimeError(f"ctc_loss: lengths must be integers, but got {steps.dtype} and {lengths.dtype}")
    steps, lengths = steps.long(), lengths.long()
    _check_values(
        "ctc_loss", steps, (steps >= 0) & (steps <= len(batch)), f"input lengths must be in [0, {len(batch)}]"
    )

    alphas = _forward(batch, _states(targets.to(batch.device, ops.int64), lengths, blank))
    last = alphas[steps, :, ops.arange(len(steps), device=batch.device)]  # (N, S)
    beyond = 2 * lengths.unsqueeze(1) - ops.arange(last.shape[1], device=batch.device)
    losses = -_C.where((beyond == 0) | (beyond == 1), last, _NEVER).logsumexp(1)
    if batch.requires_grad:  # a term of value 0, which adds the softmax's part of the gradient
        is_used = ops.arange(len(batch), device=batch.device).unsqueeze(1) < steps
        mass = _C.where(is_used.unsqueeze(2), batch, _NEVER).exp().sum((0, 2))
        losses = losses + (mass - mass.detach())
    losses = _C.where(losses > -_NEVER / 2, 0 if zero_infinity else math.inf, losses)
    if reduction == "mean":
        losses = losses / lengths.clamp_min(1)
    return _reduce(losses.squeeze(0) if log_probs.ndim == 2 else losses, reduction)


def _states(targets: Tensor, lengths: Tensor, blank: int) -> Tensor:
    """The class that each state emits, (N, S)."""
    if targets.ndim == 1:
        if int(lengths.sum()) != len(targets) and len(lengths) > 1:
            raise RuntimeError(f"ctc_loss: target lengths sum to {int(lengths.sum())}, but there are {len(targets)}")
        positions = (lengths.cumsum(0) - lengths).unsqueeze(1) + ops.arange(int(lengths.max()), device=targets.device)
        targets = targets[positions.clamp_max(len(targets) - 1)[:, : len(targets)]]
    if targets.ndim != 2 or len(targets) != len(lengths):
        raise RuntimeError(f"ctc_loss: expected {len(lengths)} targets, but got shape {tuple(targets.shape)}")
    longest = targets.shape[1]
    _check_values(
        "ctc_loss", lengths, (lengths >= 0) & (lengths <= longest), f"target lengths must be in [0, {longest}]"
    )
    labels = _C.where(ops.arange(longest, device=targets.device) < lengths.unsqueeze(1), targets, blank)
    pairs = _C.stack([labels, ops.full_like(labels, blank)], 2).flatten(1)
    return _C.constant_pad(pairs, (0, 1), (0, 0), blank)


def _forward(log_probs: Tensor, states: Tensor) -> Tensor:
    """(T + 1, S, N): the log-probability of all walks that are in each state after each number of steps."""
    count, size = states.shape
    emissions = log_probs.gather(2, states.expand(len(log_probs), -1, -1)).clamp_min(_NEVER).transpose(1, 2)
    # A walk stays, moves on by one state, or skips a blank that lies between two different labels.
    is_repeat = _C.constant_pad(states.T, (2, 0), (0, 0), -1)[:size] == states.T
    barriers = is_repeat.to(log_probs.dtype).contiguous() * _NEVER

    alphas = [_C.constant_pad(log_probs.new_zeros(1, count), (0, 0), (size - 1, 0), _NEVER)]
    for emission in emissions.contiguous().unbind():
        earlier = _C.constant_pad(alphas[-1], (2, 0), (0, 0), _NEVER)
        alphas.append(alphas[-1].logaddexp(earlier[1:-1]).logaddexp(earlier[:size] + barriers) + emission)
    return _C.stack(alphas)
