"""All of a model's parameters as one vector, and back."""

from __future__ import annotations

from collections.abc import Iterable

from minigrad import ops
from minigrad._tensor import Tensor


def parameters_to_vector(parameters: Iterable[Tensor]) -> Tensor:
    """The parameters' elements, end to end."""
    return ops.cat([parameter.reshape(-1) for parameter in parameters])


def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor]) -> None:
    """Points each parameter at its part of `vec`, whose memory they then share."""
    if not isinstance(vec, Tensor):
        raise TypeError(f"vector_to_parameters expects a tensor, but got {type(vec).__name__}")
    parameters = list(parameters)
    sizes = [parameter.numel() for parameter in parameters]
    if vec.numel() < sum(sizes):
        raise RuntimeError(f"vector_to_parameters: the parameters have {sum(sizes)} elements, the vector {vec.numel()}")
    for parameter, part in zip(parameters, vec.detach().narrow(0, 0, sum(sizes)).split(sizes), strict=True):
        parameter.data = part.view(parameter.shape)
