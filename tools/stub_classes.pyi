from collections.abc import Sequence
from typing import Any, Self, final

from minigrad._tensor import Tensor
from minigrad._types import Size
from minigrad._types import device as _device
from minigrad._types import dtype as _dtype

@final
class Entry:
    op: str
    dtypes: list[_dtype]
    is_function: bool
    formula: str
    sequence: int
    saved_bytes: int
    next_functions: tuple[tuple[Entry | None, int], ...]
    variable: Tensor
    saved_tensors: tuple[Tensor, ...]
    def name(self) -> str: ...
    def register_hook(self, hook: Any) -> HookHandle: ...

@final
class HookHandle:
    def remove(self) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *details: object) -> None: ...
