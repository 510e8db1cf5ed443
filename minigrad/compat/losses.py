"""The losses that `torch` itself has, such as `torch.kl_div`. They number the reductions, and by default do none."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from minigrad._tensor import Tensor
from minigrad.nn import functional as F

_REDUCTIONS = {0: "none", 1: "mean", 2: "sum"}


def _numbered(loss: Callable[..., Tensor], parameters: str) -> Callable[..., Tensor]:
    """`loss`, with its arguments in the given order."""
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    signature = inspect.Signature([inspect.Parameter(name, kind) for name in parameters.split()])

    def call(*args: Any, usual_reduction: int = 0, **kwargs: Any) -> Tensor:
        given = signature.bind_partial(*args, **kwargs).arguments
        if (number := given.pop("reduction", usual_reduction)) not in _REDUCTIONS:
            raise TypeError(f"{loss.__name__}: reduction must be 0 (none), 1 (mean) or 2 (sum), but got {number!r}")
        return loss(**given, reduction=_REDUCTIONS[number])

    return call


binary_cross_entropy_with_logits = _numbered(
    F.binary_cross_entropy_with_logits, "input target weight pos_weight reduction"
)
cosine_embedding_loss = _numbered(F.cosine_embedding_loss, "input1 input2 target margin reduction")
hinge_embedding_loss = _numbered(F.hinge_embedding_loss, "input target margin reduction")
kl_div = _numbered(F.kl_div, "input target reduction log_target")
margin_ranking_loss = _numbered(F.margin_ranking_loss, "input1 input2 target margin reduction")
poisson_nll_loss = _numbered(F.poisson_nll_loss, "input target log_input full eps reduction")
triplet_margin_loss = _numbered(F.triplet_margin_loss, "anchor positive negative margin p eps swap reduction")
