"""The private helpers of `nn.functional` that edited copies of PyTorch's attention layer call."""

from __future__ import annotations

from typing import Any

from minigrad._tensor import Tensor
from minigrad.nn.functional import linear


def _none_or_dtype(input: Tensor | None) -> Any:
    return None if input is None else input.dtype


def _canonical_mask(
    mask: Tensor | None, mask_name: str, other_type: Any, other_name: str, target_type: Any, check_other: bool = True
) -> Tensor | None:
    """A mask to add to the scores: -inf where a boolean one is True."""
    if mask is None or mask.is_floating_point():
        return mask
    if mask.dtype.name != "bool":
        raise AssertionError(f"{mask_name} must be boolean or floating, but got {mask.dtype}")
    return mask.new_zeros(mask.shape, dtype=target_type).masked_fill(mask, float("-inf"))


def _mha_shape_check(
    query: Tensor, key: Tensor, value: Tensor, key_padding_mask: Tensor | None, attn_mask: Tensor | None, num_heads: int
) -> bool:
    """Whether the inputs are batches."""
    rank = query.ndim
    masks_fit = (key_padding_mask is None or key_padding_mask.ndim == rank - 1) and (
        attn_mask is None or attn_mask.ndim in (2, 3)
    )
    if rank not in (2, 3) or key.ndim != rank or value.ndim != rank or not masks_fit:
        raise AssertionError(f"the key, value and masks do not have the ranks that a {rank}-D query needs")
    return rank == 3


def _in_projection(
    q: Tensor, k: Tensor, v: Tensor, w_q: Tensor, w_k: Tensor, w_v: Tensor, b_q: Tensor | None = None,
    b_k: Tensor | None = None, b_v: Tensor | None = None,
) -> tuple[Tensor, ...]:  # fmt: skip
    return linear(q, w_q, b_q), linear(k, w_k, b_k), linear(v, w_v, b_v)


def _in_projection_packed(q: Tensor, k: Tensor, v: Tensor, w: Tensor, b: Tensor | None = None) -> tuple[Tensor, ...]:
    weights: Any = w.chunk(3)
    return _in_projection(q, k, v, *weights, *(() if b is None else b.chunk(3)))
