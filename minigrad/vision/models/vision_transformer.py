"""The vision transformer (Dosovitskiy et al., 2021)."""

from __future__ import annotations

from collections import OrderedDict
from functools import partial
from typing import Any

from minigrad import nn, ops
from minigrad._tensor import Tensor
from minigrad.vision.models._api import WeightsEnum, builder, published
from minigrad.vision.ops.misc import MLP, Layer

__all__ = ["ViT_B_16_Weights", "ViT_B_32_Weights", "VisionTransformer", "vit_b_16", "vit_b_32"]

_NORM = partial(nn.LayerNorm, eps=1e-6)


class MLPBlock(MLP):
    """Two linear layers, with a GELU between them."""

    def __init__(self, in_dim: int, mlp_dim: int, dropout: float) -> None:
        super().__init__(in_dim, [mlp_dim, in_dim], activation_layer=nn.GELU, inplace=None, dropout=dropout)
        for name, parameter in self.named_parameters():
            nn.init.normal_(parameter, 0, 1e-6) if name.endswith("bias") else nn.init.xavier_uniform_(parameter)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *rest: Any, **named: Any) -> None:
        for old, new in [("linear_1.", "0."), ("linear_2.", "3.")]:  # the names in the published files
            for key in [key for key in state_dict if key.startswith(prefix + old)]:
                state_dict[key.replace(prefix + old, prefix + new)] = state_dict.pop(key)
        super()._load_from_state_dict(state_dict, prefix, *rest, **named)


class EncoderBlock(nn.Module):
    """Attention and then an MLP, each on a normalised input and added to it."""

    def __init__(
        self, num_heads: int, hidden_dim: int, mlp_dim: int, dropout: float, attention_dropout: float,
        norm_layer: Layer = _NORM,
    ) -> None:  # fmt: skip
        super().__init__()
        self.num_heads, self.ln_1 = num_heads, norm_layer(hidden_dim)
        self.self_attention = nn.MultiheadAttention(hidden_dim, num_heads, attention_dropout, batch_first=True)
        self.dropout, self.ln_2 = nn.Dropout(dropout), norm_layer(hidden_dim)
        self.mlp = MLPBlock(hidden_dim, mlp_dim, dropout)

    def forward(self, input: Tensor) -> Any:
        x = self.ln_1(input)
        x = input + self.dropout(self.self_attention(x, x, x, need_weights=False)[0])
        return x + self.mlp(self.ln_2(x))


class Encoder(nn.Module):
    """Adds learned positions to [batch, tokens, width], and applies the blocks."""

    def __init__(
        self, seq_length: int, num_layers: int, num_heads: int, hidden_dim: int, mlp_dim: int, dropout: float,
        attention_dropout: float, norm_layer: Layer = _NORM,
    ) -> None:  # fmt: skip
        super().__init__()
        self.pos_embedding = nn.Parameter(ops.empty(1, seq_length, hidden_dim).normal_(0, 0.02))
        self.dropout, self.layers, self.ln = nn.Dropout(dropout), nn.Sequential(), norm_layer(hidden_dim)
        for number in range(num_layers):
            block = EncoderBlock(num_heads, hidden_dim, mlp_dim, dropout, attention_dropout, norm_layer)
            self.layers.add_module(f"encoder_layer_{number}", block)

    def forward(self, input: Tensor) -> Any:
        return self.ln(self.layers(self.dropout(input + self.pos_embedding)))


class VisionTransformer(nn.Module):
    """Makes a token of each patch, and classifies what the encoder makes of one more, learned, token."""

    def __init__(
        self, image_size: int, patch_size: int, num_layers: int, num_heads: int, hidden_dim: int, mlp_dim: int,
        dropout: float = 0.0, attention_dropout: float = 0.0, num_classes: int = 1000, *, norm_layer: Layer = _NORM,
    ) -> None:  # fmt: skip
        super().__init__()
        if image_size % patch_size:
            raise ValueError(f"VisionTransformer: patches of {patch_size} pixels do not tile an image of {image_size}")
        self.image_size, self.patch_size, self.hidden_dim, self.mlp_dim = image_size, patch_size, hidden_dim, mlp_dim
        self.num_classes, self.seq_length = num_classes, (image_size // patch_size) ** 2 + 1
        self.conv_proj = nn.Conv2d(3, hidden_dim, patch_size, patch_size)
        self.class_token = nn.Parameter(ops.zeros(1, 1, hidden_dim))
        self.encoder = Encoder(
            self.seq_length, num_layers, num_heads, hidden_dim, mlp_dim, dropout, attention_dropout, norm_layer
        )
        self.heads = nn.Sequential(OrderedDict(head=nn.Linear(hidden_dim, num_classes)))
        for parameter in (*self.heads.parameters(), *self.conv_proj.parameters()):
            nn.init.zeros_(parameter)
        nn.init.trunc_normal_(self.conv_proj.weight, 0, (3 * patch_size**2) ** -0.5)

    def _process_input(self, x: Tensor) -> Any:
        if x.shape[2:] != (self.image_size, self.image_size):
            raise ValueError(f"expected images of {self.image_size}×{self.image_size} pixels, but got {list(x.shape)}")
        return self.conv_proj(x).flatten(2).transpose(1, 2)

    def forward(self, x: Tensor) -> Any:
        tokens = ops.cat([self.class_token.expand(len(x), -1, -1), self._process_input(x)], 1)
        return self.heads(self.encoder(tokens)[:, 0])


class ViT_B_16_Weights(WeightsEnum):
    """The weights for `vit_b_16`."""

    IMAGENET1K_V1 = published("vit_b_16-c867db91")
    DEFAULT = IMAGENET1K_V1


class ViT_B_32_Weights(WeightsEnum):
    """The weights for `vit_b_32`."""

    IMAGENET1K_V1 = published("vit_b_32-d86f8d99")
    DEFAULT = IMAGENET1K_V1


_BASE: dict[str, Any] = {"image_size": 224, "num_layers": 12, "num_heads": 12, "hidden_dim": 768, "mlp_dim": 3072}
vit_b_16 = builder("vit_b_16", ViT_B_16_Weights, VisionTransformer, patch_size=16, **_BASE)
vit_b_32 = builder("vit_b_32", ViT_B_32_Weights, VisionTransformer, patch_size=32, **_BASE)
