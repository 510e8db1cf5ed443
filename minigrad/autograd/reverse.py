"""Reverse mode as transforms of functions. One pass gives a row of the Jacobian, and a batched pass gives them all."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from minigrad import _C, ops
from minigrad._nests import leaves_of, map_leaves, map_tensors
from minigrad._tensor import Tensor
from minigrad.autograd.batching import check_chunk_size
from minigrad.autograd.levels import ReverseMode, dense

Argnums = int | tuple[int, ...]
Function = Callable[..., Any]


def tensors_of(op: str, role: str, nest: Any) -> list[Tensor]:
    """The leaves of a nest, which must all be tensors, and at least one."""
    leaves: list[Any] = []
    map_leaves(leaves.append, nest)
    for leaf in leaves or [nest]:
        if not isinstance(leaf, Tensor):
            raise RuntimeError(f"{op}: the {role} must be tensors, or nests of them, but got {type(leaf).__name__}")
        dense(op, leaf)
    return leaves


def rebuilt(nest: Any, tensors: Sequence[Any]) -> Any:
    """The nest, with these in place of its tensors."""
    remaining = iter(tensors)
    return map_tensors(lambda _: next(remaining), nest)


def matched(op: str, role: str, given: Any, nest: Any) -> list[Tensor]:
    """The tensors of `given`, which must have the form and the shapes of `nest`, in the order of that."""
    found: list[Tensor] = []
    try:
        map_leaves(lambda _, other: found.append(other), nest, given)
    except (KeyError, TypeError, ValueError):
        found = []
    shapes = [list(x.shape) for x in leaves_of(nest)]
    is_alike = isinstance(given, Tensor) == isinstance(nest, Tensor) and len(leaves_of(given)) == len(found)
    if not is_alike or [list(getattr(x, "shape", [None])) for x in found] != shapes:
        raise RuntimeError(f"{op}: the {role} must be nested like the tensors that they belong to, of shapes {shapes}")
    return [dense(op, x) for x in found]


def split_aux(op: str, result: Any, has_aux: bool) -> tuple[Any, Any]:
    """(output, aux)"""
    if has_aux and not (isinstance(result, tuple) and len(result) == 2):
        raise RuntimeError(f"{op}: with has_aux, the function must return a tuple (output, aux)")
    return result if has_aux else (result, None)


def of_chosen(op: str, func: Function, argnums: Argnums, args: Any, kwargs: Any) -> tuple[Function, Any]:
    """`func` as a function of one nest, and that nest: the argument or the tuple of them that `argnums` names."""
    positions = (argnums,) if isinstance(argnums, int) else argnums
    if not all(-len(args) <= i < len(args) for i in positions) or len({i % len(args) for i in positions}) < len(
        positions
    ):
        raise RuntimeError(f"{op}: argnums={argnums} must name different ones of the {len(args)} positional arguments")

    def call(chosen: Any) -> Any:
        arguments = list(args)
        for i, value in zip(positions, (chosen,) if isinstance(argnums, int) else chosen, strict=True):
            arguments[i] = value
        return func(*arguments, **kwargs)

    return call, args[argnums] if isinstance(argnums, int) else tuple(args[i] for i in argnums)


def _released(y: Any) -> Any:
    if y.is_sparse:
        return y.with_entries(_released(y.entries))
    return y if _C.is_grad_enabled() and _C.needs_tape([y]) else _C.untaped(y)


class Recorded:
    """One call of a function on variables of its own.

    What it gives stays on the tape only if it depends on something else that requires a gradient, so calls nest.
    """

    def __init__(self, op: str, func: Function, point: Any, has_aux: bool) -> None:
        was_recording = _C.is_grad_enabled()
        self.point, self.variables = point, _C.variables(tensors_of(op, "arguments to differentiate", point), (), True)
        self.level = ReverseMode()
        _C.set_grad_enabled(True)
        try:
            with self.level:
                self.output, self.aux = split_aux(op, func(rebuilt(point, self.variables)), has_aux)
        finally:
            _C.set_grad_enabled(was_recording)
            _C.retire(self.variables)
        self.outputs = tensors_of(op, "function's results", self.output)
        self.is_nested = was_recording and _C.needs_tape(self.outputs)

    def released(self, nest: Any) -> Any:
        """The output or the aux, for the caller."""
        return map_tensors(_released, nest)

    def pull_back(
        self, outputs: Sequence[Tensor], gradients: Sequence[Any], retain: bool, create: bool, rows: int | None = None
    ) -> list[Tensor]:
        """The variables' gradients. With `rows`, those and the given ones have that leading dimension."""
        used = [i for i, y in enumerate(outputs) if y.requires_grad]
        roots, given = [outputs[i] for i in used], [gradients[i] for i in used]
        with self.level:
            found = _C.run_backward(roots, given, retain or create, create, self.variables, False, rows is not None)
        leading = () if rows is None else (rows,)
        return [x.new_zeros(leading + x.shape) if g is None else g for x, g in zip(self.variables, found, strict=True)]


