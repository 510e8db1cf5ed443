"""Python that a replayed call still runs.

Reading a tensor's values stops `minigrad.replay`, since what follows could depend on them. Code that only checks them,
or only updates state of its own, hands nothing on. It says so here, and a replay calls it again at the same place.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from minigrad import _C
from minigrad._tensor import Tensor

_Method = TypeVar("_Method", bound=Callable[..., None])


def check_values(check: Callable[..., object], *tensors: Tensor) -> None:
    """Calls `check(*tensors)`, which may read them and raise. It must write nothing, and use no other tensor.

    Under `replay`, a tensor that `vmap` batched comes with all of its samples, along dimensions in front.
    """
    if _C.is_recording():
        tensors = tuple(map(_C.all_samples, tensors))
    _C.call_on_host("check values", check, tensors, None)


def require(valid: Tensor, values: Tensor, error: Callable[[Any], Exception]) -> None:
    """Raises `error(value)` for the first of `values` at which `valid` is false."""

    def check(all_valid: Tensor, valid: Tensor, values: Tensor) -> None:
        if not (all_valid.all() if all_valid.ndim else all_valid):
            raise error(values[~valid][0].item())

    check_values(check, valid.all(), valid, values.detach().expand(valid.shape))


def runs_in_replays(method: _Method) -> _Method:
    """For a method that returns nothing, and may change its object, parameters and gradients in place.

    That holds for calls without arguments. One with arguments stops the replay, since they might have to change.
    """
    name = method.__qualname__

    @functools.wraps(method)
    def call(self: object, *args: Any, **kwargs: Any) -> None:
        if not _C.is_recording():
            method(self, *args, **kwargs)
        elif args or kwargs:
            _C.refuse_replay(f"calls {name} with arguments")
            method(self, *args, **kwargs)
        else:
            _C.call_on_host(f"{type(self).__name__}.step", functools.partial(method, self), (), self)

    return cast(_Method, call)
