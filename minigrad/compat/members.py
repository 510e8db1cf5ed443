"""Private and old attributes of Tensor that scripts use. Assigning to a missing one would silently do nothing."""

from __future__ import annotations

import importlib
from typing import Any

from minigrad._tensor import Tensor


def _alias(name: str) -> property:
    return property(lambda x: getattr(x, name), lambda x, value: setattr(x, name, value))


MEMBERS: dict[str, Any] = {
    "_grad": _alias("grad"),
    "_grad_fn": property(lambda x: x.grad_fn),
    "_is_view": lambda x: x._base is not None,
    "_typed_storage": lambda x: x.storage(),
    "volatile": False,
    "igamma": lambda x, other: importlib.import_module("minigrad.special").gammainc(x, other),
    "igammac": lambda x, other: importlib.import_module("minigrad.special").gammaincc(x, other),
    "stft": lambda x, *args, **kwargs: importlib.import_module("minigrad.fft.short_time").stft(x, *args, **kwargs),
    "istft": lambda x, *args, **kwargs: importlib.import_module("minigrad.fft.short_time").istft(x, *args, **kwargs),
    "resize": lambda x, *sizes: x.reshape(*sizes),  # unlike `resize_`, it keeps the number of elements
    "resize_as": lambda x, tensor: x.reshape(tensor.shape),
    **dict.fromkeys(
        ["is_xla", "is_ipu", "is_vulkan", "is_mkldnn", "is_nested", "is_quantized", "is_sparse_csr"], False
    ),
}

for _name, _member in MEMBERS.items():
    if not hasattr(Tensor, _name):
        setattr(Tensor, _name, _member)
