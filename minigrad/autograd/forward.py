"""Forward mode as transforms of functions. One run gives a column of the Jacobian, and a batched run gives them all."""

from __future__ import annotations

import functools
from typing import Any

from minigrad import _C, ops
from minigrad._nests import leaves_of, map_tensors
from minigrad._tensor import Tensor
from minigrad.autograd.function_transforms import check_transposed, probe_like
from minigrad.autograd.levels import ForwardMode, Vmap, dense, in_reverse_if_alike
from minigrad.autograd.reverse import (
    Argnums,
    Function,
    Recorded,
    jacrev,
    matched,
    of_chosen,
    rebuilt,
    refuse_complex,
    split_aux,
    tensors_of,
)


def _push_forward(
    op: str, func: Function, point: Any, tangents: list[Tensor], has_aux: bool, strict: bool = False
) -> tuple[Any, list[Tensor], Any]:
    """The output, the tangent of each of its tensors, and the aux."""
    with ForwardMode():
        duals = [_C.make_dual(x, t) for x, t in zip(tensors_of(op, "primals", point), tangents, strict=True)]
        output, aux = split_aux(op, func(rebuilt(point, duals)), has_aux)
        pairs = [(_C.primal_of(y), _C.tangent_of(y)) for y in tensors_of(op, "function's results", output)]
        aux = map_tensors(lambda y: _C.primal_of(dense(op, y)), aux)
    if strict and any(t is None for _, t in pairs):
        raise RuntimeError(f"{op}: a result is independent of the primals, which strict=True does not allow")
    found: list[Tensor] = []
    for y, t in pairs:  # A rule may pass its tangent on as it is, but the caller may write to each result.
        is_shared = t is not None and any(_C.shares_memory(t, other) for other in tangents + found)
        found.append(ops.zeros_like(y) if t is None else t.clone() if is_shared else t)
    return rebuilt(output, [y for y, _ in pairs]), found, aux


def jvp(func: Function, primals: Any, tangents: Any, *, strict: bool = False, has_aux: bool = False) -> tuple[Any, ...]:
    """Returns `func(*primals)`, and its derivative along `tangents`, which are nested like the primals.

    It runs `func` once, and saves nothing. With `has_aux`, the aux comes third.
    """
    if not isinstance(primals, tuple):
        raise RuntimeError(
            f"jvp: primals must be a tuple, with an item for each argument, not {type(primals).__name__}"
        )
    directions = matched("jvp", "tangents", tangents, primals)

    def call(point: Any) -> Any:
        duals = leaves_of(point)
        versions = [x._version for x in duals]
        result = func(*point)
        for x, t, version in zip(duals, directions, versions, strict=True):
            if x._version != version and (x.stride(), x.dtype) == (t.stride(), t.dtype) and not t.requires_grad:
                overwritten.append((t, _C.tangent_of(x)))
        return result

    overwritten: list[tuple[Tensor, Tensor | None]] = []  # A write to a primal reaches its tangent, as in PyTorch.
    output, found, aux = _push_forward("jvp", call, primals, directions, has_aux, strict)
    for old, new in overwritten:
        if old is not new and not _C.is_transformed():
            old.copy_(ops.zeros_like(old) if new is None else _C.untaped(new))
    return output, rebuilt(output, found), *([aux] if has_aux else [])


def jacfwd(func: Function, argnums: Argnums = 0, has_aux: bool = False, *, randomness: str = "error") -> Function:
    """`jacrev` in forward mode, which costs about one run of `func` for each element of the arguments."""

    @functools.wraps(func, updated=())
    def jacobian(*args: Any, **kwargs: Any) -> Any:
        call, point = of_chosen("jacfwd", func, argnums, args, kwargs)
        inputs = tensors_of("jacfwd", "arguments to differentiate", point)
        sizes = [x.numel() for x in inputs]
        count = max(sum(sizes), 1)
        units = ops.eye(count, sum(sizes), dtype=inputs[0].dtype, device=inputs[0].device).split(sizes, 1)
        bases = [unit.reshape(count, *x.shape) for unit, x in zip(units, inputs, strict=True)]
        with Vmap(count, randomness):
            output, found, aux = _push_forward("jacfwd", call, point, [_C.batch(basis, 0) for basis in bases], has_aux)
            columns = [_C.unbatch(t, -1) for t in found]
            aux = map_tensors(_first_sample, aux)
        refuse_complex("jacfwd", inputs + columns)

        def blocks(joined: Tensor) -> Any:
            parts = joined[..., : sum(sizes)].split(sizes, -1) if len(sizes) > 1 or not sizes[0] else [joined]
            return rebuilt(point, [t.reshape(t.shape[:-1] + x.shape) for t, x in zip(parts, inputs, strict=True)])

        result = rebuilt(output, [blocks(joined) for joined in columns])
        return (result, aux) if has_aux else result

    return jacobian


def hessian(func: Function, argnums: Argnums = 0) -> Function:
    """A function that returns `func`'s second derivatives, as `jacfwd(jacrev(func))` does."""
    first = jacrev(func, argnums)
    reverse, forward = jacrev(first, argnums), jacfwd(first, argnums)

    @functools.wraps(func, updated=())
    def second(*args: Any, **kwargs: Any) -> Any:
        return in_reverse_if_alike(lambda: reverse(*args, **kwargs), lambda: forward(*args, **kwargs))

    return second


def _first_sample(x: Tensor) -> Any:
    if not _C.is_batched(x):
        return x
    samples = _C.unbatch(x, 0)
    return _C.call_outside_transform(lambda: samples[0])


def linearize(func: Function, *primals: Any) -> tuple[Any, Function]:
    """Returns `func(*primals)`, and a function that gives `jvp`'s derivative for any tangents without running it again.

    The backward pass is linear in its gradients. It is recorded once, and each call differentiates that record.
    Only a `func` that leaves the tape, as under `no_grad`, does run again.
    """
    call = in_reverse_if_alike(lambda: Recorded("linearize", lambda point: func(*point), primals, False), lambda: None)
    if call is None:
        point = map_tensors(lambda x: x.clone(), primals)
        return func(*primals), lambda *tangents: jvp(func, point, tangents)[1]
    outputs = [y if y.is_floating_point() or y.is_complex() else y.float() for y in call.outputs]
    backward = Recorded(
        "linearize",
        lambda seeds: call.pull_back(outputs, seeds, True, True),
        [ops.zeros_like(y) for y in outputs],
        False,
    )

    def push_forward(*tangents: Any) -> Any:
        directions = matched("linearize", "tangents", tangents, primals)
        is_recorded = _C.is_grad_enabled() and (call.is_nested or _C.is_on_tape(directions))
        return rebuilt(call.output, backward.pull_back(backward.outputs, directions, True, is_recorded))

    probes = [probe_like(x) for x in call.variables]
    check_transposed(
        "linearize", outputs, call.variables, probes, backward.pull_back(backward.outputs, probes, True, False)
    )
    return call.released(call.output), push_forward
