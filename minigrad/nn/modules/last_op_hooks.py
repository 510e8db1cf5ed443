"""`register_backward_hook`, whose `grad_input` is that of the last op that PyTorch would have run for the module."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from minigrad._tensor import Tensor

# For the ops that end PyTorch's module too: how many of the first inputs its own op has.
_ONE_INPUT = """
    relu leaky_relu elu gelu tanh_gelu silu sigmoid tanh hardtanh hardsigmoid hardswish softplus logsigmoid exp log
    softmax log_softmax view reshape permute transpose sum mean max_pool2d avg_pool2d adaptive_avg_pool2d
    adaptive_max_pool2d
"""
_SHARED_INPUTS = {
    **dict.fromkeys(_ONE_INPUT.split(), 1),
    **dict.fromkeys(["add", "sub", "mul", "div", "mm", "bmm"], 2),
    **dict.fromkeys(["conv1d", "conv2d", "conv_transpose1d", "conv_transpose2d"], 3),
    **dict.fromkeys(["layer_norm", "group_norm"], 3),
}


class _Unknown(Sequence[Any]):
    """Stands for gradients that are not PyTorch's, so that a hook which needs only `grad_output` still works."""

    def __init__(self, op: str) -> None:
        self.op = op

    def __getitem__(self, index: Any = None) -> NoReturn:
        raise NotImplementedError(
            f"register_backward_hook: this module ends in {self.op}, where PyTorch's ends in another op, so grad_input "
            "would differ. Use register_full_backward_hook."
        )

    __len__ = __getitem__


def watch_last_op(output: Any, hook: Callable[[Any, Any], Any]) -> None:
    """Has backward call `hook(grad_input, grad_output)` at the op that made `output`, or the first tensor in it."""
    while isinstance(output, tuple | list | dict):
        output = next(iter(output.values() if isinstance(output, dict) else output))
    if (entry := output.grad_fn) is None:
        return
    op = entry.op.removesuffix("_")
    is_product = op == "linear" and output.ndim == 2  # addmm(bias, input, weight.T), or mm(input, weight.T)
    if is_product:
        order = [2, 0, 1] if entry.next_functions[2][0] else [0, 1]
    elif op == "batch_norm":
        order = [0, 3, 4]
    else:
        order = list(range(len(entry.next_functions) if entry.is_function else _SHARED_INPUTS.get(op, 0)))

    def turned(position: int, g: Tensor | None) -> Tensor | None:
        return g.t() if is_product and position == 1 and g is not None else g

    def call(ours: tuple[Any, ...], grad_output: tuple[Any, ...]) -> tuple[Any, ...] | None:
        given = tuple(turned(i, ours[i]) for i in order) if order else _Unknown(op)
        replaced = hook(given, grad_output)
        if replaced is None or replaced is given:
            return None
        if len(replaced) != len(given):
            raise RuntimeError(f"a backward hook returned {len(replaced)} gradients, but was given {len(given)}")
        changes = {i: turned(i, g) for i, g in zip(order, replaced, strict=True)}
        return tuple(changes.get(i, g) for i, g in enumerate(ours))

    entry.register_hook(call)
