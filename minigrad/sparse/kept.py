"""Keeps a sparse gradient alive, since the engine holds a gradient's memory but not its Python object."""

from __future__ import annotations

import weakref

from minigrad._tensor import Tensor

kept_gradients: dict[int, Tensor] = {}  # by the id of the weight


def keep(weight: Tensor, gradient: Tensor) -> None:
    """For as long as the weight lives, or until it gets another."""
    if id(weight) not in kept_gradients:
        if not weight.requires_grad:
            raise NotImplementedError("grad: only a tensor that requires grad can have a sparse one")
        weakref.finalize(weight, kept_gradients.pop, id(weight))
        owner = weakref.ref(weight)
        weight.register_hook(lambda g: make_dense(owner()))
    kept_gradients[id(weight)] = gradient


def make_dense(weight: Tensor | None) -> None:
    """Before the engine adds a dense gradient, as from a penalty on the whole table."""
    if weight is not None and weight.grad is not None:
        weight.grad = weight.grad.to_dense()
