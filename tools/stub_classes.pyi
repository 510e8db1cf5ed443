from collections.abc import Sequence
from typing import Any, Literal, Self, final

from minigrad._tensor import Tensor
from minigrad._types import Size
from minigrad._types import device as _device
from minigrad._types import dtype as _dtype

@final
class Entry:
    op: str
    declaration: Op | None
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

@final
class Op:
    name: str
    signature: str
    doc: str
    formula: str
    twin: str
    parameters: dict[str, Literal["tensor", "tensors", "option"]]
    is_in_place: bool
    is_composed: bool
    is_pointwise: bool
    is_linear: bool
    is_bilinear: bool
    is_view: bool
    is_random: bool
    reads_values: bool
    casts_down: bool
    casts_up: bool
    rules_only: bool
    @staticmethod
    def all() -> list[Op]: ...

@final
class Scoped:
    def __new__(cls, function: Any, kind: str, /) -> Self: ...
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...

def push_interceptor(interceptor: Any, /) -> None: ...
def remove_interceptor(interceptor: Any, /) -> None: ...
def hear_scopes(hears: bool, /) -> bool: ...
def hear_subclasses(hears: bool, /) -> bool: ...
def note_subclass() -> None: ...
def call_in_scope(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], /) -> Any: ...
