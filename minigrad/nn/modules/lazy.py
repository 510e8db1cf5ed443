"""Layers that take the size of their input from their first call, and then become the ordinary layer."""

from __future__ import annotations

import inspect
import sys
from typing import Any, ClassVar

from minigrad._tensor import Tensor
from minigrad.nn.modules import batchnorm, conv, instancenorm
from minigrad.nn.modules.linear import Linear
from minigrad.nn.modules.module import Module
from minigrad.nn.parameter import UninitializedBuffer, UninitializedParameter, is_lazy


class LazyModuleMixin(Module):
    """For a module with uninitialised tensors, which its `initialize_parameters` must `materialize`.

    That is called with the first call's arguments. A state dict that is loaded before then gives the shapes instead.
    """

    cls_to_become: ClassVar[Any] = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._load_hook = self.register_load_state_dict_pre_hook(LazyModuleMixin._take_shapes)
        self._initialize_hook = self.register_forward_pre_hook(LazyModuleMixin._infer_parameters, with_kwargs=True)

    def initialize_parameters(self, *args: Any, **kwargs: Any) -> None:
        """Gives each uninitialised tensor its shape and its values."""
        raise NotImplementedError(f"{type(self).__name__} must define initialize_parameters")

    def has_uninitialized_params(self) -> bool:
        """Whether any of its own parameters and buffers still lacks a shape."""
        return any(map(is_lazy, (self._parameters | self._buffers).values()))

    def _take_shapes(self, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
        for name, tensor in self._own_state().items():
            if is_lazy(tensor) and prefix + name in state_dict and not is_lazy(saved := state_dict[prefix + name]):
                tensor.materialize(tuple(saved.shape))

    def _infer_parameters(self, args: Any, kwargs: dict[str, Any]) -> None:
        self.initialize_parameters(*args, **kwargs)
        if self.has_uninitialized_params():
            raise RuntimeError(f"{type(self).__name__}.initialize_parameters left some tensors uninitialised")
        for name in ("_load_hook", "_initialize_hook"):
            vars(self).pop(name).remove()
        if self.cls_to_become is not None:
            self.__class__ = self.cls_to_become


class _LazyLayer(LazyModuleMixin):
    """Takes the arguments of the layer that it becomes, without the first. That is the size which it infers."""

    _size_name: ClassVar[str]

    def __init_subclass__(cls) -> None:
        if _LazyLayer in cls.__bases__:
            cls.cls_to_become = cls.__bases__[-1]
            if cls.__module__ == __name__:  # PyTorch keeps each beside the layer that it becomes
                setattr(sys.modules[cls.cls_to_become.__module__], cls.__name__, cls)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        names = list(inspect.signature(self.cls_to_become).parameters)
        self._size_name, settings = names[0], dict(zip(names[1:], args, strict=False)) | kwargs  # type: ignore[misc]
        super().__init__(settings.get("groups", 1), *args, **kwargs)
        setattr(self, self._size_name, 0)
        for name, tensor in self._own_state().items():
            if tensor.ndim:
                kind = UninitializedParameter if name in self._parameters else UninitializedBuffer
                setattr(self, name, kind(device=tensor.device, dtype=tensor.dtype))

    def reset_parameters(self) -> None:
        """Draws the parameters anew, once they have shapes."""
        if not self.has_uninitialized_params():
            self.cls_to_become.reset_parameters(self)

    def initialize_parameters(self, input: Tensor, *args: Any, **kwargs: Any) -> None:
        """Takes the size from `input`. Tensors that a state dict has filled are kept."""
        size, weight_shape = self._sizes_for(input)
        setattr(self, self._size_name, size)
        waiting = {name: tensor for name, tensor in self._own_state().items() if is_lazy(tensor)}
        loaded = [(x, x.detach().clone()) for name, x in self._own_state().items() if name not in waiting]
        for name, tensor in waiting.items():
            tensor.materialize(weight_shape if name == "weight" else self._outputs())
        if waiting:
            self.reset_parameters()
            for tensor, values in loaded:
                tensor.detach().copy_(values)

    def _outputs(self) -> tuple[int]:
        return (getattr(self, self._size_name.replace("in_", "out_")),)

    def _sizes_for(self: Any, input: Tensor) -> tuple[int, tuple[int, ...]]:
        """The inferred size, and the weight's shape."""
        if isinstance(self, Linear):
            return input.shape[-1], (self.out_features, input.shape[-1])
        if not isinstance(self, conv._ConvNd):
            self._check_input_dim(input)
            channels = input.shape[
                0 if isinstance(self, instancenorm._InstanceNorm) and input.ndim == self._ranks[0] else 1
            ]
            return channels, (channels,)
        if (
            input.ndim - self._spatial_rank not in (1, 2)
            or (channels := input.shape[-1 - self._spatial_rank]) % self.groups
        ):
            raise RuntimeError(
                f"{type(self).__name__}: {self.groups} groups cannot take the shape {tuple(input.shape)}"
            )
        rows, columns = (channels, self.out_channels) if self.transposed else (self.out_channels, channels)
        return channels, (rows, columns // self.groups, *self.kernel_size)


class _AffineByDefault(Module):
    """As in PyTorch, a lazy instance norm has parameters and statistics unless it is told not to."""

    def __init__(
        self, eps: float = 1e-5, momentum: float = 0.1, affine: bool = True, track_running_stats: bool = True,
        *args: Any, **kwargs: Any,
    ) -> None:  # fmt: skip
        super().__init__(eps, momentum, affine, track_running_stats, *args, **kwargs)


class LazyLinear(_LazyLayer, Linear):
    """Linear, without `in_features`."""


class LazyConv1d(_LazyLayer, conv.Conv1d):
    """Conv1d, without `in_channels`."""


class LazyConv2d(_LazyLayer, conv.Conv2d):
    """Conv2d, without `in_channels`."""


class LazyConv3d(_LazyLayer, conv.Conv3d):
    """Conv3d, without `in_channels`."""


class LazyConvTranspose1d(_LazyLayer, conv.ConvTranspose1d):
    """ConvTranspose1d, without `in_channels`."""


class LazyConvTranspose2d(_LazyLayer, conv.ConvTranspose2d):
    """ConvTranspose2d, without `in_channels`."""


class LazyConvTranspose3d(_LazyLayer, conv.ConvTranspose3d):
    """ConvTranspose3d, without `in_channels`."""


class LazyBatchNorm1d(_LazyLayer, batchnorm.BatchNorm1d):
    """BatchNorm1d, without `num_features`."""


class LazyBatchNorm2d(_LazyLayer, batchnorm.BatchNorm2d):
    """BatchNorm2d, without `num_features`."""


class LazyBatchNorm3d(_LazyLayer, batchnorm.BatchNorm3d):
    """BatchNorm3d, without `num_features`."""


class LazyInstanceNorm1d(_AffineByDefault, _LazyLayer, instancenorm.InstanceNorm1d):
    """InstanceNorm1d, without `num_features`."""


class LazyInstanceNorm2d(_AffineByDefault, _LazyLayer, instancenorm.InstanceNorm2d):
    """InstanceNorm2d, without `num_features`."""


class LazyInstanceNorm3d(_AffineByDefault, _LazyLayer, instancenorm.InstanceNorm3d):
    """InstanceNorm3d, without `num_features`."""
