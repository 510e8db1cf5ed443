"""Private and old attributes of Tensor that scripts use. Assigning to a missing one would silently do nothing."""

from __future__ import annotations

import importlib
from typing import Any

from minigrad._tensor import Tensor


def _alias(name: str) -> property:
    return property(lambda x: getattr(x, name), lambda x, value: setattr(x, name, value))


def _method_for(module: str, name: str) -> Any:
    """The module is imported at the first call."""

    def method(*args: Any, **kwargs: Any) -> Any:
        return getattr(importlib.import_module(module), name)(*args, **kwargs)

    method.__doc__ = f"`{module}.{name}`, as a method."
    return method


def _resize(self: Tensor, *sizes: Any) -> Tensor:
    """An old name for `reshape`. Unlike `resize_`, it keeps the number of elements."""
    return self.reshape(*sizes)


def _resize_as(self: Tensor, tensor: Tensor) -> Tensor:
    """An old name for `reshape_as`."""
    return self.reshape(tensor.shape)


def _record_stream(self: Tensor, stream: object) -> None:
    """Has nothing to do, since there is one stream."""


def _is_inference(self: Tensor) -> bool:
    """False, since `inference_mode` makes ordinary tensors."""
    return False


def _is_neg(self: Tensor) -> bool:
    """False, since no view negates its elements."""
    return False


def _resolve_neg(self: Tensor) -> Tensor:
    """The tensor itself, since no view negates its elements."""
    return self


def _refuse_hook_table(self: Tensor, table: object = None) -> None:
    raise AttributeError("minigrad lacks Tensor._backward_hooks: call remove() on what register_hook returned")


MEMBERS: dict[str, Any] = {
    "_grad": _alias("grad"),
    "_grad_fn": property(lambda x: x.grad_fn),
    "_is_view": lambda x: x._base is not None,
    "_typed_storage": lambda x: x.storage(),
    "is_inference": _is_inference,
    "_backward_hooks": property(_refuse_hook_table, _refuse_hook_table),
    "is_neg": _is_neg,
    "resolve_neg": _resolve_neg,
    "volatile": False,
    "hardshrink": _method_for("minigrad.nn.functional", "hardshrink"),
    "record_stream": _record_stream,
    "igamma": _method_for("minigrad.special", "gammainc"),
    "igammac": _method_for("minigrad.special", "gammaincc"),
    "stft": _method_for("minigrad.fft.short_time", "stft"),
    "istft": _method_for("minigrad.fft.short_time", "istft"),
    "frexp": _method_for("minigrad.compat.functions", "frexp"),
    "prelu": _method_for("minigrad.nn.functional", "prelu"),
    "unsafe_chunk": _method_for("minigrad", "chunk"),
    "unsafe_split": _method_for("minigrad", "split"),
    "__div__": lambda x, other: x / other,
    "__rdiv__": lambda x, other: other / x,
    "resize": _resize,
    "resize_as": _resize_as,
    **dict.fromkeys(
        ["is_xla", "is_ipu", "is_vulkan", "is_mkldnn", "is_nested", "is_quantized", "is_sparse_csr"], False
    ),
}

for _name, _member in MEMBERS.items():
    if not hasattr(Tensor, _name):
        setattr(Tensor, _name, _member)
