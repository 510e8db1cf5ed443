"""Sparse gradients of an embedding, which hold the rows that were read and no others."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from minigrad import _C, ops
from minigrad._tensor import Tensor
from minigrad.sparse.kept import make_dense
from minigrad.sparse.tensor import SparseTensor

# `latest.gradient` is what the last rule added. That passed the engine by, so a tape learns of it here.
latest = threading.local()


def embedding(input: Tensor, weight: Tensor, padding: int | None) -> Tensor:
    """`backward()` gives a leaf `weight` a sparse `.grad`. Any other way of asking for it gets a dense one."""
    if _C.is_transformed() or not (weight.requires_grad and weight.is_leaf and _C.is_grad_enabled()):
        return _C.embedding(input, weight, padding)
    rows = _C.embedding(input, weight.detach(), None)
    every_leaf = weight.new_empty(0).requires_grad_()  # only a pass that fills every `.grad` needs this one's

    def rule(entry: _C.Entry, gradients: Sequence[Any], needed: Sequence[bool]) -> Sequence[Tensor | None]:
        labels, g = entry.saved_tensors[0].flatten().long(), gradients[0].reshape(input.numel(), weight.size(1))
        if padding is not None:
            labels, g = labels[labels != padding], g[labels != padding]
        if not needed[1]:
            return ops.zeros_like(weight).index_add_(0, labels, g), None
        latest.gradient = SparseTensor(labels.unsqueeze(0).clone(), g.clone(), weight.shape)
        _C.refuse_replay("makes a sparse gradient")
        weight.grad = latest.gradient if weight.grad is None else weight.grad.add_(latest.gradient)
        return None, None

    formula = "dweight = the rows of g, at the indices, as a sparse tensor"
    _C.record_custom("sparse_embedding", formula, [weight, every_leaf], [rows], [input], rule)
    return rows


@contextmanager
def dense_gradients(parameters: Iterable[Tensor], already_moved: Sequence[Tensor] = ()) -> Iterator[None]:
    """For the length of a step of an optimizer whose kernels read whole gradients."""
    sparse = [(p, p.grad) for p in parameters if isinstance(p.grad, SparseTensor)]
    for parameter, _ in sparse:
        if any(parameter is other for other in already_moved):
            parameter.grad = None
        make_dense(parameter)
    try:
        yield
    finally:
        for parameter, gradient in sparse:
            parameter.grad = gradient
