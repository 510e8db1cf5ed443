"""A custom Function under `vmap` and in forward mode. Each step handles the innermost transform, and applies a
Function again outside it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from minigrad import _C, _seam, ops
from minigrad._deferred import check_values
from minigrad._nests import leaves_of
from minigrad._tensor import Tensor
from minigrad.autograd.batching import map_with_dims
from minigrad.autograd.context import FunctionCtx
from minigrad.autograd.grad_mode import enable_grad
from minigrad.autograd.levels import Vmap, unrecorded

_TENSOR_LISTS = ("_to_save", "_for_forward", "_dirty", "_non_differentiable")  # of a FunctionCtx


class VmapInfo(NamedTuple):
    """What a Function's own `vmap` is told."""

    batch_size: int
    randomness: str


def _items(result: Any) -> tuple[Any, ...]:
    return result if isinstance(result, tuple) else (result,)


def is_users(cls: Any) -> bool:
    """Whether a Function comes from outside the library."""
    return not cls.__module__.startswith("minigrad.")


def _defines(base: Any, cls: Any, method: str) -> bool:
    return getattr(cls, method) is not getattr(base, method)


def _apply_outside(base: Any, cls: Any, arguments: Sequence[Any]) -> Any:
    return _C.call_outside_transform(lambda: base.apply.__func__(cls, *arguments))


def apply_transformed(base: Any, cls: Any, arguments: tuple[Any, ...]) -> Any:
    """`cls.apply(*arguments)` while a transform is open. `base` is the class Function."""
    if vmap := _C.innermost_vmap():
        return _apply_batched(base, cls, arguments, *vmap)
    tangents = [_C.tangent_of(x) if isinstance(x, Tensor) else None for x in arguments]
    if any(x.is_sparse and _C.tangent_of(x.entries) is not None for x in leaves_of(arguments)):
        raise NotImplementedError(f"{cls.__name__}: a sparse argument cannot have a tangent; pass its values")
    if all(t is None for t in tangents):
        return _apply_outside(base, cls, arguments)
    method = _with_own_jvp if _defines(base, cls, "jvp") else _with_transposed_backward
    result, found, written = _C.call_outside_transform(lambda: method(base, cls, arguments, tangents))
    items = list(_items(result))
    for i, (y, tangent) in enumerate(zip(items, found, strict=True)):
        if not isinstance(y, Tensor):
            continue
        is_argument = any(y is x for x in arguments)
        _C.set_tangent(y, tangent, is_argument)
        if i in written:
            items[i] = written[i].copy_(y)
        elif not is_argument and any(_C.shares_memory(x, y) for x in leaves_of(arguments)):
            _C.forbid_writes(y)  # A write to one would leave the other's tangent behind.
    return tuple(items) if isinstance(result, tuple) else items[0]


# vmap


def _hide(x: Any) -> Any:
    return _C.batch(x, 0) if isinstance(x, Tensor) else x


def _show(x: Any) -> Any:
    return _C.unbatch(x, 0) if isinstance(x, Tensor) else x


def _apply_batched(base: Any, cls: Any, arguments: Sequence[Any], level: int, size: int, randomness: str) -> Any:
    flags = [isinstance(x, Tensor) and _C.is_batched(x) for x in arguments]
    has_rule = _defines(base, cls, "vmap")  # which, as in PyTorch, may count on a mapped argument
    if not any(flags) and (has_rule or randomness != "different"):
        return _apply_outside(base, cls, arguments)
    physical = [_show(x) if flag else x for x, flag in zip(arguments, flags, strict=True)]
    versions = {id(p): (x, p._version) for x, p, flag in zip(arguments, physical, flags, strict=True) if flag}

    def hide(y: Any, dim: int | None = 0) -> Any:
        if id(y) in versions and y._version != versions[id(y)][1]:
            return versions[id(y)][0]  # an argument that was overwritten comes back as itself
        return _C.batch(y, dim) if isinstance(y, Tensor) and dim is not None else y

    if has_rule:
        in_dims = tuple(0 if flag else None for flag in flags)
        result, out_dims = _C.call_outside_transform(lambda: cls.vmap(VmapInfo(size, randomness), in_dims, *physical))
        return map_with_dims(hide, result, out_dims, "out_dims")
    result = _apply_outside(base, _batched_class(base, cls, flags, lambda: Vmap(size, randomness, level)), physical)
    return tuple(map(hide, result)) if isinstance(result, tuple) else hide(result)


