"""Multi-head attention. Shapes: N examples, H heads, L queries, S keys, and E features, D of them in each head."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from minigrad import ops
from minigrad._tensor import Tensor
from minigrad.nn.functional.attention import scaled_dot_product_attention
from minigrad.nn.functional.dropouts import dropout
from minigrad.nn.functional.padding import pad
from minigrad.nn.functional.products import linear

__all__ = ["multi_head_attention_forward"]


def multi_head_attention_forward(
    query: Tensor, key: Tensor, value: Tensor, embed_dim_to_check: int, num_heads: int, in_proj_weight: Tensor | None,
    in_proj_bias: Tensor | None, bias_k: Tensor | None, bias_v: Tensor | None, add_zero_attn: bool, dropout_p: float,
    out_proj_weight: Tensor, out_proj_bias: Tensor | None, training: bool = True,
    key_padding_mask: Tensor | None = None, need_weights: bool = True, attn_mask: Tensor | None = None,
    use_separate_proj_weight: bool = False, q_proj_weight: Tensor | None = None, k_proj_weight: Tensor | None = None,
    v_proj_weight: Tensor | None = None, static_k: Tensor | None = None, static_v: Tensor | None = None,
    average_attn_weights: bool = True, is_causal: bool = False, *, batch_first: bool = False,
) -> tuple[Tensor, Tensor | None]:  # fmt: skip
    """What `nn.MultiheadAttention` computes. `static_k` and `static_v`, (N H, S, D), replace the projected ones."""
    weights: Any = (q_proj_weight, k_proj_weight, v_proj_weight) if use_separate_proj_weight else in_proj_weight
    widths = [w.shape[1] for w in weights[1:]] if use_separate_proj_weight else [embed_dim_to_check] * 2
    _check_inputs(query, key, value, (embed_dim_to_check, *widths), batch_first)
    if is_causal and attn_mask is None:
        raise RuntimeError(
            "MultiheadAttention: is_causal only describes attn_mask, which is missing; "
            "Transformer.generate_square_subsequent_mask makes one"
        )
    batched = query.ndim == 3
    q, k, v = [_split_heads(x, num_heads, batch_first) for x in _project(query, key, value, weights, in_proj_bias)]
    k = k if static_k is None else static_k.unflatten(0, q.shape[:2])
    v = v if static_v is None else static_v.unflatten(0, q.shape[:2])
    is_causal = is_causal and key_padding_mask is None and not need_weights
    mask = None if is_causal else _merge_masks(attn_mask, key_padding_mask, q, k, batched)
    if bias_k is not None and bias_v is not None:
        k, v, mask = _append_key(k, v, mask, bias_k, bias_v)
    if add_zero_attn:
        k, v, mask = _append_key(k, v, mask, *k.new_zeros(2, embed_dim_to_check))

    dropout_p, attention = dropout_p if training else 0.0, None
    if need_weights:
        scores = (q / math.sqrt(q.shape[3])) @ k.transpose(2, 3)
        attention = dropout((scores if mask is None else scores + mask).softmax(3), dropout_p)
        heads = attention @ v
        attention = attention.mean(1) if average_attn_weights else attention
    else:
        heads = scaled_dot_product_attention(q, k, v, mask, dropout_p, is_causal)

    merged = heads.transpose(1, 2) if batch_first or not batched else heads.permute(2, 0, 1, 3)
    output = linear(merged.flatten(2), out_proj_weight, out_proj_bias)
    if batched:
        return output, attention
    return output.squeeze(0), None if attention is None else attention.squeeze(0)


def _check_inputs(query: Tensor, key: Tensor, value: Tensor, widths: tuple[int, ...], batch_first: bool) -> None:
    batch = 0 if batch_first else 1
    if not (
        query.ndim == key.ndim in (2, 3)
        and key.shape[:-1] == value.shape[:-1]
        and (query.shape[-1], key.shape[-1], value.shape[-1]) == widths
        and (query.ndim == 2 or query.shape[batch] == key.shape[batch])
    ):
        shapes = ", ".join(str(tuple(x.shape)) for x in (query, key, value))
        queries, keys = ("N, L", "N, S") if batch_first else ("L, N", "S, N")
        raise AssertionError(
            f"MultiheadAttention: expected query ({queries}, {widths[0]}), key ({keys}, {widths[1]}) and "
            f"value ({keys}, {widths[2]}), but got {shapes}"
        )


def _project(query: Tensor, key: Tensor, value: Tensor, weights: Any, bias: Tensor | None) -> Sequence[Tensor]:
    """`weights` is three matrices, or one that stacks them."""
    if isinstance(weights, Tensor):
        if query is key is value:  # self-attention takes one product
            return linear(query, weights, bias).split(query.shape[-1], -1)
        weights = weights.chunk(3)
    return tuple(map(linear, (query, key, value), weights, (None,) * 3 if bias is None else bias.chunk(3)))


def _split_heads(x: Tensor, heads: int, batch_first: bool) -> Tensor:
    """From the layout of the inputs to (N, H, L, D)."""
    *leading, width = x.shape
    x = x.view(*leading, heads, width // heads)
    if x.ndim == 3:
        return x.unsqueeze(0).transpose(1, 2)
    return x.transpose(1, 2) if batch_first else x.permute(1, 2, 0, 3)


def _merge_masks(
    attn_mask: Tensor | None, padding_mask: Tensor | None, q: Tensor, k: Tensor, batched: bool
) -> Tensor | None:
    """One float mask that broadcasts to (N, H, L, S)."""
    (n, heads, queries, _), keys = q.shape, k.shape[2]
    mask = None
    if attn_mask is not None:
        mask = _additive("attn_mask", attn_mask, q, [(queries, keys), (n * heads, queries, keys)])
        mask = mask if mask.ndim == 2 else mask.reshape(n, heads, queries, keys)
    if padding_mask is not None:
        padding = _additive("key_padding_mask", padding_mask, q, [(n, keys) if batched else (keys,)])
        padding = padding.reshape(n, 1, 1, keys)
        mask = padding if mask is None else mask + padding
    return mask


def _additive(name: str, mask: Tensor, like: Tensor, shapes: list[tuple[int, ...]]) -> Tensor:
    """A mask as what it adds to the scores."""
    if mask.shape not in shapes:
        expected = " or ".join(map(str, shapes))
        raise RuntimeError(f"MultiheadAttention: {name} must have shape {expected}, but got {tuple(mask.shape)}")
    if mask.is_floating_point():
        return mask.to(like.dtype)
    if mask.dtype is not ops.bool:
        raise AssertionError(f"MultiheadAttention: {name} must be bool or floating point, but got {mask.dtype}")
    return ops.where(mask, -math.inf, like.new_zeros(()))


def _append_key(
    k: Tensor, v: Tensor, mask: Tensor | None, key: Tensor, value: Tensor
) -> tuple[Tensor, Tensor, Tensor | None]:
    """Adds one key and value, of E features each, which every query may see."""
    shape = (*k.shape[:2], 1, k.shape[3])
    k, v = (ops.cat([old, new.view(shape[1:]).expand(shape)], 2) for old, new in [(k, key), (v, value)])
    return k, v, None if mask is None else pad(mask, (0, 1))
