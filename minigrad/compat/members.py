"""Private and old attributes of Tensor that scripts use. Assigning to a missing one would silently do nothing."""

from __future__ import annotations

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
    **dict.fromkeys(
        ["is_xla", "is_ipu", "is_vulkan", "is_mkldnn", "is_nested", "is_quantized", "is_sparse_csr"], False
    ),
}

for _name, _member in MEMBERS.items():
    if not hasattr(Tensor, _name):
        setattr(Tensor, _name, _member)