def _batched_class(base: Any, cls: Any, flags: list[bool], reopened: Callable[[], Vmap]) -> Any:
    """A Function of all the samples, each of whose methods runs that of `cls` under the same `vmap` again."""

    def hidden(values: Sequence[Any], are_batched: Sequence[bool]) -> tuple[Any, ...]:
        return tuple(_hide(x) if flag else x for x, flag in zip(values, are_batched, strict=True))

    def forward(ctx: Any, *physical: Any) -> Any:
        ctx.inner = inner = FunctionCtx()
        inner.needs_input_grad = ctx.needs_input_grad
        with reopened():
            arguments = hidden(physical, flags)
            if _defines(base, cls, "setup_context"):
                result = cls.forward(*arguments)
                cls.setup_context(inner, arguments, result)
            else:
                result = cls.forward(inner, *arguments)
            shown = {id(y): _show(y) for y in _items(result)}
            kept = [x for name in _TENSOR_LISTS for x in getattr(inner, name)]
            shown |= {id(x): _show(x) for x in kept if x is not None and id(x) not in shown and _C.is_batched(x)}
        ctx.shapes = [x.shape if isinstance(x, Tensor) else None for x in arguments]
        ctx.are_batched = {
            name: [id(x) in shown and x is not None for x in getattr(inner, name)] for name in _TENSOR_LISTS
        }
        for name in _TENSOR_LISTS:
            setattr(ctx, name, tuple(shown.get(id(x), x) for x in getattr(inner, name)))
            setattr(inner, name, ())
        ctx.set_materialize_grads(inner._materializes)
        return tuple(shown[id(y)] for y in result) if isinstance(result, tuple) else shown[id(result)]

    def call(method: Callable[..., Any], ctx: Any, saved: Sequence[Any], name: str, values: Sequence[Any]) -> Any:
        ctx.inner._to_save = hidden(saved, ctx.are_batched[name])
        try:
            return method(ctx.inner, *values)
        finally:
            ctx.inner._to_save = ()

    def backward(ctx: Any, *gradients: Any) -> Any:
        saved = ctx.saved_tensors
        with reopened():
            result = call(cls.backward, ctx, saved, "_to_save", [_hide(g) for g in gradients])
            found = list(result) if isinstance(result, tuple | list) else [result]
            for i, (g, shape) in enumerate(zip(found, ctx.shapes, strict=False)):
                if isinstance(g, Tensor) and shape is not None:  # the engine sums the samples for a shared input
                    found[i] = _show(g if g.shape == shape else _C.sum_to(g, shape))
        return tuple(found)

    def jvp(ctx: Any, *tangents: Any) -> Any:
        name = "_for_forward" if ctx.are_batched["_for_forward"] else "_to_save"
        with reopened():
            return tuple(map(_show, _items(call(cls.jvp, ctx, ctx.saved_tensors, name, hidden(tangents, flags)))))

    methods = [forward, backward, *([jvp] if _defines(base, cls, "jvp") else [])]
    inherited = {"__module__": cls.__module__, "formula": cls.formula, "_copies_inputs": cls._copies_inputs}
    return type(cls.__name__, (base,), inherited | {f.__name__: staticmethod(f) for f in methods})


def for_each_sample(function: Callable[[Sequence[Any]], Sequence[Any]], values: Sequence[Any], size: int) -> list[Any]:
    """`function(values)` in a loop over the samples of the innermost `vmap`."""
    physical = [_show(x) for x in values]

    def loop() -> list[Any]:
        rows = [function([x if x is None else x[i] for x in physical]) for i in range(size)]
        return [None if column[0] is None else _C.stack(column) for column in zip(*rows, strict=True)]

    return [_hide(x) for x in _C.call_outside_transform(loop)]


# Forward mode

# The result, a tangent for each of its items, and by an item's position the argument that is yet to take its values.
_Pushed = tuple[Any, Sequence[Any], dict[int, Tensor]]


