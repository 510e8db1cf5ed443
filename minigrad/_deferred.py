"""Python that a replayed call still runs.

Reading a tensor's values stops `minigrad.replay`, since what follows could depend on them. Code that only checks them,
only updates state of its own, or only makes tensors of fixed shapes from them, hands nothing else on. It says so here,
and a replay calls it again at the same place.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

from minigrad import _C
from minigrad._tensor import Tensor

_Method = TypeVar("_Method", bound=Callable[..., None])


def check_values(check: Callable[..., object], *tensors: Tensor) -> None:
    """Calls `check(*tensors)`, which may read them and raise. It must write nothing, and use no other tensor.

    Under `replay`, a tensor that `vmap` batched comes with all of its samples, along dimensions in front.
    """
    if _C.is_transformed() and any(x.numel() and not _C.all_samples(x).numel() for x in tensors):
        return  # There are no samples.
    if _C.is_recording():
        tensors = tuple(map(_C.all_samples, tensors))
    _C.call_on_host("check values", check, tensors, None)


def require(valid: Tensor, values: Tensor, error: Callable[[Any], Exception]) -> None:
    """Raises `error(value)` for the first of `values` at which `valid` is false."""

    def check(all_valid: Tensor, valid: Tensor, values: Tensor) -> None:
        if not (all_valid.all() if all_valid.ndim else all_valid):
            raise error(values[~valid][0].item())

    check_values(check, valid.all(), valid, values.detach().expand(valid.shape))


def computed_on_host(name: str, compute: Callable[..., Sequence[Tensor]], *inputs: Tensor) -> Sequence[Tensor]:
    """`compute(*inputs)`, which may read them. It gives new tensors whose shapes and dtypes no value affects.

    It must write no input, use no other tensor and draw nothing from a generator.
    """
    if not _C.is_recording() or _C.is_transformed():
        return compute(*inputs)
    waiting: list[Tensor] = []

    def run(*given: Tensor) -> None:
        waiting[:] = compute(*given)

    def deliver(*results: Tensor) -> None:
        for result in results:
            result.copy_(waiting.pop(0))

    inputs = tuple(x.detach() for x in inputs)
    _C.call_on_host(name, run, inputs, None)
    results = [_C.empty_like(x).zero_() for x in waiting]
    # The recorder cannot see what the host writes, so a kernel shows it that each result depends on each input.
    for result, x in itertools.product(results, inputs):
        if result.numel() and x.numel():
            result[(0,) * result.ndim].copy_((x[(0,) * x.ndim] != 0).to(result.device))
    _C.call_on_host(f"{name}'s results", deliver, results, None)
    return results


def assign(owner: object, name: str, tensor: Tensor) -> None:
    """`setattr`, which a replay repeats with that call's values, although not with their history."""
    if _C.is_recording() and not _C.is_transformed():
        _C.call_on_host(f"assign {name}", functools.partial(setattr, owner, name), (tensor,), None)
    setattr(owner, name, tensor)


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
