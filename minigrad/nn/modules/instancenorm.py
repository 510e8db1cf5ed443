"""Instance normalisation."""

from __future__ import annotations

from minigrad._tensor import Tensor
from minigrad.nn import functional as F
from minigrad.nn.modules.batchnorm import _NormBase
from minigrad.nn.modules.utils import DeviceLike, DType


class _InstanceNorm(_NormBase):
    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        device: DeviceLike = None,
        dtype: DType = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(num_features, eps, momentum, affine, track_running_stats, device, dtype, bias=bias)

    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        single = input.ndim == self._ranks[0]
        batch = input.unsqueeze(0) if single else input
        if self.affine and batch.shape[1] != self.num_features:
            raise ValueError(f"{type(self).__name__}: expected {self.num_features} channels, but got {batch.shape[1]}")
        from_input = self.training or not self.track_running_stats
        output = F.instance_norm(
            batch,
            self.running_mean,
            self.running_var,
            self.weight,
            self.bias,
            from_input,
            self.momentum or 0.0,
            self.eps,
        )
        return output.squeeze(0) if single else output


class InstanceNorm1d(_InstanceNorm):
    """Gives each channel of each example in (N, C, L) or (C, L) mean 0 and variance 1."""

    _ranks = (2, 3)


class InstanceNorm2d(_InstanceNorm):
    """Gives each channel of each image in (N, C, H, W) or (C, H, W) mean 0 and variance 1."""

    _ranks = (3, 4)


class InstanceNorm3d(_InstanceNorm):
    """Gives each channel of each volume in (N, C, D, H, W) or (C, D, H, W) mean 0 and variance 1."""

    _ranks = (4, 5)
