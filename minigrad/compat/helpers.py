"""The few entries of `tables` that need code."""

from __future__ import annotations

import contextlib
import functools
import io
import types
import typing
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from minigrad import _C, nn, ops
from minigrad._tensor import Tensor
from minigrad.autograd.function import Function
from minigrad.autograd.grad_mode import set_grad_enabled
from minigrad.optim.line_search import Trial, strong_wolfe


def data_parallel(
    module: nn.Module,
    inputs: Any,
    device_ids: Sequence[Any] | None = None,
    output_device: Any = None,
    dim: int = 0,
    module_kwargs: dict[str, Any] | None = None,
) -> Any:
    """`DataParallel` as a function."""
    return nn.DataParallel(module, device_ids)(
        *inputs if isinstance(inputs, tuple) else [inputs], **module_kwargs or {}
    )


def _flatten_dense_tensors(tensors: Sequence[Tensor]) -> Tensor:
    return ops.cat([x.reshape(-1) for x in tensors])


def _unflatten_dense_tensors(flat: Tensor, tensors: Sequence[Tensor]) -> tuple[Tensor, ...]:
    return tuple(part.view_as(x) for part, x in zip(flat.split([x.numel() for x in tensors]), tensors, strict=True))


def _group_tensors_by_device_and_dtype(tensorlistlist: Sequence[Sequence[Any]], with_indices: bool = False) -> Any:
    """Splits parallel lists by the first one's devices and dtypes."""
    places: dict[Any, list[int]] = {}
    for i, x in enumerate(tensorlistlist[0]):
        places.setdefault((x.device, x.dtype), []).append(i)
    return {
        key: ([[each[i] for i in indices] if each else [] for each in tensorlistlist], indices * with_indices)
        for key, indices in places.items()
    }


def detach_variable(inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    """Each tensor as a new leaf, which requires grad if it did."""
    return tuple(x.detach().requires_grad_(x.requires_grad) if isinstance(x, Tensor) else x for x in inputs)


def _strong_wolfe(
    obj_func: Callable[..., Any], x: Any, t: float, d: Tensor, f: float, g: Tensor, gtd: float, c1: float = 1e-4,
    c2: float = 0.9, tolerance_change: float = 1e-9, max_ls: int = 25,
) -> tuple[float, Tensor, float, int]:  # fmt: skip
    """LBFGS's line search from `x` along `d`. Gives the loss, its gradient, the step, and the number of trials."""
    if (c1, c2) != (1e-4, 0.9):
        raise NotImplementedError("minigrad lacks c1= and c2= in torch.optim.lbfgs._strong_wolfe")
    lengths = []

    def attempt(length: float) -> Trial:
        lengths.append(length)
        loss, gradient = obj_func(x, length, d)
        return Trial(length, float(loss), gradient.clone(), float(gradient.dot(d)))

    start = Trial(0.0, float(f), g.clone(), float(gtd))
    best = strong_wolfe(attempt, start, float(t), max_ls, tolerance_change / float(d.abs().max()))
    return best.loss, best.gradient, best.length, len(lengths)


def _use_grad_for_differentiable(step: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(step)
    def wrapped(self: Any, *args: Any, **kwargs: Any) -> Any:
        with set_grad_enabled(self.defaults["differentiable"]):
            return step(self, *args, **kwargs)

    return wrapped


def is_functorch_wrapped_tensor(tensor: Tensor) -> bool:
    """True of any tensor inside a transform. Callers ask in order to leave a shortcut that transforms cannot follow."""
    return _C.is_transformed()


def _load_from_bytes(data: bytes) -> Any:
    """A storage in one of PyTorch's plain pickles, as a vector."""
    from minigrad.serialization import load

    return load(io.BytesIO(data))


def load_library(path: str) -> None:
    """Raises what a missing library raises, so that a package falls back on its ops in Python."""
    raise OSError(f"minigrad lacks torch.ops.load_library: {path} is compiled against PyTorch")


def profile(enabled: bool = True, **options: object) -> contextlib.nullcontext[None]:
    """PyTorch's profiler, while it is switched off."""
    if enabled:
        raise NotImplementedError("minigrad lacks torch.autograd.profiler.profile: use minigrad.study.profile")
    return contextlib.nullcontext()


@contextlib.contextmanager
def fork_rng(devices: object = None, enabled: bool = True, device_type: str = "cuda") -> Iterator[None]:
    """Puts the default generator back as it was when the block ends."""
    position = ops.default_generator._position
    try:
        yield
    finally:
        if enabled:
            ops.default_generator._position = position


class InplaceFunction(Function):
    """A `Function`. The name once told PyTorch that it may write to an input, which `mark_dirty` says now."""


class _OneOf(type):
    """A class of which certain strings count as the instances."""

    values: tuple[str, ...]

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, str) and instance in cls.values


layout = _OneOf("layout", (), {"values": ("strided", "sparse_coo", "sparse_csr", "sparse_csc")})
memory_format = _OneOf("memory_format", (), {"values": ("preserve_format", "contiguous_format", "channels_last")})


def is_instance(obj: object, target_type: Any) -> bool:
    """`jit.isinstance`, which also takes types such as `list[Tensor]` and `Optional[int]`."""
    kind, parts = typing.get_origin(target_type), typing.get_args(target_type)
    if kind is None:
        return (
            any(is_instance(obj, t) for t in target_type)
            if type(target_type) is tuple
            else isinstance(obj, target_type)
        )
    if kind in (typing.Union, types.UnionType):
        return is_instance(obj, parts)
    if isinstance(obj, dict) and kind is dict:
        return all(is_instance(key, parts[0]) and is_instance(value, parts[1]) for key, value in obj.items())
    if isinstance(obj, tuple) and kind is tuple:
        return len(obj) == len(parts) and all(map(is_instance, obj, parts))
    return isinstance(obj, list) and kind is list and all(is_instance(item, parts[0]) for item in obj)
