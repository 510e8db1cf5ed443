"""Ops whose forward and derivative are written in Python."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from minigrad import _C, _seam
from minigrad._seam import scoped
from minigrad._tensor import Tensor
from minigrad.autograd.context import FunctionCtx as FunctionCtx
from minigrad.autograd.function_transforms import apply_transformed, for_each_sample, is_users
from minigrad.autograd.levels import modes_may_differ, unrecorded
from minigrad.ops.unsigned import UnsignedTensor


class Function:
    """An op with a derivative of your own. Define `forward` and `backward` as static methods, and call `apply`.

    Forward is either `forward(ctx, *args)`, or `forward(*args)` beside `setup_context(ctx, inputs, output)`. Backward
    takes a gradient for each result, and returns one for each argument, or None. The study tools show `formula`.

    If both are written in tensor ops, it works under every transform. If not, it also needs `jvp` and `vmap`.
    """

    formula = ""
    generate_vmap_rule = False  # changes nothing: a Function without `vmap` is batched op by op
    _copies_inputs = False  # that forward returns, where the caller cannot know of the Function and so may write

    @staticmethod
    def forward(*args: Any, **kwargs: Any) -> Any:
        """Computes the results. The ops in it are not recorded."""
        raise NotImplementedError("a Function must define forward")

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> Any:
        """Fills `ctx`, for a forward that does not take it."""
        raise NotImplementedError("this Function does not define setup_context")

    @staticmethod
    def backward(*args: Any) -> Any:
        """`backward(ctx, *grad_outputs)` gives the arguments' gradients. Tensor ops in it can be differentiated."""
        raise NotImplementedError("a Function must define backward to be differentiated")

    @staticmethod
    def jvp(ctx: Any, *grad_inputs: Any) -> Any:
        """Gives the results' tangents from those of the arguments. By default they follow from `backward`."""
        raise NotImplementedError("this Function does not define jvp")

    @staticmethod
    def vmap(info: Any, in_dims: tuple[int | None, ...], *args: Any) -> Any:
        """Gives (results, out_dims) for `info.batch_size` samples, which each argument has along its `in_dims`."""
        raise NotImplementedError("this Function does not define vmap")

    @staticmethod
    def _last_derivative(culprit: str, values: Sequence[Any], sources: Sequence[Any]) -> Any:
        """The values, which raise if they are differentiated with respect to the sources."""
        return _NotDifferentiableAgain.apply(culprit, len(values), *values, *sources)

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "vjp" in vars(cls) and "backward" not in vars(cls):  # its other name
            cls.backward = vars(cls)["vjp"]  # type: ignore[method-assign]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise RuntimeError(f"call {type(self).__name__}.apply(...), not an instance of the class")

    @classmethod
    @scoped("function")
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        """Runs forward, and puts the op on the tape."""
        takes_ctx = cls.setup_context is Function.setup_context
        arguments = _positional(cls, takes_ctx, args, kwargs) if kwargs or not takes_ctx else args
        if cls.jvp is not Function.jvp and is_users(cls):
            modes_may_differ()
        if _C.is_transformed():
            return apply_transformed(Function, cls, arguments)
        inputs = [x if isinstance(x, _C.TensorBase) else None for x in arguments]
        ctx = FunctionCtx()
        ctx.needs_input_grad = tuple([x is not None and x.requires_grad for x in inputs])
        result = run_forward(cls, ctx, takes_ctx, arguments)
        is_tuple = isinstance(result, tuple)
        hears_subclasses = _C.hear_subclasses(False)  # whose views would come between the results and the tape
        try:
            results = _record(cls, ctx, inputs, result if is_tuple else (result,))
        finally:
            _C.hear_subclasses(hears_subclasses)
        for i, y in enumerate(result if is_tuple else (result,)):
            if type(results[i]) is not type(y) and _seam.overriding([y]):
                results[i] = results[i].as_subclass(type(y))
        return tuple(results) if is_tuple else results[0]