def grad_and_value(func: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """A function that returns the gradient of `func`'s scalar result for the arguments `argnums`, and that result.

    An argument may be a nest of dicts, lists and tuples. With `has_aux`, `func` returns (scalar, anything).
    """

    @functools.wraps(func, updated=())
    def both(*args: Any, **kwargs: Any) -> Any:
        call, gradient = _gradient(func, argnums, has_aux, args, kwargs)
        return gradient, call.released((call.output, call.aux) if has_aux else call.output)

    return both


def grad(func: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """`grad_and_value` without the value. With `has_aux` it returns (gradient, anything)."""

    @functools.wraps(func, updated=())
    def only_gradient(*args: Any, **kwargs: Any) -> Any:
        call, gradient = _gradient(func, argnums, has_aux, args, kwargs)
        return (gradient, call.released(call.aux)) if has_aux else gradient

    return only_gradient


def _gradient(func: Function, argnums: Argnums, has_aux: bool, args: Any, kwargs: Any) -> tuple[Recorded, Any]:
    call = Recorded("grad", *of_chosen("grad", func, argnums, args, kwargs), has_aux)
    if not isinstance(call.output, Tensor) or call.output.ndim:
        shapes = [list(y.shape) for y in call.outputs]
        raise RuntimeError(f"grad: the function must return one 0-d tensor, but gave shapes {shapes}; see jacrev")
    return call, rebuilt(call.point, call.pull_back(call.outputs, [None], has_aux, call.is_nested))


def vjp(func: Function, *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """Returns `func(*primals)`, and a function that multiplies gradients of that by the Jacobian, from the left.

    The second gives a tuple, with a gradient for each of the primals. With `has_aux`, the aux comes third.
    """
    call = Recorded("vjp", lambda point: func(*point), primals, has_aux)

    def pull_back(cotangents: Any, retain_graph: bool = True, create_graph: bool | None = None) -> Any:
        gradients = matched("vjp", "cotangents", cotangents, call.output)
        if create_graph is None:
            create_graph = _C.is_grad_enabled() and (call.is_nested or _C.is_on_tape(gradients))
        return rebuilt(primals, call.pull_back(call.outputs, gradients, retain_graph, create_graph))

    return call.released(call.output), pull_back, *([call.released(call.aux)] if has_aux else [])


def jacobian_rows(y: Tensor, chunk_size: int | None, pull_back: Callable[[Tensor, int | None], Any]) -> list[Tensor]:
    """Each variable's block of the Jacobian, with a row for each element of `y`, from `pull_back(units, rows)`."""
    count = y.numel()
    if count == 1:
        return list(pull_back(y.new_ones(y.shape), None))
    chunks, places = [], ops.arange(count, device=y.device)
    for rows in places.split(chunk_size or count):
        units = (rows.unsqueeze(1) == places).to(y.dtype).view(len(rows), *y.shape)
        chunks.append([g[None] for g in pull_back(units[0], None)] if len(rows) == 1 else pull_back(units, len(rows)))
    return list(chunks[0]) if len(chunks) == 1 else [_C.cat(parts) for parts in zip(*chunks, strict=True)]


def jacrev(func: Function, argnums: Argnums = 0, *, has_aux: bool = False, chunk_size: int | None = None) -> Function:
    """`grad` for results of any shape: each block has the result's dimensions and then the argument's.

    It costs about one backward pass for each element of the result, `chunk_size` of them at a time.
    """
    check_chunk_size("jacrev", chunk_size)

    @functools.wraps(func, updated=())
    def jacobian(*args: Any, **kwargs: Any) -> Any:
        call = Recorded("jacrev", *of_chosen("jacrev", func, argnums, args, kwargs), has_aux)
        refuse_complex("jacrev", [*call.variables, *call.outputs])

        def blocks(y: Tensor) -> Any:
            if not y.numel():
                return map_tensors(lambda x: x.new_zeros(y.shape + x.shape), call.point)
            found = jacobian_rows(y, chunk_size, lambda g, rows: call.pull_back([y], [g], True, call.is_nested, rows))
            return rebuilt(
                call.point, [g.reshape(y.shape + x.shape) for g, x in zip(found, call.variables, strict=True)]
            )

        result = map_tensors(blocks, call.output)
        return (result, call.released(call.aux)) if has_aux else result

    return jacobian


def refuse_complex(op: str, tensors: Sequence[Tensor]) -> None:
    """One matrix cannot hold the derivatives of a complex function that is not analytic."""
    if any(x.is_complex() for x in tensors):
        raise RuntimeError(f"{op}: expected real tensors; pass complex ones through view_as_real")
