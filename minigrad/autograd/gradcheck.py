"""Checking gradients against finite differences, element by element."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from minigrad import _C, ops
from minigrad._tensor import Tensor
from minigrad.autograd.batching import vmap
from minigrad.autograd.engine import grad
from minigrad.autograd.grad_mode import enable_grad
from minigrad.autograd.levels import ForwardMode

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from minigrad._tensor import Tensor


class GradcheckError(RuntimeError):
    """A gradient differs from its finite difference."""


@enable_grad()
def gradcheck(
    func: Callable[..., Any],
    inputs: Any,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
    nondet_tol: float = 0.0,
    check_undefined_grad: bool = True,
    check_grad_dtypes: bool = False,
    check_batched_grad: bool = False,
    check_batched_forward_grad: bool = False,
    check_forward_ad: bool = False,
    check_backward_ad: bool = True,
    fast_mode: bool = False,
    masked: bool | None = None,
) -> bool:
    """Compares the whole Jacobian of `func(*inputs)` with central differences, for each input that needs a gradient.

    Use float64. A mismatch raises GradcheckError, which names the input, the element and both values; or returns False
    if `raise_exception` is off. Two backward passes must also agree to within `nondet_tol`. The engine itself sees to
    undefined gradients and dtypes, and `fast_mode` runs the full check. The other
    `check_` options also find the Jacobian in forward mode, or with all of its rows or columns in one batch.
    """
    checks = _Checks(check_backward_ad, check_batched_grad, check_forward_ad, check_batched_forward_grad)
    checks.validate("gradcheck", masked)
    arguments = _as_tuple(inputs)
    names = [f"input {i}" for i in range(len(arguments))]
    problems = _problems(func, arguments, names, "output {}".format, eps, atol, rtol, nondet_tol, checks)
    return _verdict("gradcheck", problems, raise_exception)


@enable_grad()
def gradgradcheck(
    func: Callable[..., Any],
    inputs: Any,
    grad_outputs: Any = None,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    gen_non_contig_grad_outputs: bool = False,
    raise_exception: bool = True,
    nondet_tol: float = 0.0,
    check_undefined_grad: bool = True,
    check_grad_dtypes: bool = False,
    check_batched_grad: bool = False,
    check_fwd_over_rev: bool = False,
    check_rev_over_rev: bool = True,
    fast_mode: bool = False,
    masked: bool = False,
) -> bool:
    """`gradcheck` of the backward pass of `func`, in its inputs and in `grad_outputs`, which are random by default."""
    checks = _Checks(check_rev_over_rev, check_batched_grad, check_fwd_over_rev, False)
    checks.validate("gradgradcheck", masked)
    arguments = _as_tuple(inputs)
    varied = _varied(arguments)
    if grad_outputs is None:
        random = np.random.default_rng(0)
        pairs = [
            y.new_tensor(random.uniform(-1, 1, (*y.shape, 2))) for y in _outputs(func, arguments) if y.requires_grad
        ]
        grad_outputs = [
            (g[..., 0] if gen_non_contig_grad_outputs else g[..., 0].clone()).requires_grad_() for g in pairs
        ]
    cotangents = tuple(map(_real, _as_tuple(grad_outputs)))

    def gradients(*values: Any) -> Any:
        outputs = [y for y in _outputs(func, values[: len(arguments)]) if y.requires_grad]
        return grad(
            outputs, [values[i] for i in varied], values[len(arguments) :], create_graph=True, materialize_grads=True
        )

    names = [f"input {i}" for i in range(len(arguments))] + [f"grad_outputs[{i}]" for i in range(len(cotangents))]
    problems = _problems(
        gradients,
        arguments + cotangents,
        names,
        lambda i: f"input {varied[i]}'s gradient",
        eps,
        atol,
        rtol,
        nondet_tol,
        checks,
    )
    return _verdict("gradgradcheck", problems, raise_exception)


class _Checks(NamedTuple):
    """The ways to find a Jacobian that are compared with finite differences."""

    backward: bool
    batched_backward: bool
    forward_mode: bool
    batched_forward_mode: bool

    def validate(self, op: str, masked: bool | None) -> None:
        if masked:
            raise NotImplementedError(f"{op}: masked is not supported")
        if not (self.backward or self.forward_mode):
            raise ValueError(f"{op}: at least one of reverse mode and forward mode must be checked")


def _verdict(op: str, problems: Iterator[str], raise_exception: bool) -> bool:
    problem = next(problems, None)
    if problem and raise_exception:
        raise GradcheckError(f"{op}: {problem}")
    return problem is None


def _as_tuple(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, list | tuple) else (value,)


def _varied(arguments: tuple[Any, ...]) -> list[int]:
    if varied := [i for i, x in enumerate(arguments) if isinstance(x, _C.TensorBase) and x.requires_grad]:
        return varied
    raise ValueError("gradcheck: at least one input must be a tensor with requires_grad=True")


def _outputs(func: Callable[..., Any], arguments: tuple[Any, ...]) -> list[Tensor]:
    if outputs := [_real(y) for y in _as_tuple(func(*arguments)) if isinstance(y, Tensor)]:
        return outputs
    raise TypeError("gradcheck: the function must return a tensor or a tuple of tensors")


def _real(x: Tensor) -> Tensor:
    """A complex number is checked as a pair of real ones."""
    return _C.view_as_real(x) if x.is_complex() else x


def _flat(x: Tensor) -> NDArray[np.float64]:
    return np.array(_real(x).numpy(force=True), dtype=np.float64).ravel()


def _problems(
    func: Callable[..., Any],
    arguments: tuple[Any, ...],
    names: list[str],
    output_name: Callable[[int], str],
    eps: float,
    atol: float,
    rtol: float,
    nondet_tol: float,
    checks: _Checks,
) -> Iterator[str]:
    varied = _varied(arguments)
    inputs = [arguments[i] for i in varied]
    for i, x in zip(varied, inputs, strict=True):
        if _real(x).dtype != ops.float64:
            warnings.warn(f"gradcheck: {names[i]} is {x.dtype}; finite differences need float64", stacklevel=2)
        if any(stride == 0 and size > 1 for stride, size in zip(x.stride(), x.shape, strict=True)):
            raise RuntimeError(f"gradcheck: the elements of {names[i]} share memory; pass its .contiguous() copy")

    outputs = _outputs(func, arguments)
    numerical = [_numerical_jacobians(func, arguments, x, outputs, eps) for x in inputs]
    # An output that is off the tape is a constant by choice, unless all are: then the function has lost its history.
    checked = [o for o, y in enumerate(outputs) if y.requires_grad]
    checked = checked or [o for o, y in enumerate(outputs) if y.is_floating_point()]
    ways: dict[str, Callable[[], list[list[NDArray[np.float64]]]]] = {  # each gives [input][output]
        "backward": lambda: _by_input([_analytical_jacobians(y, inputs) for y in outputs]),
        "batched_backward": lambda: _by_input([_analytical_jacobians(y, inputs, is_batched=True) for y in outputs]),
        "forward_mode": lambda: [_forward_jacobians(func, arguments, i, outputs) for i in varied],
        "batched_forward_mode": lambda: [
            _forward_jacobians(func, arguments, i, outputs, is_batched=True) for i in varied
        ],
    }
    for way in filter(partial(getattr, checks), ways):
        found = ways[way]()
        again = ways[way]() if way == "backward" else found
        for o, (k, x) in itertools.product(checked, enumerate(inputs)):
            analytical, expected = found[k][o], numerical[k][o]
            wrong = ~np.isclose(analytical, expected, rtol, atol)
            if wrong.any():
                row, column = np.argwhere(wrong)[0]
                yield (
                    f"Jacobian mismatch for {output_name(o)} with respect to {names[varied[k]]}: at output element "
                    f"{_position(row, outputs[o])} and input element {_position(column, x)}, "
                    f"{way.replace('_', ' ')} gives "
                    f"{analytical[row, column]:.8g} (analytical), but finite differences give "
                    f"{expected[row, column]:.8g} (numerical). {wrong.sum()} of {wrong.size} derivatives differ."
                )
            if not np.allclose(analytical, again[k][o], 0, nondet_tol):
                yield f"two backward passes give {names[varied[k]]} gradients more than nondet_tol={nondet_tol} apart"


def _by_input(by_output: list[list[Any]]) -> list[list[Any]]:
    return [list(column) for column in zip(*by_output, strict=True)]


def _units(x: Tensor) -> Tensor:
    """A tensor like `x` for each of its elements, with 1 there and 0 elsewhere."""
    real = _real(x)
    units = ops.eye(real.numel(), dtype=real.dtype, device=x.device).view(real.numel(), *real.shape)
    return _C.view_as_complex(units) if x.is_complex() else units


def _position(flat_index: int, tensor: Tensor) -> list[int]:
    return [int(i) for i in np.unravel_index(flat_index, _real(tensor).shape)]


def _analytical_jacobians(output: Tensor, inputs: list[Tensor], is_batched: bool = False) -> list[NDArray[np.float64]]:
    """For each input, a matrix with a row for each element of the output."""
    jacobians = [np.zeros((output.numel(), _real(x).numel())) for x in inputs]
    if output.requires_grad and output.numel():
        for rows, unit in [(slice(None), _units(output))] if is_batched else enumerate(_units(output)):
            gradients = grad(output, inputs, unit, True, is_grads_batched=is_batched, materialize_grads=True)
            for jacobian, gradient in zip(jacobians, gradients, strict=True):
                jacobian[rows] = _flat(gradient).reshape(jacobian[rows].shape)
    return jacobians


def _forward_jacobians(
    func: Callable[..., Any], arguments: tuple[Any, ...], i: int, outputs: list[Tensor], is_batched: bool = False
) -> list[NDArray[np.float64]]:
    """For each output, a matrix with a column for each element of argument `i`."""

    def column(unit: Tensor) -> tuple[Tensor, ...]:
        with ForwardMode():
            dual = _C.make_dual(arguments[i], unit)
            results = _outputs(func, tuple(dual if x is arguments[i] else x for x in arguments))
            return tuple(ops.zeros_like(y) if (t := _C.tangent_of(y)) is None else t for y in results)

    if not (count := _real(arguments[i]).numel()):
        return [np.zeros((y.numel(), 0)) for y in outputs]
    units = _units(arguments[i])
    found = (
        vmap(column, randomness="same")(units) if is_batched else map(ops.stack, zip(*map(column, units), strict=True))
    )
    return [_flat(columns).reshape(count, y.numel()).T for columns, y in zip(found, outputs, strict=True)]


def _numerical_jacobians(
    func: Callable[..., Any], arguments: tuple[Any, ...], x: Tensor, outputs: list[Tensor], eps: float
) -> list[NDArray[np.float64]]:
    """For each output, a matrix with a column for each element of `x`."""
    elements = _real(x.data)  # Nudging in place also reaches a function that closes over `x`, as a module does.
    jacobians = [np.zeros((y.numel(), elements.numel())) for y in outputs]
    for column, index in enumerate(np.ndindex(*elements.shape)):
        original = elements[index].item()
        try:
            for sign in (1, -1):
                elements[index] = original + sign * eps
                for jacobian, y in zip(jacobians, _outputs(func, arguments), strict=True):
                    jacobian[:, column] += sign * _flat(y)
        finally:
            elements[index] = original
    return [jacobian / (2 * eps) for jacobian in jacobians]
