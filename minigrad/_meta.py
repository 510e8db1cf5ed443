"""The meta device, whose tensors have a shape and a dtype but no values: for building a model before giving it memory.

The engine knows nothing of it. A meta tensor is a subclass, on one element with strides of 0. Creating one and writing
to one cost nothing. Any other op finds its result's shape by running on zeros, and whatever would read a value raises.
"""

from __future__ import annotations

import functools
import math
from typing import Any, NoReturn

from minigrad import _C, _types
from minigrad._nests import leaves_of, map_leaves, map_tensors
from minigrad._seam import hearing_subclasses
from minigrad._tensor import Tensor
from minigrad.ops.arguments import unpacked

META = _types.device("meta")

_SIZED = {"empty", "full", "ones", "rand", "randn", "zeros"}  # with their `new_` and `_like` forms
_ABOUT_LAYOUT = {
    "__len__", "detach_", "dim", "is_complex", "is_floating_point", "numel", "requires_grad_", "result_type", "size",
}  # fmt: skip
_RESHAPING_IN_PLACE = {"squeeze_", "transpose_", "unsqueeze_"}
_NEED_VALUES = {"masked_select", "nonzero", "run_backward", "whole_storage"}
_IN_PLACE_OPERATORS = {"__setitem__", "__iand__", "__ior__", "__ixor__"}


def _no_values(name: str) -> NoReturn:
    raise NotImplementedError(f"{name}: a meta tensor has no values; `to_empty(device=...)` gives a module memory")


def _check_on_meta(attribute: str, x: Tensor) -> None:
    if not x.is_meta:
        raise RuntimeError(
            f"{attribute}: a tensor cannot move to or from the meta device; replace it with a new tensor instead"
        )


class MetaTensor(Tensor):
    """A tensor on the meta device."""

    is_meta = True
    is_cpu = False

    @property
    def device(self) -> _types.device:
        return META

    @property
    def data(self) -> Tensor:
        return self.detach()

    @data.setter
    def data(self, value: Tensor) -> None:
        _check_on_meta("data", value)
        vars(_C.TensorBase)["data"].__set__(self, value)

    @property
    def grad(self) -> Tensor | None:
        held = vars(_C.TensorBase)["grad"].__get__(self)
        return held if held is None or held.is_meta else _like(held)  # the engine keeps no class

    @grad.setter
    def grad(self, value: Tensor | None) -> None:
        if value is not None:
            _check_on_meta("grad", value)
        vars(_C.TensorBase)["grad"].__set__(self, value)

    def _before_assignment(self, owner: Tensor, attribute: str) -> None:
        _check_on_meta(attribute, owner)

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = func.__name__, kwargs or {}
        if name == "to" or name.startswith("new") or name.endswith("_like"):
            return _placed(func, args, kwargs)
        if name in ("tensor", "as_tensor") and not isinstance(args[0], Tensor):
            _no_values(name)
        if isinstance(func, _C.Scoped):  # Its parts come here in turn, so any read of a value is noticed.
            return _C.call_in_scope(func, args, kwargs)
        if name in _ABOUT_LAYOUT:
            with hearing_subclasses(False):
                return func(*args, **kwargs)
        return _run_primitive(func, args, kwargs)

    @staticmethod
    @functools.cache
    def _class_with(other: type) -> type:
        """The class of a meta tensor that is also a Parameter, say."""
        return other if issubclass(other, MetaTensor) else type(other.__name__, (MetaTensor, other), {})

    def is_contiguous(self, memory_format: Any = None) -> bool:
        return True

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        return _C.TensorBase.__new__(type(self), self).requires_grad_(self.requires_grad)

    def _class_off_meta(self) -> type:
        """Undoes `_class_with`."""
        kind = type(self)
        return kind.__bases__[-1] if kind is MetaTensor or kind.__bases__[:-1] == (MetaTensor,) else kind

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return leaf, (self._class_off_meta(), tuple(self.shape), self.dtype, self.requires_grad), vars(self) or None

    def __repr__(self) -> str:
        dtype = "" if self.dtype in (_C.get_default_dtype(), _types.DTYPES["int64"]) else f", dtype={self.dtype}"
        return (
            f"tensor(..., device='meta', size={tuple(self.shape)}{dtype}{', requires_grad=True' * self.requires_grad})"
        )


for _name in ("__array__", "__bool__", "__dlpack__", "backward", "cpu", "data_ptr", "item", "numpy", "tolist"):
    setattr(MetaTensor, _name, lambda *args, _name=_name, **kwargs: _no_values(_name))


