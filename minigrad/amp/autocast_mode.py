"""`autocast`: an interceptor that casts the arguments of the calls that Python makes.

The casts are ordinary ops on the tape. Rules do not call through Python, so a backward pass is never autocast: each
gradient is computed in the dtype that its op ran in.
"""

from __future__ import annotations

import functools
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Self, TypeVar, cast

from minigrad import _C, _types
from minigrad._nests import map_tensors
from minigrad._seam import Interceptor, Scope
from minigrad._tensor import Tensor
from minigrad.amp.policies import policies

__all__ = [
    "autocast", "clear_autocast_cache", "get_autocast_cpu_dtype", "get_autocast_dtype", "get_autocast_gpu_dtype",
    "is_autocast_cache_enabled", "is_autocast_cpu_enabled", "is_autocast_enabled", "set_autocast_dtype",
    "set_autocast_enabled",
]  # fmt: skip

_Function = TypeVar("_Function", bound=Callable[..., Any])

_FLOAT16, _BFLOAT16, _FLOAT32 = (_types.DTYPES[name] for name in ("float16", "bfloat16", "float32"))
_ELIGIBLE = (_FLOAT16, _BFLOAT16, _FLOAT32)  # float64 is never cast
_ABSENT_DEVICES = ("mps", "xpu", "hpu", "xla", "mtia", "ipu")  # which scripts name, in case they run there


class _State(threading.local):
    def __init__(self) -> None:
        self.enabled: frozenset[str] = frozenset()  # the device types
        self.dtypes = {"cpu": _BFLOAT16} | dict.fromkeys(("cuda", *_ABSENT_DEVICES), _FLOAT16)
        self.keeps_cache = True
        self.switch = ExitStack()  # holds the interceptor of `set_autocast_enabled`


_state = _State()


@functools.cache
def _names_to_hear() -> frozenset[str]:
    return frozenset({*policies("cpu"), *policies("cuda"), "run_backward", "backward"})


class _Caster(Interceptor):
    def __init__(self) -> None:
        self.hears_only = _names_to_hear()

    def setting(self) -> object:
        return [(name, _state.dtypes[name]) for name in sorted(_state.enabled)]

    def scope(self, scope: Scope, proceed: Callable[[Scope], Any]) -> Any:
        enabled, name = _state.enabled, scope.function.__name__
        if not enabled:
            return proceed(scope)
        if "backward" not in name:
            arguments = (*scope.args, *scope.kwargs.values())
            tensors = [x for x in arguments if isinstance(x, Tensor)]
            device_type = "cuda" if any(x.is_cuda for x in tensors) else "cpu"
            policy = policies(device_type).get(name)
            if name == "pad" and not any(x in ("reflect", "replicate") for x in arguments if isinstance(x, str)):
                policy = None
            if device_type not in enabled or policy is None:
                return proceed(scope)
            if policy != "off" and scope.kwargs.get("out") is None:
                is_wide = policy == "up" or (policy == "widest" and any(x.dtype is _FLOAT32 for x in tensors))
                dtype = _FLOAT32 if is_wide else _state.dtypes[device_type]
                scope = Scope(scope.kind, scope.function, *_cast(scope.args, scope.kwargs, device_type, dtype))
        _state.enabled = frozenset()
        try:
            return proceed(scope)
        finally:
            _state.enabled = enabled


def _cast(args: Any, kwargs: dict[str, Any], device_type: str, dtype: _types.dtype) -> tuple[Any, dict[str, Any]]:
    def one(x: Any) -> Any:
        if isinstance(x, Tensor):
            if x.dtype not in _ELIGIBLE or x.device.type != device_type:
                return x
            return x.to(dtype) if x.is_sparse else _C.cast(x, dtype)
        return map_tensors(one, x) if isinstance(x, list | tuple | dict) else x

    return tuple(map(one, args)), {key: one(x) for key, x in kwargs.items()}


def as_factors(*tensors: Tensor) -> Any:
    """The tensors as autocast gives them to a product, for one that it does not hear of."""
    if (device_type := tensors[0].device.type) not in _state.enabled:
        return tensors
    return _cast(tensors, {}, device_type, _state.dtypes[device_type])[0]


def _checked(device_type: object) -> str:
    if not isinstance(device_type, str):
        raise ValueError(f"autocast: expected a device type such as 'cuda', but got {device_type!r}")
    if (name := device_type.partition(":")[0]) not in _state.dtypes:
        raise RuntimeError(f"autocast: expected 'cpu' or 'cuda' as the device type, but got {device_type!r}")
    return name


@contextmanager
def _setting(enabled: frozenset[str], dtypes: dict[str, _types.dtype], keeps_cache: bool) -> Iterator[None]:
    outer = _state.enabled, _state.dtypes, _state.keeps_cache
    _state.enabled, _state.dtypes, _state.keeps_cache = enabled, dtypes, keeps_cache
    try:
        with _Caster() if enabled else ExitStack():
            yield
    finally:
        _state.enabled, _state.dtypes, _state.keeps_cache = outer


