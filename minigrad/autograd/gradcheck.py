"""Checking gradients against finite differences, element by element."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from minigrad import _C, ops
from minigrad._tensor import Tensor
from minigrad.autograd.engine import grad
from minigrad.autograd.grad_mode import enable_grad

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
    undefined gradients and dtypes, and `fast_mode` runs the full check. Forward mode and batching are not supported.
    """
    _refuse(
        "gradcheck",
        check_batched_grad=check_batched_grad,
        check_batched_forward_grad=check_batched_forward_grad,
        check_forward_ad=check_forward_ad or not check_backward_ad,
        masked=masked,
    )
    arguments = _as_tuple(inputs)
    names = [f"input {i}" for i in range(len(arguments))]
    problems = _problems(func, arguments, names, "output {}".format, eps, atol, rtol, nondet_tol)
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
    _refuse(
        "gradgradcheck",
        check_batched_grad=check_batched_grad,
        check_fwd_over_rev=check_fwd_over_rev or not check_rev_over_rev,
        masked=masked,
    )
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
    cotangents = _as_tuple(grad_outputs)

    def gradients(*_: Any) -> Any:  # The check nudges `arguments` and `cotangents` in place.
        outputs = [y for y in _outputs(func, arguments) if y.requires_grad]
        return grad(outputs, [arguments[i] for i in varied], cotangents, create_graph=True, materialize_grads=True)

    names = [f"input {i}" for i in range(len(arguments))] + [f"grad_outputs[{i}]" for i in range(len(cotangents))]
    problems = _problems(
        gradients, arguments + cotangents, names, lambda i: f"input {varied[i]}'s gradient", eps, atol, rtol, nondet_tol
    )
    return _verdict("gradgradcheck", problems, raise_exception)


def _refuse(op: str, **options: bool | None) -> None:
    if asked := [name for name, value in options.items() if value]:
        raise NotImplementedError(
            f"{op}: {asked[0]} is not supported; minigrad has dense tensors and reverse mode only"
        )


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
    if outputs := [y for y in _as_tuple(func(*arguments)) if isinstance(y, Tensor)]:
        return outputs
    raise TypeError("gradcheck: the function must return a tensor or a tuple of tensors")


def _flat(x: Tensor) -> NDArray[np.float64]:
    return np.array(x.numpy(force=True), dtype=np.float64).ravel()


def _problems(
    func: Callable[..., Any],
    arguments: tuple[Any, ...],
    names: list[str],
    output_name: Callable[[int], str],
    eps: float,
    atol: float,
    rtol: float,
    nondet_tol: float,
) -> Iterator[str]:
    varied = _varied(arguments)
    inputs = [arguments[i] for i in varied]
    for i, x in zip(varied, inputs, strict=True):
        if x.dtype != ops.float64:
            warnings.warn(f"gradcheck: {names[i]} is {x.dtype}; finite differences need float64", stacklevel=2)
        if any(stride == 0 and size > 1 for stride, size in zip(x.stride(), x.shape, strict=True)):
            raise RuntimeError(f"gradcheck: the elements of {names[i]} share memory; pass its .contiguous() copy")

    outputs = _outputs(func, arguments)
    numerical = [_numerical_jacobians(func, arguments, x, outputs, eps) for x in inputs]
    # An output that is off the tape is a constant by choice, unless all are: then the function has lost its history.
    checked = [o for o, y in enumerate(outputs) if y.requires_grad]
    for o in checked or [o for o, y in enumerate(outputs) if y.is_floating_point()]:
        y, first, second = outputs[o], *(_analytical_jacobians(outputs[o], inputs) for _ in range(2))
        for k, x in enumerate(inputs):
            analytical, expected = first[k], numerical[k][o]
            wrong = ~np.isclose(analytical, expected, rtol, atol)
            if wrong.any():
                row, column = np.argwhere(wrong)[0]
                yield (
                    f"Jacobian mismatch for {output_name(o)} with respect to {names[varied[k]]}: at output element "
                    f"{_position(row, y)} and input element {_position(column, x)}, backward gives "
                    f"{analytical[row, column]:.8g} (analytical), but finite differences give "
                    f"{expected[row, column]:.8g} (numerical). {wrong.sum()} of {wrong.size} derivatives differ."
                )
            if not np.allclose(analytical, second[k], 0, nondet_tol):
                yield f"two backward passes give {names[varied[k]]} gradients more than nondet_tol={nondet_tol} apart"


def _position(flat_index: int, tensor: Tensor) -> list[int]:
    return [int(i) for i in np.unravel_index(flat_index, tensor.shape)]


def _analytical_jacobians(output: Tensor, inputs: list[Tensor]) -> list[NDArray[np.float64]]:
    """For each input, a matrix with a row for each element of the output."""
    jacobians = [np.zeros((output.numel(), x.numel())) for x in inputs]
    for row in range(output.numel() if output.requires_grad else 0):
        unit = output.new_tensor(np.arange(output.numel()) == row).view(output.shape)
        gradients = grad(output, inputs, unit, retain_graph=True, materialize_grads=True)
        for jacobian, gradient in zip(jacobians, gradients, strict=True):
            jacobian[row] = _flat(gradient)
    return jacobians


def _numerical_jacobians(
    func: Callable[..., Any], arguments: tuple[Any, ...], x: Tensor, outputs: list[Tensor], eps: float
) -> list[NDArray[np.float64]]:
    """For each output, a matrix with a column for each element of `x`."""
    jacobians = [np.zeros((y.numel(), x.numel())) for y in outputs]
    elements = x.data  # Nudging in place also reaches a function that closes over `x`, as a module does.
    for column, index in enumerate(np.ndindex(*x.shape)):
        original = elements[index].item()
        try:
            for sign in (1, -1):
                elements[index] = original + sign * eps
                for jacobian, y in zip(jacobians, _outputs(func, arguments), strict=True):
                    jacobian[:, column] += sign * _flat(y)
        finally:
            elements[index] = original
    return [jacobian / (2 * eps) for jacobian in jacobians]