def _like(x: Tensor, shape: Any = None) -> Tensor:
    element = _C.full((), math.nan if x.dtype.is_floating_point else 0, dtype=x.dtype, device="cpu")
    return _C.TensorBase.__new__(MetaTensor, element.expand(x.shape if shape is None else shape))


def leaf(cls: type, shape: tuple[int, ...], dtype: _types.dtype, requires_grad: bool) -> Tensor:
    """A meta tensor that is also of class `cls`."""
    kind: Any = MetaTensor if cls is Tensor else MetaTensor._class_with(cls)
    x: Tensor = _C.TensorBase.__new__(kind, _like(_C.empty(0, dtype=dtype, device="cpu"), shape))
    return x.requires_grad_(requires_grad)


def _zeros_for(x: Tensor) -> Tensor:
    if not x.is_meta:
        return x
    is_statistic = x.ndim < 2  # which batch norm writes, so its elements may not overlap
    return _C.zeros(x.shape if is_statistic else (), dtype=x.dtype, device="cpu").expand(x.shape)


def _is_meta_device(value: object) -> bool:
    return isinstance(value, str | _types.device) and str(value) == "meta"


def _on_cpu(arguments: Any) -> Any:
    return map_leaves(lambda x: "cpu" if _is_meta_device(x) else x, map_tensors(_zeros_for, arguments))


def create(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """The result of a call that names the meta device."""
    name, shape = function.__name__, None
    if name == "to":
        source = args[0]
        rest = [x.dtype if isinstance(x, Tensor) else x for x in args[1:]]
        example = function(
            _C.empty(0, dtype=source.dtype, device="cpu"), *_on_cpu(rest), **_on_cpu(kwargs) | {"memory_format": None}
        )
        if source.is_meta and example.dtype is source.dtype:
            return source
        return _like(example, source.shape).requires_grad_(_is_recorded(source) and example.is_floating_point())
    args, kwargs = _on_cpu((args, kwargs))
    kind, skipped = name.removeprefix("new_").removesuffix("_like"), int(name.startswith("new_"))
    if kind in _SIZED:  # An empty tensor gives the dtype, without memory or random draws.
        if name.endswith("_like"):
            shape, args = args[0].shape, (args[0].new_empty(0), *args[1:])
        elif "size" in kwargs:
            shape, kwargs["size"] = kwargs["size"], (0,)
        else:
            end = skipped + 1 if kind == "full" else len(args)
            shape, args = tuple(unpacked(args[skipped:end])), (*args[:skipped], (0,), *args[end:])
        if min(shape, default=0) < 0:
            raise RuntimeError(f"{name}: sizes cannot be negative, but got {shape}")
    return map_tensors(lambda x: _like(x, shape).requires_grad_(x.requires_grad), function(*args, **kwargs))


def _placed(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """A call that takes a device, and by default that of its meta argument."""
    source, *rest = args
    given = [*rest, kwargs.get("device")] if function.__name__ == "to" else [kwargs.get("device")]
    devices = [
        x.device if isinstance(x, Tensor) else x
        for x in given
        if type(x) is int or isinstance(x, str | _types.device | Tensor)
    ]
    if all(map(_is_meta_device, devices)):
        return create(function, args, kwargs)
    if function.__name__ == "to":
        _no_values("to")
    return function(_C.empty(source.shape, dtype=source.dtype, device="cpu"), *rest, **kwargs)


def _is_recorded(*tensors: Tensor) -> bool:
    return _C.is_grad_enabled() and any(x.requires_grad for x in tensors)


def _run_primitive(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    name, tensors = function.__name__, leaves_of((args, kwargs))
    if name in _RESHAPING_IN_PLACE:
        args[0].data = _like(function(*_on_cpu(args), **kwargs))
    if name in _IN_PLACE_OPERATORS or (name.endswith("_") and not name.endswith("__")):
        return args[0] if args[0].is_meta else _no_values(name)
    has_mask = name == "__getitem__" and any(x.is_meta and x.dtype.name == "bool" for x in tensors[1:])
    if name in _NEED_VALUES or has_mask or (name == "move_to" and not _is_meta_device(args[1])):
        _no_values(name)
    if name != "__getitem__" and any(x.ndim and not x.is_meta for x in tensors):
        raise RuntimeError(f"{name}: expected all tensors on one device, but some are on the meta device")
    keeps_shape = name in ("clone", "contiguous", "detach")
    result = args[0] if keeps_shape else function(*_on_cpu(args), **_on_cpu(kwargs))
    if not leaves_of(result) and result is not NotImplemented:
        _no_values(name)
    is_recorded = name != "detach" and _is_recorded(*tensors)
    return map_tensors(lambda x: _like(x).requires_grad_(is_recorded and x.is_floating_point()), result)