def as_now() -> Callable[[], Any]:
    """Makes blocks in which autocast is set as it is now, for code that runs a forward pass again later."""
    return functools.partial(_setting, _state.enabled, _state.dtypes, _state.keeps_cache)


class autocast:
    """A block or a decorator in which products and convolutions run in 16 bits, and losses in float32.

    `dtype` defaults to bfloat16 on "cpu" and to float16 on "cuda". Parameters and their gradients stay as they are.
    Casts of weights are never cached, so `cache_enabled` changes nothing.
    """

    def __init__(
        self,
        device_type: str,
        dtype: _types.dtype | None = None,
        enabled: bool = True,
        cache_enabled: bool | None = None,
    ) -> None:
        self.device = _checked(device_type)
        self.fast_dtype = dtype or get_autocast_dtype(self.device)
        if enabled and self.device != "cpu" and (self.device != "cuda" or _C.why_no_cuda()):
            warnings.warn(f"autocast is off, because there is no {self.device} device", stacklevel=2)
            enabled = False
        elif enabled and self.fast_dtype not in (_FLOAT16, _BFLOAT16) and (self.device, dtype) != ("cuda", _FLOAT32):
            warnings.warn(f"autocast is off, because {self.fast_dtype} is not a 16-bit float", stacklevel=2)
            enabled = False
        self._enabled, self._cache_enabled = enabled, cache_enabled
        self._blocks: list[Any] = []

    def _block(self) -> Any:
        enabled = _state.enabled | {self.device} if self._enabled else _state.enabled - {self.device}
        keeps_cache = _state.keeps_cache if self._cache_enabled is None else self._cache_enabled
        return _setting(enabled, _state.dtypes | {self.device: self.fast_dtype}, keeps_cache)

    def __enter__(self) -> Self:
        self._blocks.append(self._block())
        self._blocks[-1].__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        self._blocks.pop().__exit__(None, None, None)

    def __call__(self, func: _Function) -> _Function:
        @functools.wraps(func)
        def under_autocast(*args: Any, **kwargs: Any) -> Any:
            with self._block():
                return func(*args, **kwargs)

        return cast(_Function, under_autocast)


def custom_fwd(fwd: Any = None, *, device_type: str, cast_inputs: _types.dtype | None = None) -> Any:
    """For a Function's forward. With `cast_inputs`, autocast gives it its floating inputs in that dtype, and is off."""
    if fwd is None:
        return functools.partial(custom_fwd, device_type=device_type, cast_inputs=cast_inputs)

    @functools.wraps(fwd)
    def forward(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        casts = cast_inputs is not None and is_autocast_enabled(device_type)
        with autocast(device_type, enabled=False) if casts else ExitStack():
            ctx._autocast = as_now()
            if casts and cast_inputs:
                args, kwargs = _cast(args, kwargs, device_type, cast_inputs)
            return fwd(ctx, *args, **kwargs)

    return forward


def custom_bwd(bwd: Any = None, *, device_type: str) -> Any:
    """For a Function's backward, which then runs with autocast set as it was in the forward under `custom_fwd`."""
    if bwd is None:
        return functools.partial(custom_bwd, device_type=device_type)

    @functools.wraps(bwd)
    def backward(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        with ctx._autocast():
            return bwd(ctx, *args, **kwargs)

    return backward


def is_autocast_available(device_type: str) -> bool:
    """Whether `autocast` takes this device type."""
    return device_type in _state.dtypes


def is_autocast_enabled(device_type: str = "cuda") -> bool:
    """Whether autocast is on for a device type, on this thread."""
    return _checked(device_type) in _state.enabled


def set_autocast_enabled(device_type: str | bool, enabled: bool | None = None) -> None:
    """Turns autocast on or off without a block. A flag alone is meant for "cuda"."""
    name, is_on = ("cuda", device_type) if enabled is None else (_checked(device_type), enabled)
    _state.enabled = _state.enabled | {name} if is_on else _state.enabled - {name}
    _state.switch.close()
    if _state.enabled:
        _state.switch.enter_context(_Caster())


def get_autocast_dtype(device_type: str) -> _types.dtype:
    """The dtype in which products run under autocast."""
    return _state.dtypes[_checked(device_type)]


def set_autocast_dtype(device_type: str, dtype: _types.dtype) -> None:
    """Sets the dtype in which products run under autocast."""
    _state.dtypes = _state.dtypes | {_checked(device_type): dtype}


def is_autocast_cpu_enabled() -> bool:
    """`is_autocast_enabled("cpu")`."""
    return is_autocast_enabled("cpu")


def get_autocast_cpu_dtype() -> _types.dtype:
    """`get_autocast_dtype("cpu")`."""
    return get_autocast_dtype("cpu")


def get_autocast_gpu_dtype() -> _types.dtype:
    """`get_autocast_dtype("cuda")`."""
    return get_autocast_dtype("cuda")


def is_autocast_cache_enabled() -> bool:
    """What `autocast` was last told as `cache_enabled`."""
    return _state.keeps_cache


def clear_autocast_cache() -> None:
    """Does nothing, since no cast is cached."""
