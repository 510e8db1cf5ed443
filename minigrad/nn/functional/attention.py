"""Scaled dot-product attention."""

from minigrad import _C
from minigrad._seam import op
from minigrad._tensor import Tensor
from minigrad.nn.functional.dropouts import dropout

__all__ = ["scaled_dot_product_attention"]


@op
def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """softmax(scale * query @ key.mT + attn_mask) @ value, for shapes [..., L, D], [..., S, D] and [..., S, E].

    `scale` defaults to 1 / sqrt(D). A boolean mask is True where a query may see a key, and `is_causal` lets query i
    see keys 0 to i. A query that sees no key gives zeros. Dropout applies to the weights whenever `dropout_p` is
    positive. With `enable_gqa`, neighbouring query heads (dimension -3) share a head of the key and of the value.
    """
    if enable_gqa:
        key, value = _one_head_per_query(key, query), _one_head_per_query(value, query)
    if dropout_p == 0:
        return _C.scaled_dot_product_attention(query, key, value, attn_mask, is_causal, scale)
    weights = _C.attention_weights(query, key, attn_mask, is_causal, scale)
    return dropout(weights, dropout_p) @ value


def _one_head_per_query(shared: Tensor, query: Tensor) -> Tensor:
    if min(query.ndim, shared.ndim) < 3 or shared.size(-3) == 0 or query.size(-3) % shared.size(-3):
        raise RuntimeError(
            "scaled_dot_product_attention: with enable_gqa, the key's and the value's heads (dimension -3) must divide"
            f" the query's, but got shapes {list(shared.shape)} and {list(query.shape)}"
        )
    *batch, heads, length, depth = shared.shape
    return shared.unsqueeze(-3).expand(*batch, heads, query.size(-3) // heads, length, depth).flatten(-4, -3)
