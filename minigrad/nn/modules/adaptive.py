"""A softmax for very many classes (Grave et al., 2017)."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from minigrad import ops
from minigrad._tensor import Tensor
from minigrad.nn import functional as F
from minigrad.nn.modules.container import ModuleList, Sequential
from minigrad.nn.modules.linear import Linear
from minigrad.nn.modules.module import Module
from minigrad.nn.modules.utils import DeviceLike, DType


class _ASMoutput(NamedTuple):
    output: Tensor
    loss: Tensor


class AdaptiveLogSoftmaxWithLoss(Module):
    """Classes go from common to rare, and `cutoffs` splits them into a shortlist and clusters.

    A head chooses among the shortlist and the clusters. Each cluster then chooses within itself, from `div_value` times
    fewer features than the one before, and is computed only for the samples whose target it holds.
    """

    def __init__(
        self, in_features: int, n_classes: int, cutoffs: Sequence[int], div_value: float = 4.0, head_bias: bool = False,
        device: DeviceLike = None, dtype: DType = None,
    ) -> None:  # fmt: skip
        super().__init__()
        if not len(cutoffs) or any(int(a) != a or a >= b for a, b in itertools.pairwise([0, *cutoffs, n_classes])):
            raise ValueError(f"cutoffs must be rising integers from 1 to {n_classes - 1}, but got {cutoffs}")
        self.in_features, self.n_classes, self.cutoffs = in_features, n_classes, [*cutoffs, n_classes]
        self.div_value, self.head_bias = div_value, head_bias
        self.shortlist_size, self.n_clusters, self.head_size = cutoffs[0], len(cutoffs), cutoffs[0] + len(cutoffs)
        self.head = Linear(in_features, self.head_size, head_bias, device, dtype)
        self.tail = ModuleList()
        for depth, (start, end) in enumerate(itertools.pairwise(self.cutoffs), 1):
            widths = in_features, int(in_features // div_value**depth), end - start
            self.tail.append(Sequential(*(Linear(*pair, False, device, dtype) for pair in itertools.pairwise(widths))))

    def reset_parameters(self) -> None:
        """Draws all weights anew."""
        for layer in self.modules():
            if isinstance(layer, Linear):
                layer.reset_parameters()

    def forward(self, input_: Tensor, target_: Tensor) -> _ASMoutput:
        """The log-probability of each target, and the mean of their negatives."""
        if input_.ndim > 2 or input_.shape[:-1] != target_.shape:
            raise RuntimeError(f"expected (N, features) and (N,), but got shapes {input_.shape} and {target_.shape}")
        features, targets = input_.reshape(-1, self.in_features), target_.reshape(-1)
        if ((targets < 0) | (targets >= self.n_classes)).any():
            raise RuntimeError(f"targets must be in [0, {self.n_classes}), but span {targets.min()} to {targets.max()}")
        in_head, losses = targets, features.new_zeros(len(targets))
        for number, (start, end) in enumerate(itertools.pairwise(self.cutoffs)):
            is_here = (targets >= start) & (targets < end)
            if len(rows := is_here.nonzero().squeeze(1)):
                in_head = in_head.masked_fill(is_here, self.shortlist_size + number)
                within = F.cross_entropy(self.tail[number](features[rows]), targets[rows] - start, reduction="none")
                losses = losses.index_add(0, rows, within)
        losses = losses + F.cross_entropy(self.head(features), in_head, reduction="none")
        return _ASMoutput(-losses.view(target_.shape), losses.mean())

    def log_prob(self, input: Tensor) -> Tensor:
        """The log-probabilities of all classes, (N, n_classes)."""
        shortlist, *clusters = self.head(input).log_softmax(1).split([self.shortlist_size, *[1] * self.n_clusters], 1)
        tails = (cluster + tail(input).log_softmax(1) for cluster, tail in zip(clusters, self.tail, strict=True))
        return ops.cat([shortlist, *tails], 1)

    def predict(self, input: Tensor) -> Tensor:
        """The likeliest class of each sample."""
        return self.log_prob(input).argmax(1)
