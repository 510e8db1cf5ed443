"""Batch normalisation, and the running statistics that it shares with instance normalisation."""

from __future__ import annotations

from typing import Any, ClassVar

from minigrad import ops
from minigrad._tensor import Tensor
from minigrad.nn import functional as F
from minigrad.nn.modules.normalization import _Affine
from minigrad.nn.modules.utils import DeviceLike, DType


class _NormBase(_Affine):
    running_mean: Tensor | None
    running_var: Tensor | None
    num_batches_tracked: Tensor | None
    _ranks: ClassVar[tuple[int, int]]  # the numbers of dimensions that an input may have
    _repr_fields = ("eps", "momentum", "affine")
    _version = 2

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: DeviceLike = None,
        dtype: DType = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__()
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        self._add_affine(num_features, affine, bias, device, dtype)
        for name, shape, element in [
            ("running_mean", (num_features,), dtype),
            ("running_var", (num_features,), dtype),
            ("num_batches_tracked", (), ops.int64),
        ]:
            self.register_buffer(name, ops.empty(shape, dtype=element, device=device) if track_running_stats else None)
        self.reset_parameters()

    def reset_running_stats(self) -> None:
        """Forgets the batches seen so far."""
        for buffer, start in [(self.running_mean, 0), (self.running_var, 1), (self.num_batches_tracked, 0)]:
            if buffer is not None:
                buffer.fill_(start)

    def reset_parameters(self) -> None:
        """Forgets the batches seen so far, and sets the scale to 1 and the shift to 0."""
        self.reset_running_stats()
        super().reset_parameters()

    def _check_input_dim(self, input: Tensor) -> None:
        if input.ndim not in self._ranks:
            expected = " or ".join(f"{rank}D" for rank in sorted(set(self._ranks)))
            raise ValueError(f"{type(self).__name__}: expected {expected} input, but got shape {tuple(input.shape)}")

    def _load_from_state_dict(
        self, state_dict: dict[str, Any], prefix: str, local_metadata: dict[str, Any], *rest: Any, **named: Any
    ) -> None:
        # Published weights often come without the batch count, which no output depends on.
        if "version" not in local_metadata and self.num_batches_tracked is not None:
            state_dict.setdefault(prefix + "num_batches_tracked", self.num_batches_tracked)
        super()._load_from_state_dict(state_dict, prefix, local_metadata, *rest, **named)

    def extra_repr(self) -> str:
        rest = f"bias={self.bias is not None}, track_running_stats={self.track_running_stats}"
        return f"{self.num_features}, {super().extra_repr()}, {rest}"


class _BatchNorm(_NormBase):
    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        mean, var, momentum = self.running_mean, self.running_var, self.momentum
        if self.training and not self.track_running_stats:
            mean = var = None
        elif self.training and self.num_batches_tracked is not None:
            self.num_batches_tracked.add_(1)
            if momentum is None and mean is not None and var is not None:
                return self._with_equal_weights(input, mean, var, self.num_batches_tracked)
        from_batch = self.training or (mean is None and var is None)
        return F.batch_norm(input, mean, var, self.weight, self.bias, from_batch, momentum or 0.0, self.eps)

    def _with_equal_weights(self, input: Tensor, mean: Tensor, var: Tensor, count: Tensor) -> Tensor:
        """The momentum is 1 / count. It stays a tensor, since reading it would stop a replay."""
        newest = mean.detach().clone(), var.detach().clone()
        output = F.batch_norm(input, *newest, self.weight, self.bias, True, 1.0, self.eps)
        share = count.double().reciprocal()
        for running, latest in zip((mean, var), newest, strict=True):
            running.detach().lerp_(latest, share.to(running.dtype))
        return output


class BatchNorm1d(_BatchNorm):
    """BatchNorm2d for (N, C) or (N, C, L)."""

    _ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    """Gives each channel of (N, C, H, W) mean 0 and variance 1 over the batch, then scales and shifts it.

    Training also updates running statistics, which evaluation uses instead. `momentum` is the weight of the newest
    batch in them; None weighs all batches equally.
    """

    _ranks = (4, 4)


class BatchNorm3d(_BatchNorm):
    """BatchNorm2d for (N, C, D, H, W)."""

    _ranks = (5, 5)


class SyncBatchNorm(_BatchNorm):
    """Batch normalisation of (N, C, ...). minigrad runs in one process, so there are no other batches to join."""

    def __init__(
        self, num_features: int, eps: float = 1e-5, momentum: float | None = 0.1, affine: bool = True,
        track_running_stats: bool = True, process_group: Any = None, device: DeviceLike = None, dtype: DType = None, *,
        bias: bool = True,
    ) -> None:  # fmt: skip
        super().__init__(num_features, eps, momentum, affine, track_running_stats, device, dtype, bias=bias)
        self.process_group = process_group

    def _check_input_dim(self, input: Tensor) -> None:
        if input.ndim < 2:
            raise ValueError(f"SyncBatchNorm: expected at least a 2D input, but got shape {tuple(input.shape)}")

    @classmethod
    def convert_sync_batchnorm(cls, module: Any, process_group: Any = None) -> Any:
        """`module`, with each batch norm replaced by a SyncBatchNorm on the same parameters and statistics."""
        if isinstance(module, _BatchNorm):
            settings = module.num_features, module.eps, module.momentum, module.affine, module.track_running_stats
            old, module = module, cls(*settings, process_group).train(module.training)
            module._parameters, module._buffers, module._modules = old._parameters, old._buffers, old._modules
        for name, child in list(module.named_children()):
            module.add_module(name, cls.convert_sync_batchnorm(child, process_group))
        return module
