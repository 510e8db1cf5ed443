"""Running fused ops as their parts, for `record(unfused=True)`, and labelling the parts that have names in textbooks.

Recurrent layers and attention have a composed form in the engine. Those of the norms and cross-entropy are here.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import minigrad
from minigrad import _C
from minigrad._seam import Interceptor, Scope
from minigrad._tensor import Tensor
from minigrad.study.entries import Entry, Value


def _standardised(x: Tensor, dims: Any, eps: float) -> Tensor:
    centred = x - x.mean(dims, keepdim=True)
    return centred * (centred.square().mean(dims, keepdim=True) + eps).rsqrt()


def _scaled_and_shifted(x: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    x = x if weight is None else x * weight
    return x if bias is None else x + bias


def _along_channels(x: Tensor, *vectors: Any) -> list[Any]:
    return [v if v is None or x.ndim == 2 else v.view(-1, *[1] * (x.ndim - 2)) for v in vectors]


def _last_dims(shape: Any) -> tuple[int, ...]:
    return tuple(range(-1 if isinstance(shape, int) else -len(shape), 0))


def _layer_norm(
    input: Tensor, normalized_shape: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Tensor:
    return _scaled_and_shifted(_standardised(input, _last_dims(normalized_shape), eps), weight, bias)


def _rms_norm(input: Tensor, normalized_shape: Any, weight: Any = None, eps: float | None = None) -> Tensor:
    squares = input.square().mean(_last_dims(normalized_shape), keepdim=True)
    floor = minigrad.finfo(input.dtype).eps if eps is None else eps
    return _scaled_and_shifted(input * (squares + floor).rsqrt(), weight, None)


def _group_norm(input: Tensor, num_groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5) -> Tensor:
    standard = _standardised(input.reshape(len(input), num_groups, -1), -1, eps).reshape(input.shape)
    return _scaled_and_shifted(standard, *_along_channels(input, weight, bias))


def _batch_norm(
    input: Tensor,
    running_mean: Any,
    running_var: Any,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    if training:
        standard = _standardised(input, (0, *range(2, input.ndim)), eps)
    else:
        mean, variance = _along_channels(input, running_mean, running_var)
        standard = (input - mean) * (variance + eps).rsqrt()
    return _scaled_and_shifted(standard, *_along_channels(input, weight, bias))


def _cross_entropy(
    input: Tensor, target: Tensor, weight: Any, ignore_index: int, reduction: str, label_smoothing: float
) -> Tensor:
    dim = int(input.ndim > 1)
    shifted = input - input.detach().amax(dim, keepdim=True)  # Any shift cancels, so it needs no gradient.
    log_probabilities = shifted - shifted.exp().sum(dim, keepdim=True).log()
    loss = _C.nll_loss(log_probabilities, target, weight, ignore_index, reduction)
    if not label_smoothing:
        return loss
    counts = (target != ignore_index).view(log_probabilities.select(dim, 0).shape)
    weighted = log_probabilities if weight is None else log_probabilities * weight.view(-1, *[1] * (input.ndim - 2))
    uniform = minigrad.where(counts, -weighted.mean(dim), 0)
    if reduction != "none":
        total = counts.sum() if weight is None else weight[target.long().view(counts.shape)[counts]].sum()
        uniform = uniform.sum() / total if reduction == "mean" else uniform.sum()
    return (1 - label_smoothing) * loss + label_smoothing * uniform


_COMPOSED: dict[Any, Callable[..., Tensor]] = {
    _C.layer_norm: _layer_norm,
    _C.rms_norm: _rms_norm,
    _C.group_norm: _group_norm,
    _C.batch_norm: _batch_norm,
    _C.cross_entropy: _cross_entropy,
}


class _Opener(Interceptor):
    opens_fused_ops = True


def run_unfused(scope: Scope, proceed: Callable[[Scope], Any]) -> Any:
    """Makes a call of the extension, as its parts if it has any."""
    if scope.function not in (*_COMPOSED, _C.recurrence, _C.scaled_dot_product_attention) or _is_checkpointed():
        return proceed(scope)
    if scope.function not in _COMPOSED:
        with _Opener():
            return proceed(scope)
    x = scope.args[0] if scope.args else scope.kwargs.get("input")
    if not isinstance(x, Tensor) or not x.numel() or x.element_size() < 4:  # In 16 bits the parts would round more.
        return proceed(scope)
    with minigrad.no_grad():  # The fused op checks the arguments, and moves the running statistics.
        scope.function(*scope.args, **scope.kwargs)
    return proceed(scope._replace(function=_COMPOSED[scope.function]))


def _is_checkpointed() -> bool:
    """A checkpoint's second run must repeat its first, and may come after the recording has ended."""
    hook = _C.set_saving_hook(None)
    _C.set_saving_hook(hook)
    return hook is not None


# Labels

_GATES = {
    "lstm": ["input gate", "forget gate", "candidate", "output gate"],
    "gru": ["reset gate", "update gate", "candidate"],
}


def label_parts(entry: Entry) -> None:
    """For an entry that has just been composed of its parts."""
    name, parts = entry.calls[0].name, entry.primitives()
    if name in ("scaled_dot_product_attention", "attention_weights"):
        for part in parts:
            part.label = "attention weights" if part.op == "softmax" else part.label
    elif name == "recurrence" and entry.parts:
        _label_steps(parts, entry.calls[0].kwargs["cell"])


def _label_steps(parts: list[Entry], cell: str) -> None:
    """The last part joins the hidden states, in the order of time. Each step's parts end with its state."""
    makers = {part.sequence: part for part in parts}

    def maker(value: Value) -> Entry | None:
        return makers.get(value.edge.sequence) if value.edge else None

    def gate_of(part: Entry) -> str:
        """A gate squashes a sum, of which one term is a numbered piece of a split."""
        total = maker(part.calls[-1].inputs[0]) if part.op in ("sigmoid", "tanh") and cell in _GATES else None
        for term in total.calls[-1].inputs if total else ():
            if term.edge and (source := maker(term)) and source.op == "split":
                return _GATES[cell][term.edge.output]
        if total and cell == "lstm":
            total.label = "cell state"
        return ""

    states = {state: t for t, value in enumerate(parts[-1].calls[-1].inputs) if (state := maker(value))}
    t = None
    for part in reversed(parts[:-1]):
        t = states.get(part, t)
        part.time_step = None if part.op == "unbind" else t
        part.label = "hidden state" if part in states else gate_of(part) or part.label
