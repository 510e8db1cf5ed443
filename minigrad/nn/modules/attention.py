"""Multi-head attention. Shapes: N examples, H heads, L queries, S keys, and E features, D of them in each head."""

from __future__ import annotations

from minigrad._tensor import Tensor
from minigrad.nn import functional as F
from minigrad.nn import init
from minigrad.nn.modules.linear import NonDynamicallyQuantizableLinear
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
        stacked = self._qkv_same_embed_dim = self.kdim == self.vdim == embed_dim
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
        self.out_proj = NonDynamicallyQuantizableLinear(embed_dim, embed_dim, bias, device, dtype)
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
        stacked = self.in_proj_weight
        return F.multi_head_attention_forward(
            query, key, value, self.embed_dim, self.num_heads, stacked, self.in_proj_bias, self.bias_k, self.bias_v,
            self.add_zero_attn, self.dropout, self.out_proj.weight, self.out_proj.bias, self.training, key_padding_mask,
            need_weights, attn_mask, stacked is None, self.q_proj_weight, self.k_proj_weight, self.v_proj_weight, None,
            None, average_attn_weights, is_causal, batch_first=self.batch_first,
        )  # fmt: skip
