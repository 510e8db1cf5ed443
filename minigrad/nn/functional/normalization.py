"""Functions that rescale groups of elements by their own statistics."""

from minigrad import _C
from minigrad._seam import op
from minigrad._tensor import Tensor

__all__ = ["batch_norm", "group_norm", "instance_norm", "layer_norm", "normalize", "rms_norm"]

batch_norm = _C.batch_norm
group_norm = _C.group_norm
layer_norm = _C.layer_norm
rms_norm = _C.rms_norm


@op
def instance_norm(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Standardises each channel of each sample of [N, C, ...], then scales it by `weight` and shifts it by `bias`.

    The running statistics, if given, move toward the samples' average ones. Without `use_input_stats` they are used.
    """
    if not use_input_stats:
        return batch_norm(input, running_mean, running_var, weight, bias, False, momentum, eps)
    if input.shape[2:].numel() == 1:
        raise ValueError(f"instance_norm: expected more than 1 spatial element, got input size {list(input.shape)}")
    if (running_mean is None) != (running_var is None):
        raise ValueError("instance_norm: give both running_mean and running_var, or neither")
    channels = input.size(1)
    output = group_norm(input, channels, weight, bias, eps)
    if running_mean is not None and running_var is not None and input.numel() > 0:
        if running_mean.shape != (channels,) or running_var.shape != (channels,):
            raise RuntimeError(
                f"instance_norm: expected running statistics for {channels} channels, but got shapes"
                f" {list(running_mean.shape)} and {list(running_var.shape)}"
            )
        planes = input.detach().flatten(2)
        running_mean.lerp_(planes.mean((0, 2)), momentum)
        running_var.lerp_(planes.var(2).mean(0), momentum)
    return output


@op
def normalize(input: Tensor, p: float = 2.0, dim: int | tuple[int, ...] = 1, eps: float = 1e-12) -> Tensor:
    """Divides by the p-norm along `dim`, or by `eps` where that is larger."""
    return input / input.norm(p, dim, keepdim=True).clamp_min(eps)
