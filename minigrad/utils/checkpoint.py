"""Trading time for memory: a stretch of the model saves nothing, and runs again when backward needs it."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from typing import Any

from minigrad import _C
from minigrad._seam import scoped
from minigrad._tensor import Tensor
from minigrad.amp import autocast_mode
from minigrad.autograd.grad_mode import enable_grad
from minigrad.random import default_generator

__all__ = ["CheckpointError", "checkpoint", "checkpoint_sequential"]

_Context = AbstractContextManager[Any]


class CheckpointError(RuntimeError):
    """The second run of a checkpointed function could not repeat the first."""


def checkpoint(
    function: Callable[..., Any] | None = None,
    *args: Any,
    use_reentrant: bool | None = None,
    preserve_rng_state: bool = True,
    context_fn: Callable[[], tuple[_Context, _Context]] = lambda: (nullcontext(), nullcontext()),
    determinism_check: str = "default",
    debug: bool = False,
    early_stop: bool = True,
    **kwargs: Any,
) -> Any:
    """Returns `function(*args, **kwargs)`, keeping only the arguments for backward, which calls the function again.

    The ops are on the tape as usual, so `autograd.grad`, `create_graph` and parameters that the function closes over
    all work, whatever `use_reentrant` is. The second run draws the same random numbers if `preserve_rng_state` is set.
    With `early_stop`, and without `use_reentrant`, it ends at the last op that saves anything. `context_fn` gives a
    context manager for each of the two runs.
    """
    if not callable(function):
        raise TypeError(f"checkpoint: the first argument must be the function to run, not {type(function).__name__}")
    if debug or determinism_check not in ("default", "none"):
        option = "debug=True" if debug else f"determinism_check={determinism_check!r}"
        raise ValueError(f"checkpoint: {option} is not supported")
    if _C.is_transformed():  # the second run would come after the transform has closed
        return function(*args, **kwargs)
    first_context, second_context = context_fn()
    region = Region(function, args, kwargs, preserve_rng_state, second_context, early_stop and not use_reentrant)
    with first_context, _saving_with(region.placeholder):
        return function(*args, **kwargs)


def checkpoint_sequential(
    functions: Iterable[Callable[[Any], Any]],
    segments: int,
    input: Any,
    use_reentrant: bool | None = None,
    **kwargs: Any,
) -> Any:
    """Runs a Sequential or a list of functions as `segments` stretches, all but the last of them checkpointed."""
    layers = list(functions)
    if not 0 < segments <= len(layers):
        raise ValueError(f"checkpoint_sequential: cannot cut {len(layers)} functions into {segments} segments")

    def run(x: Any, start: int, stop: int) -> Any:
        for layer in layers[start:stop]:
            x = layer(x)
        return x

    size = len(layers) // segments
    last = size * (segments - 1)
    for start in range(0, last, size):
        input = checkpoint(run, input, start, start + size, use_reentrant=use_reentrant, **kwargs)
    return run(input, last, len(layers))


@contextmanager
def _saving_with(hook: Callable[[Tensor], Callable[[], Tensor]]) -> Iterator[None]:
    """Instead of a tensor, each entry keeps `hook(tensor)`, and calls that when its rule needs the tensor."""
    outer = _C.set_saving_hook(hook)
    try:
        yield
    finally:
        _C.set_saving_hook(outer)


class _Placeholder:
    """Stands for one saved tensor. The entry owns it, so the recomputed tensor is freed once its rule has run."""

    def __init__(self, region: Region | None, tensor: Tensor) -> None:
        self.region, self.version = region, tensor._version
        self.tensor = None if region else tensor

    def __call__(self) -> Tensor:
        if self.tensor is None and self.region:
            self.region.recompute()
        if self.tensor is None:
            raise CheckpointError("checkpoint: the function ran fewer ops the second time; it must repeat itself")
        if self.tensor._version != self.version:
            raise CheckpointError(
                f"checkpoint: a tensor of shape {list(self.tensor.shape)} that the function saves for backward has "
                "been modified by an inplace operation"
            )
        return self.tensor


class _Finished(BaseException):
    """Ends the second run early."""


class Region:
    """One checkpointed call. Its second run saves tensors in the same order as its first, which pairs them up."""

    def __init__(
        self, function: Any, args: Any, kwargs: Any, keeps_random_state: bool, context: _Context, stops_early: bool
    ) -> None:
        self.function, self.args, self.kwargs = function, args, kwargs
        self.context, self.stops_early = context, stops_early
        self.random_state = default_generator._position if keeps_random_state else None
        self.autocast = autocast_mode.as_now()
        self.versions = [(x, x._version) for x in (*args, *kwargs.values()) if isinstance(x, Tensor)]
        self.placeholders: list[weakref.ref[_Placeholder]] = []

    def placeholder(self, tensor: Tensor) -> _Placeholder:
        """What the first run keeps of a tensor."""
        placeholder = _Placeholder(self, tensor)
        self.placeholders.append(weakref.ref(placeholder))
        return placeholder

    @scoped("recompute")
    def recompute(self) -> None:
        """Runs the function again, and fills the placeholders that are still wanted."""
        for x, version in self.versions:
            if x._version != version:
                raise CheckpointError(
                    f"checkpoint: the argument of shape {list(x.shape)} has been modified by an inplace operation, so "
                    "the function cannot be run again"
                )
        waiting = self.placeholders[::-1]

        def fill(tensor: Tensor) -> _Placeholder:
            if waiting and (placeholder := waiting.pop()()):
                placeholder.tensor = tensor
            if self.stops_early and not waiting:
                raise _Finished
            return _Placeholder(None, tensor)

        with ExitStack() as cleanup:
            if self.random_state is not None:
                cleanup.callback(setattr, default_generator, "_position", default_generator._position)
                default_generator._position = self.random_state
            with self.context, self.autocast(), enable_grad(), _saving_with(fill), suppress(_Finished):
                self.function(*self.args, **self.kwargs)