_signature = functools.lru_cache(inspect.signature)


def _positional(cls: type[Function], takes_ctx: bool, args: Any, kwargs: Any) -> tuple[Any, ...]:
    bound = _signature(cls.forward).bind(*[None] * takes_ctx, *args, **kwargs)
    bound.apply_defaults()
    if bound.kwargs:
        raise TypeError(f"{cls.__name__}.apply cannot take the keyword-only arguments {list(bound.kwargs)}")
    return bound.args[takes_ctx:]


@scoped("forward")
def run_forward(cls: type[Function], ctx: FunctionCtx, takes_ctx: bool, arguments: tuple[Any, ...]) -> Any:
    """The user's own code. The study tools take whatever happens in here as one op."""
    with unrecorded():
        if takes_ctx:
            return cls.forward(ctx, *arguments)
        result = cls.forward(*arguments)
        cls.setup_context(ctx, arguments, result)
        return result


@scoped("backward")
def _run_backward(cls: type[Function], ctx: FunctionCtx, gradients: Sequence[Tensor | None]) -> Any:
    return cls.backward(ctx, *gradients)


def _is_among(tensor: object, tensors: Sequence[object]) -> bool:
    return any(tensor is other for other in tensors)


def _record(cls: type[Function], ctx: FunctionCtx, inputs: list[Any], returned: tuple[Any, ...]) -> list[Any]:
    """Gives the results their history. Afterwards `ctx` holds none of them, which would make a cycle."""
    name, to_save, dirty, constants = cls.__name__, ctx._to_save, ctx._dirty, ctx._non_differentiable
    ctx._to_save = ctx._for_forward = ctx._dirty = ctx._non_differentiable = ()
    if not all(_is_among(x, inputs) and _is_among(x, returned) for x in dirty):
        raise RuntimeError(f"{name}: a tensor given to mark_dirty must be both an input and a result of forward")

    is_recorded = _C.is_grad_enabled() and any(ctx.needs_input_grad)
    results = list(returned)
    outputs: list[Any] = [None] * len(returned)  # the tensors that get the entry as their history
    stand_ins, views = {}, []
    for i, y in enumerate(returned):
        if not isinstance(y, _C.TensorBase) or type(y) is UnsignedTensor:
            continue
        if isinstance(y, Tensor) and y.is_sparse:
            if is_recorded and not _is_among(y, constants):
                raise NotImplementedError(f"{name}: a sparse result cannot be differentiated; return its values")
            continue
        if _is_among(y, dirty):
            outputs[i] = stand_ins[id(y)] = _C.mark_written(name, returned[i])
            continue
        is_input = _is_among(y, inputs)
        has_gradient = is_recorded and (y.is_floating_point() or y.is_complex()) and not _is_among(y, constants)
        if has_gradient and any(x is not None and _C.may_overlap(x, returned[i]) for x in inputs):
            if cls._copies_inputs:
                results[i] = y.detach().clone()
            else:  # The tape could not follow a write to one into the other, and refuses writes to a view made so.
                views.append(y.detach())
                with unrecorded():
                    results[i] = y.detach().requires_grad_().view(y.shape)
        elif is_input or y.requires_grad or y._base is not None or _is_among(y, returned[:i]):
            results[i] = y.detach()
        if not _is_among(y, constants):
            outputs[i] = results[i]
            if not is_input:
                stand_ins.setdefault(id(y), results[i])

    if is_recorded:
        ctx._is_saved = tuple([x is not None and not x.is_sparse and type(x) is not UnsignedTensor for x in to_save])
        ctx._held = tuple([x for i, x in enumerate(to_save) if not ctx._is_saved[i]])
        saved = [stand_ins.get(id(x), x) for i, x in enumerate(to_save) if x is not None and ctx._is_saved[i]]
        sources = [x.entries if x is not None and x.is_sparse else x for x in inputs]
        formula = cls.formula or f"the code of {name}.backward(ctx, g)"
        _C.record_custom(name, formula, sources, outputs, saved, _Rule(cls, ctx, inputs, returned, views))
        for x in dirty:
            _C.continue_history(x, stand_ins[id(x)])
    return results


