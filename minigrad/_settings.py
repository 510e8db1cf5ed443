"""Process-wide settings that live in Python."""

from __future__ import annotations

from minigrad import _C, _types
from minigrad._C import get_default_device
from minigrad._types import DeviceLike

__all__ = [
    "are_deterministic_algorithms_enabled",
    "get_default_device",
    "get_float32_matmul_precision",
    "get_num_interop_threads",
    "set_default_device",
    "set_default_tensor_type",
    "set_float32_matmul_precision",
    "set_num_interop_threads",
    "use_deterministic_algorithms",
]

_asked_for_determinism = False
_matmul_precision = "highest"


def resolve_device(device: DeviceLike) -> _types.device:
    """The device that a `device=` argument names, which must exist."""
    if device is None:
        return get_default_device()
    if not isinstance(device, _types.device):
        device = _types.DEVICES[0] if device == "cpu" else _types.device(device)
    if device.type == "cpu":
        return _types.DEVICES[0]
    if device.type == "meta":  # an op that was given this device is then handed to _meta.py
        raise TypeError("the meta device is not supported here; pass it as `device=`, or use `with device('meta')`")
    if reason := _C.why_no_cuda():
        raise RuntimeError(f"CUDA is not available: {reason}")
    if device.index:
        raise RuntimeError(f"minigrad uses one GPU, cuda:0, not {device}; choose it with CUDA_VISIBLE_DEVICES")
    return _types.DEVICES[1]


def set_default_device(device: DeviceLike) -> None:
    """Sets where new tensors live unless `device=` says otherwise."""
    _C.set_default_device(resolve_device("cpu" if device is None else device))


def set_default_tensor_type(t: object) -> None:
    """Sets the default dtype and device from a class such as DoubleTensor, or from its name."""
    example = _C.empty(0, device="cpu").type(t)
    _C.set_default_dtype(example.dtype)
    set_default_device(example.device)


def set_num_interop_threads(count: int) -> None:
    """Accepts a limit on how many ops run side by side. In minigrad only the caller's own threads do that."""
    if count < 1:
        raise RuntimeError(f"set_num_interop_threads: expected at least 1 thread, but got {count}")


def get_num_interop_threads() -> int:
    """1: minigrad runs each op when it is called."""
    return 1


def use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    """Notes the request. Every minigrad op is deterministic anyway, at any number of threads."""
    global _asked_for_determinism
    _asked_for_determinism = mode


def are_deterministic_algorithms_enabled() -> bool:
    """What `use_deterministic_algorithms` was last given."""
    return _asked_for_determinism


def set_float32_matmul_precision(precision: str) -> None:
    """Below "highest", a GPU's large float32 products and convolutions may round their factors to TF32."""
    global _matmul_precision
    if precision not in ("highest", "high", "medium"):
        raise ValueError(f"precision must be 'highest', 'high' or 'medium', but got {precision!r}")
    _matmul_precision = precision
    _C.allow_tf32(precision != "highest")


def get_float32_matmul_precision() -> str:
    """What `set_float32_matmul_precision` was last given; at first "highest"."""
    return _matmul_precision
