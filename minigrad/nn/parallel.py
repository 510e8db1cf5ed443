"""DataParallel, for programs that wrap their model in it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from minigrad._missing import missing_name
from minigrad.nn.modules.module import Module

__path__: list[str] = []  # PyTorch's is a package, and compat/ stands in for its modules
__getattr__ = missing_name(__name__)


class DataParallel(Module):
    """Calls `module` on the whole batch, as PyTorch's does with one device. State-dict keys start with "module."."""

    def __init__(
        self, module: Module, device_ids: Sequence[Any] | None = None, output_device: Any = None, dim: int = 0
    ) -> None:
        super().__init__()
        if device_ids is not None and len(device_ids) > 1:
            raise NotImplementedError(f"DataParallel: minigrad computes on one device, but got device_ids={device_ids}")
        self.module = module
        self.device_ids, self.output_device, self.dim = list(device_ids or ()), output_device, dim

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        return self.module(*inputs, **kwargs)
