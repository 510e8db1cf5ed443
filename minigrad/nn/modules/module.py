"""The base class of all layers and models."""

from __future__ import annotations

import textwrap
from collections.abc import Callable
from typing import Any, ClassVar, Self

from minigrad import ops
from minigrad._tensor import Tensor
from minigrad.autograd.grad_mode import no_grad
from minigrad.nn.modules.hooks import ModuleCall
from minigrad.nn.modules.hooks import register_module_forward_hook as register_module_forward_hook
from minigrad.nn.modules.hooks import register_module_forward_pre_hook as register_module_forward_pre_hook
from minigrad.nn.modules.hooks import register_module_full_backward_hook as register_module_full_backward_hook
from minigrad.nn.modules.hooks import register_module_full_backward_pre_hook as register_module_full_backward_pre_hook
from minigrad.nn.modules.state import IncompatibleKeys, ModuleState
from minigrad.nn.modules.tree import ModuleTree
from minigrad.nn.modules.utils import DeviceLike
from minigrad.nn.parameter import Parameter, is_lazy

_IncompatibleKeys = IncompatibleKeys


class Module(ModuleCall, ModuleState):
    """A function with parameters. Subclass it, create layers in `__init__`, and use them in `forward`.

    Parameters and modules that are assigned to attributes are registered: `parameters()`, `state_dict()` and `to()`
    reach all of them.
    """

    _repr_fields: ClassVar[tuple[str, ...]] = ()  # the attributes that `extra_repr` shows
    __constants__: ClassVar[list[str]] = []  # for TorchScript; subclasses extend their bases'
    call_super_init = False  # whether `__init__` goes on to the bases that come after Module

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if (args or kwargs) and not self.call_super_init:
            given = ", ".join([*map(repr, args), *(f"{name}=" for name in kwargs)])
            raise TypeError(f"{type(self).__name__}.__init__() got unexpected arguments: {given}")
        self.training = True
        ModuleState.__init__(self)
        ModuleCall.__init__(self)
        if self.call_super_init:
            super(ModuleTree, self).__init__(*args, **kwargs)

    def __setstate__(self, state: dict[str, Any]) -> None:
        is_pytorchs = "_forward_hooks" in state and "_hooked" not in state
        super().__setstate__(self._from_pytorchs_state(state) if is_pytorchs else state)

    def _from_pytorchs_state(self, state: dict[str, Any]) -> dict[str, Any]:
        """The attributes of a module that PyTorch pickled whole, with minigrad's bookkeeping in place of its own."""
        if any("_hooks" in name and x for name, x in state.items() if name.startswith(("_forward", "_backward"))):
            raise NotImplementedError(f"its {type(self).__name__} has PyTorch's hooks; save its state_dict() instead")
        return vars(Module()) | {name: x for name, x in state.items() if "_hook" not in name or name[0] != "_"}

    def train(self, mode: bool = True) -> Self:
        """Sets `training` here and below. Layers such as dropout and batch norm act on it."""
        if not isinstance(mode, bool):
            raise ValueError(f"train() expects True or False, but got {mode!r}")
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        """The same as `train(False)`."""
        return self.train(False)

    def apply(self, fn: Callable[[Module], object]) -> Self:
        """Calls `fn` on every module of the tree, children first."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Unfreezes or freezes all parameters."""
        for parameter in self.parameters():
            parameter.requires_grad_(requires_grad)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drops all parameters' gradients, or fills them with zeros."""
        for parameter in self.parameters():
            if set_to_none:
                parameter.grad = None
            elif parameter.grad is not None:
                parameter.grad.detach_().zero_()

    def to(self, *args: Any, memory_format: str | None = None, **kwargs: Any) -> Self:
        """Moves or casts parameters and buffers in place. Takes what `Tensor.to` takes.

        Integers are never cast, and `memory_format` applies to tensors with four dimensions.
        """

        def probe(like: Tensor) -> Tensor:
            return like.new_empty(0, dtype=ops.float32).to(*args, **kwargs)

        def convert(x: Tensor) -> Tensor:
            if not x.is_floating_point() and not (x.is_complex() and example.is_complex()):
                return x.to(probe(x).device)
            return x.to(*args, memory_format=memory_format if x.ndim == 4 else None, **kwargs)

        if not (example := probe(ops.empty(0, device="cpu"))).dtype.to_real().is_floating_point:
            raise TypeError(f"Module.to() only accepts floating point or complex dtypes, but got {example.dtype}")
        return self._apply(convert)

    def cpu(self) -> Self:
        """Moves parameters and buffers to the CPU."""
        return self._apply(lambda x: x.cpu())

    def cuda(self, device: Any = None) -> Self:
        """Moves parameters and buffers to the GPU."""
        return self._apply(lambda x: x.cuda(device))

    def float(self) -> Self:
        """Casts floating point parameters and buffers to float32."""
        return self.to(ops.float32)

    def double(self) -> Self:
        """Casts floating point parameters and buffers to float64."""
        return self.to(ops.float64)

    def half(self) -> Self:
        """Casts floating point parameters and buffers to float16."""
        return self.to(ops.float16)

    def bfloat16(self) -> Self:
        """Casts floating point parameters and buffers to bfloat16."""
        return self.to(ops.bfloat16)

    def to_empty(self, *, device: DeviceLike, recurse: bool = True) -> Self:
        """Gives parameters and buffers new memory on `device`, with arbitrary values: the way off the meta device."""
        return self._apply(lambda x: ops.empty_like(x, device=device), recurse)

    def share_memory(self) -> Self:
        """Moves parameters and buffers to memory that other processes can write."""
        return self._apply(lambda x: x.share_memory_())

    def type(self, dst_type: Any) -> Self:
        """Casts all parameters and buffers, integer ones too."""
        return self._apply(lambda x: x.type(dst_type))

    def compile(self, **options: Any) -> None:
        """Does nothing: see `minigrad.compile`."""

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        for child in self.children() if recurse else ():
            child._apply(fn)
        for name, parameter in self._parameters.items():
            if parameter is None:
                continue
            if is_lazy(parameter):
                parameter.data = fn(parameter.data)
                continue
            # The parameter and its gradient keep their identity, because optimizers hold them.
            gradient = parameter.grad
            with no_grad():
                if (converted := fn(parameter)) is parameter:
                    continue
                if converted.is_meta or parameter.is_meta:  # another class of tensor, so another object
                    self._parameters[name] = Parameter(converted, parameter.requires_grad)
                    continue
                parameter.grad = None
                parameter.data = converted
                if gradient is not None:
                    gradient.data = fn(gradient)
                    parameter.grad = gradient
        for name, buffer in self._buffers.items():
            if is_lazy(buffer):
                buffer.data = fn(buffer.data)
            elif buffer is not None:
                setattr(self, name, fn(buffer))
        return self

    def extra_repr(self) -> str:
        """The settings that `repr` shows between the brackets. Subclasses may override it."""
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in self._repr_fields)

    def _get_name(self) -> str:
        return type(self).__name__

    def _child_lines(self) -> list[str]:
        return [f"({name}): {child!r}" for name, child in self._modules.items()]

    def __repr__(self) -> str:
        settings, children = self.extra_repr().splitlines(), self._child_lines()
        if len(settings) <= 1 and not children:
            return f"{self._get_name()}({''.join(settings)})"
        body = textwrap.indent("\n".join(settings + children), "  ")
        return f"{self._get_name()}(\n{body}\n)"


def _addindent(text: str, spaces: int) -> str:
    """Indents all lines but the first. Scripts that print their own summaries import it."""
    return text.replace("\n", "\n" + " " * spaces)
