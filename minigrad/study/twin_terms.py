"""The words, beyond PyTorch's own, in which an op's declaration may write its twin."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from minigrad.autograd.faults import Array


class Terms:
    """Each public method is a term. So are `zeros`, in the shape of the op's result, and PyTorch's `namesake`."""

    def __init__(self, torch: Any, result: Array, namesake: Any) -> None:
        self._torch, self._F = torch, torch.nn.functional
        self._values = {
            "zeros": torch.zeros(result.shape, dtype=getattr(torch, result.dtype.name)),
            "namesake": namesake,
        }

    def names(self) -> dict[str, Any]:
        """The scope of a twin's expression."""
        methods = {name: getattr(self, name) for name in vars(Terms) if name[0] != "_"}
        return {"torch": self._torch, "F": self._F, "aten": self._torch.ops.aten, **self._values, **methods}

    def pull_back(self, function: Callable[[Any], Any], x: Any, g: Any) -> Any:
        """The gradient of `function` at `x`."""
        x = x.to(g.dtype) if x.requires_grad else x.to(g.dtype).detach().requires_grad_()
        return self._torch.autograd.grad(function(x), x, g, create_graph=True)[0]

    def places(self, x: Any, size: Any, stride: Any, offset: int, base_stride: Any) -> Any:
        """Where each element of a view is in the flattened `x`."""
        layout = self._torch.empty_strided(x.shape, base_stride, dtype=self._torch.int64)
        return layout.copy_(self._torch.arange(x.numel()).view(x.shape)).as_strided(size, stride, offset)

    def convolve(self, x: Any, weight: Any, size: Any, stride: Any, padding: Any, dilation: Any, groups: int) -> Any:
        """A convolution whose padding comes before the input, with as much after it as gives `size`."""
        axes = zip(x.shape[-len(size) :], weight.shape[2:], size, stride, padding, dilation, strict=True)
        margins = [(p, (out - 1) * s + (taps - 1) * d + 1 - n - p) for n, taps, out, s, p, d in axes]
        padded = self._F.pad(x, [margin for pair in reversed(margins) for margin in pair])
        return getattr(self._F, f"conv{len(size)}d")(padded, weight, None, stride, 0, dilation, groups)

    def average(self, x: Any, dims: int, rows: Any, columns: Any, is_adaptive: bool, counts: bool, divisor: int) -> Any:
        """Average pooling, from each axis's (in, out, taps, stride, padding, dilation)."""
        planes = x.reshape(-1, rows[0], columns[0])
        _, size, taps, stride, padding, _ = zip(rows, columns, strict=True)
        if is_adaptive:
            pooled = self._F.adaptive_avg_pool2d(planes, size)
        else:
            pooled = self._F.avg_pool2d(planes, taps, stride, padding, True, counts, divisor or None)
        return pooled[:, : size[0], : size[1]].reshape(*x.shape[:-dims], *size[-dims:])

    def step_by_step(
        self,
        gates: Any,
        states: Any,
        weight_hh: Any,
        bias_hh: Any,
        sizes: Any,
        cell: str,
        batch_first: bool,
        reverse: bool,
    ) -> Any:
        """PyTorch's recurrent cells. An identity matrix passes on `gates`, which is W_ih x + b_ih."""
        torch, width = self._torch, gates.size(-1)
        zeros = gates.new_zeros(width)
        weights = torch.eye(width, dtype=gates.dtype), weight_hh, zeros, zeros if bias_hh is None else bias_hh
        if gates.ndim == 3:
            steps = list(gates.unbind(int(batch_first)))
        else:
            steps = list(gates.split(len(gates) if sizes is None else sizes.tolist()))
        states = [state for state in states if state is not None]
        for t in range(len(steps))[:: -1 if reverse else 1]:
            active = [state[: len(steps[t])] for state in states]  # Shorter sequences have ended, or not yet begun.
            new = getattr(torch, f"{cell}_cell")(steps[t], active if cell == "lstm" else active[0], *weights)
            new = new if cell == "lstm" else [new]
            states = [torch.cat([part, state[len(part) :]]) for part, state in zip(new, states, strict=True)]
            steps[t] = new[0]
        return torch.stack(steps, int(batch_first)) if gates.ndim == 3 else torch.cat(steps), *states
