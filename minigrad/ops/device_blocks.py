"""`with device(...):` makes that the device of the tensors that this thread creates in the block."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

from minigrad import _seam, _types

_FACTORIES = frozenset([
    "arange", "as_tensor", "asarray", "empty", "empty_strided", "eye", "full", "hamming_window", "hann_window",
    "linspace", "logspace", "ones", "rand", "randint", "randn", "randperm", "tensor", "tril_indices", "triu_indices",
    "zeros",
])  # fmt: skip


class _Blocks(threading.local, _seam.Interceptor):
    def __init__(self) -> None:
        self.devices: list[_types.device | None] = []  # None inside an op, which places its own tensors

    def scope(self, scope: _seam.Scope, proceed: Callable[[_seam.Scope], Any]) -> Any:
        if scope.kind not in ("bound", "composed", "constructor") or self.devices[-1] is None:
            return proceed(scope)
        name, args = getattr(scope.function, "__name__", ""), scope.args
        if name == "get_default_device":
            return self.devices[-1]
        is_placed = scope.kwargs.get("device") is not None or (name in ("tensor", "as_tensor") and len(args) > 2)
        if name in _FACTORIES and not is_placed:
            scope = scope._replace(kwargs=scope.kwargs | {"device": self.devices[-1]})
        self.devices.append(None)
        try:
            return proceed(scope)
        finally:
            self.devices.pop()


_blocks = _Blocks()


def _enter(device: _types.device) -> _types.device:
    if not _blocks.devices:
        _blocks.__enter__()
    _blocks.devices.append(device)
    return device


def _exit(device: _types.device, *exception: object) -> None:
    _blocks.devices.pop()
    if not _blocks.devices:
        _blocks.__exit__()


_types.device.__enter__, _types.device.__exit__ = _enter, _exit  # type: ignore[attr-defined]