class _NumpyWatch(_seam.Interceptor):
    """Notices if values leave for NumPy or for lists, other than inside a Function, which accounts for that."""

    saw_values_leave = False

    def scope(self, scope: _seam.Scope, proceed: Callable[[_seam.Scope], Any]) -> Any:
        saw = self.saw_values_leave or scope.function in (_C.to_numpy, _C.TensorBase.tolist)
        result = proceed(scope)
        self.saw_values_leave = saw or (self.saw_values_leave and scope.kind != "function")
        return result


def _with_own_jvp(base: Any, cls: Any, arguments: Sequence[Any], tangents: list[Any]) -> _Pushed:
    # What `jvp` reads must have the history and the outer tangents of the real arguments and results.
    if _defines(base, cls, "setup_context"):
        ctx = FunctionCtx()
        result = base.apply.__func__(cls, *arguments)
        ctx.needs_input_grad = tuple(isinstance(x, Tensor) and x.requires_grad for x in arguments)
        cls.setup_context(ctx, arguments, result)
        for_forward, for_backward, constants = ctx._for_forward, ctx._to_save, ctx._non_differentiable
    else:
        seen: list[Any] = []

        def forward(ctx: Any, *inputs: Any) -> Any:
            output = cls.forward(ctx, *inputs)
            seen[:] = ctx, (*inputs, *_items(output)), ctx._for_forward, ctx._to_save, ctx._non_differentiable
            return output

        result = base.apply.__func__(type(cls.__name__, (cls,), {"forward": staticmethod(forward)}), *arguments)
        if not seen:  # its `vmap` ran in place of forward
            raise NotImplementedError(
                f"{cls.__name__} defines vmap and jvp, so it must fill its ctx in setup_context rather than in forward"
            )
        ctx, inside, *lists = seen
        seen.clear()
        real = {id(x): y for x, y in zip(inside, (*arguments, *_items(result)), strict=True)}
        for_forward, for_backward, constants = (tuple(real.get(id(x), x) for x in tensors) for tensors in lists)

    directions = tangents
    if ctx._materializes:
        tangents = [
            ops.zeros_like(x) if t is None and isinstance(x, Tensor) else t
            for x, t in zip(arguments, tangents, strict=True)
        ]
    # The tangent of a tensor that forward overwrote is the rule's to overwrite, but may be another tensor's too.
    tangents = [
        t.clone() if t is not None and any(x is y for y in _items(result)) else t
        for x, t in zip(arguments, tangents, strict=True)
    ]
    ctx._to_save = for_forward or for_backward
    try:
        with _NumpyWatch() as watch:
            found = _items(cls.jvp(ctx, *tangents))
    finally:
        ctx._to_save = ()
    if len(found) != len(_items(result)):
        raise RuntimeError(f"{cls.__name__}.jvp returned {len(found)} tangents for {len(_items(result))} results")
    if watch.saw_values_leave:
        found = base._last_derivative(f"{cls.__name__}.jvp, which leaves the tape", found, [*arguments, *tangents])
    found = tuple(None if any(y is c for c in constants) else t for y, t in zip(_items(result), found, strict=True))
    if is_users(cls) and _defines(base, cls, "backward"):
        _compare_rules(cls, ctx, for_backward, directions, _items(result), found)
    return result, found, {}


def _compare_rules(cls: Any, ctx: FunctionCtx, saved: Any, directions: Any, results: Any, tangents: Any) -> None:
    """The tangent of a gradient is found through `jvp`, which must be the transpose of `backward` for that."""
    waiting = [y for y in results if isinstance(y, Tensor) and y.grad_fn]
    if not waiting or not _C.is_grad_enabled():
        return
    probes = [probe_like(y) if isinstance(y, Tensor) else None for y in results]
    needs, ctx.needs_input_grad, ctx._to_save = ctx.needs_input_grad, tuple(v is not None for v in directions), saved
    try:
        with unrecorded():
            gradients = cls.backward(ctx, *probes)
    except RuntimeError:  # It cannot run on these tensors, as one in NumPy cannot on a batch.
        return
    finally:
        ctx.needs_input_grad, ctx._to_save = needs, ()

    def mark(differs: Tensor) -> None:
        if waiting and differs:
            refuse_tangents_of_gradients(waiting[0])

    gradients = gradients if isinstance(gradients, tuple | list) else [gradients]
    check_values(mark, _differs_from_transpose(probes, tangents, gradients, directions))
    waiting.clear()  # A plan keeps `mark`.


