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
    def _add_hook(self, hook: Any) -> HookHandle: ...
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
class Plan:
    def change(self, arguments: list[Tensor]) -> str: ...
    def difference(self, newer: Plan) -> tuple[str, int] | None: ...
    def improve(self) -> None: ...
    def arena_bytes(self) -> int: ...
    def kept_bytes(self) -> int: ...
    def rows(self) -> list[tuple[str, str, int, float]]: ...

class Recorder:
    def __init__(self, arguments: list[Tensor], line: Any, refuse: Any) -> None: ...
    def stop(self) -> None: ...
    def had_company(self) -> bool: ...
    def pin_offsets(self) -> None: ...
    def refuse(self, reason: str) -> None: ...
    def finish(self, results: list[Tensor], named: list[Tensor]) -> Plan | None: ...

class Watch:
    def __init__(self) -> None: ...
    def add(self, kind: int, owner: Any, key: Any) -> None: ...
    def holds(self) -> bool: ...
    def changed(self) -> list[int]: ...
    def ignore(self, positions: list[int]) -> None: ...

@final
class Scoped:
    __qualname__: str
    def __new__(cls, function: Any, kind: str, /) -> Self: ...
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...

def push_interceptor(interceptor: Any, /) -> None:
    """Puts an interceptor on top of this thread's stack."""

def remove_interceptor(interceptor: Any, /) -> None:
    """Takes an interceptor off this thread's stack."""

def hear_scopes(hears: bool, /) -> bool:
    """Sets whether interceptors are told of scopes, and returns the setting before."""

def hear_subclasses(hears: bool, /) -> bool:
    """Sets whether `__torch_function__` is called, and returns the setting before."""

def note_subclass() -> None:
    """From now on, calls look for arguments that override them."""

def call_in_scope(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], /) -> Any:
    """Calls a function whose scope is already open."""