class _Rule:
    """What the engine calls: it adapts a Function's backward."""

    def __init__(
        self, cls: type[Function], ctx: FunctionCtx, inputs: list[Any], results: tuple[Any, ...], views: list[Any]
    ) -> None:
        self.cls, self.ctx = cls, ctx
        self.views = [(y, y._version) for y in views]  # the results that share an input's memory
        self.is_tensor = [x is not None for x in inputs]
        self.sparse_inputs = {i: x for i, x in enumerate(inputs) if x is not None and x.is_sparse}
        self.signatures = [
            (y.shape, y.dtype, y.device) if isinstance(y, _C.TensorBase) and type(y) is not UnsignedTensor else None
            for y in results
        ]

    def backward(self, gradients: Sequence[Tensor | None]) -> Sequence[Any]:
        """A backward that cannot take a batch of gradients, as one in NumPy cannot, takes them one by one."""
        try:
            result = _run_backward(self.cls, self.ctx, gradients)
        except NotImplementedError:
            if not (vmap := _C.innermost_vmap()):
                raise
            return for_each_sample(self.backward, gradients, vmap[1])
        return result if isinstance(result, tuple | list) else (result,)

    def for_engine(self, i: int, gradient: Any) -> Any:
        """The engine takes dense gradients, and knows a sparse input by its entries."""
        if i in self.sparse_inputs:
            return self.sparse_inputs[i].at_entries(gradient)
        return gradient.to_dense() if getattr(gradient, "is_sparse", False) else gradient

    def __call__(self, entry: _C.Entry, gradients: Sequence[Tensor | None], needed: Sequence[bool]) -> Sequence[Any]:
        ctx, count = self.ctx, len(self.is_tensor)
        for y, version in self.views:
            if y._version != version:
                raise RuntimeError(
                    f"{entry.op} returned a view of its input, which has since been modified by an inplace operation. "
                    "Return a clone() from forward."
                )
        if ctx._materializes:
            gradients = [
                _C.full(like[0], 0, like[1], like[2]) if g is None and like else g
                for g, like in zip(gradients, self.signatures, strict=True)
            ]
        outer, ctx._entry = ctx._entry, entry
        try:
            found = self.backward(gradients)
        finally:
            ctx._entry = outer
        for i, (gradient, is_tensor) in enumerate(zip(found, self.is_tensor, strict=False)):
            if gradient is not None and not is_tensor:
                raise RuntimeError(f"{entry.op}.backward returned a gradient for argument {i}, which is not a tensor")
        found = [g if g is None else self.for_engine(i, g) for i, g in enumerate(found)]
        return found[:count] if all(extra is None for extra in found[count:]) else found


class _NotDifferentiableAgain(Function):
    """Passes on the first `count` tensors, and raises if a later pass differentiates them."""

    _copies_inputs = True

    @staticmethod
    def forward(ctx: Any, name: str, count: int, *tensors: Any) -> Any:
        ctx.name = name
        return tensors[:count]

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> Any:
        raise RuntimeError(f"trying to differentiate twice {ctx.name}")


def once_differentiable(fn: Callable[..., Any]) -> Callable[..., Any]:
    """For a backward that leaves the tape, say for NumPy: a second derivative then raises instead of being wrong."""

    @functools.wraps(fn)
    def backward(ctx: FunctionCtx, *gradients: Any) -> Any:
        with unrecorded():
            result = fn(ctx, *gradients)
        if not _C.is_grad_enabled():
            return result
        found = result if isinstance(result, tuple) else (result,)
        culprit = f"{fn.__qualname__}, which was marked with @once_differentiable"
        return Function._last_derivative(culprit, found, [*gradients, *ctx.saved_tensors])

    return backward