def refuse_tangents_of_gradients(y: Any) -> None:
    """Has forward mode raise if it differentiates a backward pass from `y`, as it does past any entry with a hook."""
    y.grad_fn.register_hook(lambda *gradients: None)


def _with_transposed_backward(base: Any, cls: Any, arguments: Sequence[Any], tangents: list[Any]) -> _Pushed:
    tensors = [x for x in arguments if isinstance(x, Tensor)]
    directions = [t for t in tangents if t is not None]
    records_result = _C.is_grad_enabled() and _C.is_on_tape(tensors)
    records_tangent = records_result or (_C.is_grad_enabled() and _C.is_on_tape(directions))
    variables = _C.variables([x for x, t in zip(arguments, tangents, strict=True) if t is not None], tensors, False)
    remaining = iter(variables)
    with enable_grad():  # Forward gets copies, since it may overwrite an argument, and a variable must stay as it is.
        copies = [x if t is None else next(remaining).clone() for x, t in zip(arguments, tangents, strict=True)]
        result = base.apply.__func__(cls, *copies)
    originals = {id(copy): x for copy, x in zip(copies, arguments, strict=True) if copy is not x}
    written = {i: originals[id(y)] for i, y in enumerate(_items(result)) if id(y) in originals}
    outputs = [y for y in _items(result) if isinstance(y, Tensor)]
    try:
        found = _C.push_forward(outputs, variables, directions, records_tangent)
    except RuntimeError as error:
        raise NotImplementedError(
            f"{cls.__name__} has no jvp, and its backward cannot stand in for one: {error}"
        ) from error
    check_transposed(cls.__name__, outputs, variables, directions, found)
    _C.retire(variables)
    items = [_C.untaped(y) if isinstance(y, Tensor) and not records_result else y for y in _items(result)]
    remaining_found = iter(found)
    each = [next(remaining_found) if isinstance(y, Tensor) else None for y in items]
    return tuple(items) if isinstance(result, tuple) else items[0], each, written


def probe_like(x: Tensor) -> Tensor:
    """Irregular values that draw on no generator, and are too small for a backward to clip."""
    return (ops.arange(x.numel(), device=x.device) * 2.4 + 1).sin().div(1024).to(x.dtype).view(x.shape)


def _differs_from_transpose(probes: Any, tangents: Any, gradients: Any, directions: Any) -> Tensor:
    """Whether u . (J v) = (J^T u) . v fails for any sample, given u, J v, J^T u and v."""
    with unrecorded():
        factors = [(u, t) for u, t in zip(probes, tangents, strict=True) if u is not None and t is not None]
        factors += [(-g, v) for g, v in zip(gradients, directions, strict=False) if g is not None and v is not None]
        terms = [a.conj() * b if a.is_complex() else a * b for a, b in factors]
        terms = [term.real if term.is_complex() else term for term in terms] or [ops.zeros(())]
        tolerance = max(ops.finfo(term.dtype).eps for term in terms) ** 0.5
        gap, scale = sum(term.sum() for term in terms), sum(term.abs().sum() for term in terms)
        differs: Tensor = _C.all_samples(abs(gap) > tolerance * scale).any()
    return differs


def check_transposed(
    name: str,
    outputs: Sequence[Tensor],
    inputs: Sequence[Tensor],
    directions: Sequence[Tensor],
    tangents: Sequence[Any],
) -> None:
    """Raises unless the tangents fit the backward pass, which they do not where it took its gradient off the tape."""

    def check(differs: Tensor) -> None:
        if differs:
            raise NotImplementedError(
                f"{name}: forward mode needs a Function to define jvp, unless its backward is linear in its gradients "
                "and written in tensor ops. This backward leaves the tape, as through NumPy, .data or detach()."
            )

    if used := [i for i, y in enumerate(outputs) if y.requires_grad]:
        probes = [probe_like(outputs[i]) for i in used]
        gradients = _C.run_backward([outputs[i] for i in used], probes, True, False, inputs, False)
        check_values(check, _differs_from_transpose(probes, [tangents[i] for i in used], gradients, directions))
