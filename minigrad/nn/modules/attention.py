"""Multi-head attention. Shapes: N examples, H heads, L queries, S keys, and E features, D of them in each head."""

from __future__ import annotations

import math
from collections.abc import Sequence

from minigrad import ops
from minigrad._tensor import Tensor
from minigrad.nn import functional as F
from minigrad.nn import init
from minigrad.nn.modules.linear import Linear
from minigrad.nn.modules.module import Module
from minigrad.nn.modules.utils import DeviceLike, DType, new_parameter
from minigrad.nn.parameter import Parameter


class MultiheadAttention(Module):
    """Projects queries, keys and values, lets each of `num_heads` parts attend on its own, and mixes the results.

    Inputs are (L, N, E), or (N, L, E) with `batch_first`, or (L, E). Keys and values may have their own widths, `kdim`
    and `vdim`. `add_bias_kv` appends a learned key and value to the sequence, and `add_zero_attn` a zero one.
    """

    in_proj_weight: Parameter | None
    q_proj_weight: Parameter
    k_proj_weight: Parameter
    v_proj_weight: Parameter
    in_proj_bias: Parameter | None
    bias_k: Parameter | None
    bias_v: Parameter | None

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: DeviceLike = None,
        dtype: DType = None,
    ) -> None:
        super().__init__()
        if embed_dim <= 0 or num_heads <= 0:
            raise ValueError(f"embed_dim and num_heads must be positive, but got {embed_dim} and {num_heads}")
        if embed_dim % num_heads:
            raise AssertionError(f"embed_dim must be divisible by num_heads, but got {embed_dim} and {num_heads}")
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim, self.vdim = (embed_dim if width is None else width for width in (kdim, vdim))
        self.dropout, self.add_zero_attn, self.batch_first = dropout, add_zero_attn, batch_first
        stacked = self.kdim == self.vdim == embed_dim
        for name, shape, present in [
            ("in_proj_weight", (3 * embed_dim, embed_dim), stacked),
            ("q_proj_weight", (embed_dim, embed_dim), not stacked),
            ("k_proj_weight", (embed_dim, self.kdim), not stacked),
            ("v_proj_weight", (embed_dim, self.vdim), not stacked),
            ("in_proj_bias", (3 * embed_dim,), bias),
            ("bias_k", (1, 1, embed_dim), add_bias_kv),
            ("bias_v", (1, 1, embed_dim), add_bias_kv),
        ]:
            self.register_parameter(name, new_parameter(shape, device, dtype, present))
        self.out_proj = Linear(embed_dim, embed_dim, bias, device, dtype)
        self._reset_parameters()

    def _reset_parameters(self) -> None:
        for name, parameter in self.named_parameters():
            if name.endswith("proj_weight"):
                init.xavier_uniform_(parameter)
            elif name.startswith("bias_"):
                init.xavier_normal_(parameter)
            elif name.endswith("bias"):
                init.zeros_(parameter)

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """The output, and the attention weights if they are needed: (N, L, S), or (N, H, L, S) if not averaged.

        `key_padding_mask` is (N, S), and `attn_mask` is (L, S) or (N H, L, S). True forbids a pair, and a float mask is
        added to the scores. `is_causal` promises that `attn_mask` is the causal mask.
        """
        self._check_inputs(query, key, value)
        if is_causal and attn_mask is None:
            raise RuntimeError(
                "MultiheadAttention: is_causal only describes attn_mask, which is missing; "
                "Transformer.generate_square_subsequent_mask makes one"
            )
        batched = query.ndim == 3
        q, k, v = (self._split_heads(x) for x in self._project(query, key, value))
        is_causal = is_causal and key_padding_mask is None and not need_weights
        mask = None if is_causal else self._merge_masks(attn_mask, key_padding_mask, q, k, batched)
        k, v, mask = self._append_keys(k, v, mask)

        dropout, weights = self.dropout if self.training else 0.0, None
        if need_weights:
            scores = (q / math.sqrt(self.head_dim)) @ k.transpose(2, 3)
            weights = F.dropout((scores if mask is None else scores + mask).softmax(3), dropout)
            heads = weights @ v
            weights = weights.mean(1) if average_attn_weights else weights
        else:
            heads = F.scaled_dot_product_attention(q, k, v, mask, dropout, is_causal)

        merged = heads.transpose(1, 2) if self.batch_first or not batched else heads.permute(2, 0, 1, 3)
        output = F.linear(merged.flatten(2), self.out_proj.weight, self.out_proj.bias)
        if batched:
            return output, weights
        return output.squeeze(0), None if weights is None else weights.squeeze(0)

    def _check_inputs(self, query: Tensor, key: Tensor, value: Tensor) -> None:
        batch = 0 if self.batch_first else 1
        if not (
            query.ndim == key.ndim in (2, 3)
            and key.shape[:-1] == value.shape[:-1]
            and (query.shape[-1], key.shape[-1], value.shape[-1]) == (self.embed_dim, self.kdim, self.vdim)
            and (query.ndim == 2 or query.shape[batch] == key.shape[batch])
        ):
            shapes = ", ".join(str(tuple(x.shape)) for x in (query, key, value))
            queries, keys = ("N, L", "N, S") if self.batch_first else ("L, N", "S, N")
            raise AssertionError(
                f"MultiheadAttention: expected query ({queries}, {self.embed_dim}), key ({keys}, {self.kdim}) and "
                f"value ({keys}, {self.vdim}), but got {shapes}"
            )

    def _project(self, query: Tensor, key: Tensor, value: Tensor) -> Sequence[Tensor]:
        stacked, bias = self.in_proj_weight, self.in_proj_bias
        if stacked is not None and query is key is value:  # self-attention takes one product
            return F.linear(query, stacked, bias).split(self.embed_dim, -1)
        weights = (self.q_proj_weight, self.k_proj_weight, self.v_proj_weight) if stacked is None else stacked.chunk(3)
        biases = (None,) * 3 if bias is None else bias.chunk(3)
        return tuple(map(F.linear, (query, key, value), weights, biases))

    def _split_heads(self, x: Tensor) -> Tensor:
        """From the layout of the inputs to (N, H, L, D)."""
        x = x.view(*x.shape[:-1], self.num_heads, self.head_dim)
        if x.ndim == 3:
            return x.unsqueeze(0).transpose(1, 2)
        return x.transpose(1, 2) if self.batch_first else x.permute(1, 2, 0, 3)

    def _merge_masks(
        self, attn_mask: Tensor | None, padding_mask: Tensor | None, q: Tensor, k: Tensor, batched: bool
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

    def _append_keys(self, k: Tensor, v: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor, Tensor | None]:
        extra: list[tuple[Tensor, Tensor]] = []
        if self.bias_k is not None and self.bias_v is not None:
            extra.append((self.bias_k, self.bias_v))
        if self.add_zero_attn:
            extra.append((k.new_zeros(self.embed_dim), v.new_zeros(self.embed_dim)))
        for key, value in extra:
            shape = (len(k), self.num_heads, 1, self.head_dim)
            k = ops.cat([k, key.view(shape[1:]).expand(shape)], 2)
            v = ops.cat([v, value.view(shape[1:]).expand(shape)], 2)
            mask = None if mask is None else F.pad(mask, (0, 1))
        return k, v, mask


def _additive(name: str, mask: Tensor, like: Tensor, shapes: list[tuple[int, ...]]) -> Tensor:
    """A mask as what it adds to the scores."""
    if mask.shape not in shapes:
        expected = " or ".join(map(str, shapes))
        raise RuntimeError(f"MultiheadAttention: {name} must have shape {expected}, but got {tuple(mask.shape)}")
    if mask.is_floating_point():
        return mask.to(like.dtype)
    if mask.dtype is not ops.bool:
        raise AssertionError(f"MultiheadAttention: {name} must be bool or floating point, but got {mask.dtype}")
    return like.new_zeros(mask.shape).masked_fill_(mask, -math.inf)
