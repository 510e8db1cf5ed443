"""Mixing the groups of a grouped convolution."""

from __future__ import annotations

from minigrad._tensor import Tensor
from minigrad.nn import functional as F
from minigrad.nn.modules.module import Module


class ChannelShuffle(Module):
    """Deals out the channels of (N, C, ...), so that neighbours come from different ones of `groups` groups."""

    _repr_fields = ("groups",)

    def __init__(self, groups: int) -> None:
        super().__init__()
        self.groups = groups

    def forward(self, input: Tensor) -> Tensor:
        return F.channel_shuffle(input, self.groups)
