"""Recurrent layers and their single-step cells. The cells' arithmetic is in cpp/kernels/recurrent.h."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Sequence
from typing import Any

from minigrad import _C, ops
from minigrad._tensor import Tensor
from minigrad.nn import functional as F
from minigrad.nn import init
from minigrad.nn.modules.module import Module
from minigrad.nn.modules.utils import DeviceLike, DType, new_parameter
from minigrad.nn.utils.rnn import PackedSequence

__all__ = ["GRU", "LSTM", "RNN", "GRUCell", "LSTMCell", "RNNBase", "RNNCell", "RNNCellBase"]

_GATE_COUNTS = {"RNN_TANH": 1, "RNN_RELU": 1, "GRU": 3, "LSTM": 4}
_WEIGHTS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh", "weight_hr")


class _Recurrent(Module):
    """What layers and cells share. A set of weights is told apart by the suffix of their names, such as "_l0"."""

    proj_size = 0

    def __init__(self, mode: str, input_size: int, hidden_size: int, bias: bool) -> None:
        super().__init__()
        if mode not in _GATE_COUNTS:
            raise ValueError(f"unknown recurrent mode {mode!r}; expected one of {', '.join(_GATE_COUNTS)}")
        if not isinstance(hidden_size, int):
            raise TypeError(f"{type(self).__name__}: hidden_size must be an int, but got {hidden_size!r}")
        if hidden_size <= 0:
            raise ValueError(f"{type(self).__name__}: hidden_size must be greater than zero, but got {hidden_size}")
        self.mode, self.input_size, self.hidden_size, self.bias = mode, input_size, hidden_size, bias

    def _add_weights(
        self, suffix: str, gates: int, input_size: int, proj_size: int, device: DeviceLike, dtype: DType
    ) -> None:
        width = gates * self.hidden_size
        shapes: list[Any] = [
            (width, input_size),
            (width, proj_size or self.hidden_size),
            width,
            width,
            (proj_size, self.hidden_size),
        ]
        for name, shape, is_used in zip(_WEIGHTS, shapes, [True, True, self.bias, self.bias, proj_size], strict=True):
            if is_used:
                self.register_parameter(name + suffix, new_parameter(shape, device, dtype))

    def reset_parameters(self) -> None:
        """Draws all weights and biases anew, uniformly within ±1/√hidden_size."""
        bound = self.hidden_size**-0.5
        for parameter in self.parameters():
            init.uniform_(parameter, -bound, bound)

    def _run(
        self, suffix: str, x: Tensor, states: Sequence[Tensor], batch_sizes: Tensor | None = None, **layout: bool
    ) -> tuple[Tensor, ...]:
        """The outputs and the final states of one set of weights. No initial states stand for zeros."""
        weight_ih, weight_hh, bias_ih, bias_hh = [self._weight(name + suffix) for name in _WEIGHTS[:4]]
        weight_hr = self._weight("weight_hr" + suffix) if self.proj_size else None
        if bias_ih is not None and bias_hh is not None and self.mode != "GRU":  # only a GRU keeps the two apart
            bias_ih, bias_hh = bias_ih + bias_hh, None
        h, c, *_ = *states, None, None
        gates = F.linear(x, weight_ih, bias_ih)
        results = _C.recurrence(
            gates, h, c, weight_hh, bias_hh, weight_hr, batch_sizes, cell=self.mode.lower(), **layout
        )
        return tuple(results if self.mode == "LSTM" else results[:2])

    def _weight(self, name: str) -> Any:
        return getattr(self, name, None)

    def _check_input(self, x: Tensor, ranks: tuple[int, ...]) -> None:
        owner = type(self).__name__
        if x.ndim not in ranks:
            raise ValueError(f"{owner}: expected a {'-D or '.join(map(str, ranks))}-D input, but got {list(x.shape)}")
        if x.size(-1) != self.input_size:
            raise RuntimeError(
                f"{owner}: input.size(-1) must be equal to input_size {self.input_size}, but got {list(x.shape)}"
            )

    def _initial_states(self, hx: Any, leading: tuple[int, ...], proj_size: int = 0) -> Sequence[Tensor]:
        """`hx` as a list, once its shapes are known to be `leading` and then the number of units."""
        if hx is None:
            return []
        is_pair = self.mode == "LSTM"
        states = hx if is_pair else [hx]
        sizes = [proj_size or self.hidden_size, self.hidden_size][: 1 + is_pair]
        if len(states) != len(sizes) or not all(isinstance(state, Tensor) for state in states):
            wanted = "a pair of tensors (h, c)" if is_pair else "one tensor"
            raise RuntimeError(f"{type(self).__name__}: hx must be {wanted}, but got {type(hx).__name__}")
        for state, size in zip(states, sizes, strict=True):
            if state.shape != (*leading, size):
                raise RuntimeError(
                    f"{type(self).__name__}: expected hidden size {[*leading, size]}, but got {list(state.shape)}"
                )
        return list(states)

    def _describe(self, **defaults: object) -> str:
        changed = [f"{name}={getattr(self, name)}" for name, value in defaults.items() if getattr(self, name) != value]
        return ", ".join([str(self.input_size), str(self.hidden_size), *changed])


def _elman_mode(nonlinearity: str) -> str:
    if nonlinearity not in ("tanh", "relu"):
        raise ValueError(f"unknown nonlinearity {nonlinearity!r}; expected 'tanh' or 'relu'")
    return f"RNN_{nonlinearity.upper()}"


class RNNBase(_Recurrent):
    """A stack of recurrent layers. `layer(input, hx)` returns the last layer's outputs and every layer's final state.

    The input is (length, batch, input_size), or (batch, length, input_size) if `batch_first`, or one sequence of
    (length, input_size), or a `PackedSequence`. States are (num_layers * directions, batch, hidden_size), and start as
    zeros if `hx` is None. `dropout` acts between layers.
    """

    def __init__(
        self, mode: str, input_size: int, hidden_size: int, num_layers: int = 1, bias: bool = True,
        batch_first: bool = False, dropout: float = 0.0, bidirectional: bool = False, proj_size: int = 0,
        device: DeviceLike = None, dtype: DType = None,
    ) -> None:  # fmt: skip
        super().__init__(mode, input_size, hidden_size, bias)
        owner = type(self).__name__
        if isinstance(dropout, bool) or not 0 <= dropout <= 1:
            raise ValueError(f"{owner}: dropout must be a probability in [0, 1], but got {dropout}")
        if num_layers <= 0:
            raise ValueError(f"{owner}: num_layers must be greater than zero, but got {num_layers}")
        if not 0 <= proj_size < hidden_size or (proj_size and mode != "LSTM"):
            raise ValueError(f"{owner}: proj_size must be 0, or for an LSTM below hidden_size, but got {proj_size}")
        if dropout > 0 and num_layers == 1:
            warnings.warn(f"{owner}: dropout acts between layers, so it does nothing with num_layers=1", stacklevel=3)
        self.num_layers, self.batch_first, self.dropout = num_layers, batch_first, float(dropout)
        self.bidirectional, self.proj_size = bidirectional, proj_size
        for layer in range(num_layers):
            suffixes = self._suffixes(layer)
            for suffix in suffixes:
                self._add_weights(suffix, _GATE_COUNTS[mode], input_size, proj_size, device, dtype)
            input_size = (proj_size or hidden_size) * len(suffixes)
        self.reset_parameters()

    def _suffixes(self, layer: int) -> list[str]:
        return [f"_l{layer}", f"_l{layer}_reverse"] if self.bidirectional else [f"_l{layer}"]

    @property
    def _all_weights(self) -> list[list[str]]:
        return [
            [name + suffix for name in _WEIGHTS if self._weight(name + suffix) is not None]
            for layer in range(self.num_layers)
            for suffix in self._suffixes(layer)
        ]

    @property
    def all_weights(self) -> list[list[Tensor]]:
        """The parameters of each layer and direction."""
        return [list(map(self._weight, names)) for names in self._all_weights]

    @functools.cached_property
    def _flat_weights_names(self) -> list[str]:
        return [name for names in self._all_weights for name in names]

    @property
    def _flat_weights(self) -> list[Tensor]:
        return list(map(self._weight, self._flat_weights_names))

    @_flat_weights.setter
    def _flat_weights(self, weights: Sequence[Tensor]) -> None:
        """Code that swaps the weights refreshes this list, which is what PyTorch's layers compute with."""
        for name, weight in zip(self._flat_weights_names, weights, strict=True):
            if weight is not self._weight(name):
                vars(self)[name] = weight

    def _init_flat_weights(self) -> None:
        """Goes back to the layer's own parameters, after `_flat_weights` was given others."""
        vars(self).update({name: x for name, x in self._parameters.items() if name in self._flat_weights_names})

    def _apply(self, *args: Any, **kwargs: Any) -> Any:
        super()._apply(*args, **kwargs)
        self._init_flat_weights()
        return self

    def permute_hidden(self, hx: Any, permutation: Tensor | None) -> Any:
        """The state with its batch reordered."""
        return _reordered([hx], permutation)[0] if isinstance(hx, Tensor) else tuple(_reordered(hx, permutation))

    def check_forward_args(self, input: Tensor, hidden: Any, batch_sizes: Tensor | None) -> None:
        """Raises unless the shapes fit. Subclasses that write their own `forward` call it."""
        self._check_input(input, (3,) if batch_sizes is None else (2,))
        batch = input.size(0 if self.batch_first else 1) if batch_sizes is None else int(batch_sizes[0])
        self._initial_states(hidden, (self.num_layers * (1 + self.bidirectional), batch), self.proj_size)

    def flatten_parameters(self) -> None:
        """Does nothing: the kernels take the weights wherever they lie."""

    def forward(self, input: Tensor | PackedSequence, hx: Any = None) -> tuple[Any, Any]:
        count = self.num_layers * (2 if self.bidirectional else 1)
        output: Tensor | PackedSequence
        if isinstance(input, PackedSequence):
            self._check_input(input.data, (2,))
            states = self._initial_states(hx, (count, int(input.batch_sizes[0])), self.proj_size)
            data, states = self._run_layers(input.data, _reordered(states, input.sorted_indices), input.batch_sizes)
            output, states = input._replace(data=data), _reordered(states, input.unsorted_indices)
        else:
            self._check_input(input, (2, 3))
            batch_dim = 0 if self.batch_first else 1
            if input.ndim == 3:
                states = self._initial_states(hx, (count, input.size(batch_dim)), self.proj_size)
                output, states = self._run_layers(input, states)
            else:
                states = [state.unsqueeze(1) for state in self._initial_states(hx, (count,), self.proj_size)]
                data, states = self._run_layers(input.unsqueeze(batch_dim), states)
                output, states = data.squeeze(batch_dim), [state.squeeze(1) for state in states]
        return output, tuple(states) if self.mode == "LSTM" else states[0]

    def _run_layers(
        self, x: Tensor, states: Sequence[Tensor], batch_sizes: Tensor | None = None
    ) -> tuple[Tensor, Sequence[Tensor]]:
        finals: list[list[Tensor]] = []
        for layer in range(self.num_layers):
            if layer > 0 and self.dropout:
                x = F.dropout(x, self.dropout, self.training)
            outputs = []
            for direction, suffix in enumerate(self._suffixes(layer)):
                initial = [state[len(finals)] for state in states]
                layout = {"batch_first": bool(self.batch_first), "reverse": direction == 1}
                output, *final = self._run(suffix, x, initial, batch_sizes, **layout)
                outputs.append(output)
                finals.append(final)
            x = ops.cat(outputs, -1) if self.bidirectional else outputs[0]
        return x, [ops.stack(kind) for kind in zip(*finals, strict=True)]

    def extra_repr(self) -> str:
        return self._describe(proj_size=0, num_layers=1, bias=True, batch_first=False, dropout=0, bidirectional=False)


def _reordered(states: Sequence[Tensor], order: Tensor | None) -> Sequence[Tensor]:
    return states if order is None else [state.index_select(1, order) for state in states]


class RNN(RNNBase):
    """Elman layers: h = tanh(W_ih x + b_ih + W_hh h + b_hh), or relu in place of tanh. See `RNNBase` for shapes."""

    def __init__(
        self, input_size: int, hidden_size: int, num_layers: int = 1, nonlinearity: str = "tanh", *args: Any,
        **kwargs: Any,
    ) -> None:  # fmt: skip
        super().__init__(_elman_mode(nonlinearity), input_size, hidden_size, num_layers, *args, **kwargs)
        self.nonlinearity = nonlinearity


class GRU(RNNBase):
    """Gated recurrent layers. See `RNNBase` for the arguments and shapes.

    With the weights' rows in the order reset, update, candidate, and x' = W_ih x + b_ih, h' = W_hh h + b_hh:

    r, u = sigmoid(x' + h')
    h = u * h + (1 - u) * tanh(x' + r * h')
    """

    def __init__(self, input_size: int, hidden_size: int, *args: Any, **kwargs: Any) -> None:
        super().__init__("GRU", input_size, hidden_size, *args, **kwargs)


class LSTM(RNNBase):
    """Long short-term memory layers, whose state is the pair (h, c). See `RNNBase` for the arguments and shapes.

    i, f, g, o = W_ih x + b_ih + W_hh h + b_hh
    c = sigmoid(f) * c + sigmoid(i) * tanh(g)
    h = sigmoid(o) * tanh(c)                    then h = W_hr h, if there is a `proj_size`
    """

    def __init__(self, input_size: int, hidden_size: int, *args: Any, **kwargs: Any) -> None:
        super().__init__("LSTM", input_size, hidden_size, *args, **kwargs)


class RNNCellBase(_Recurrent):
    """One step of a recurrent layer. `cell(input, hx)` takes (batch, input_size) or (input_size,) to the next state.

    The weights have `num_chunks * hidden_size` rows: a block for each gate.
    """

    def __init__(
        self, input_size: int, hidden_size: int, bias: bool, num_chunks: int, device: DeviceLike = None,
        dtype: DType = None,
    ) -> None:  # fmt: skip
        super().__init__({3: "GRU", 4: "LSTM"}.get(num_chunks, "RNN_TANH"), input_size, hidden_size, bias)
        self._add_weights("", num_chunks, input_size, 0, device, dtype)
        if not bias:
            self.register_parameter("bias_ih", None)
            self.register_parameter("bias_hh", None)
        self.reset_parameters()

    def _from_pytorchs_state(self, state: dict[str, Any]) -> dict[str, Any]:
        """PyTorch's cells have their kind only in their class."""
        elman = f"RNN_{state.get('nonlinearity', '').upper()}"
        mode = "LSTM" if isinstance(self, LSTMCell) else "GRU" if isinstance(self, GRUCell) else elman
        return super()._from_pytorchs_state(state) | {"mode": mode}

    def forward(self, input: Tensor, hx: Any = None) -> Any:
        self._check_input(input, (1, 2))
        states = self._initial_states(hx, tuple(input.shape)[:-1])
        if input.ndim == 2:
            states = self._run("", input, states)[1:]
        else:
            batched = self._run("", input.unsqueeze(0), [state.unsqueeze(0) for state in states])
            states = tuple(state.squeeze(0) for state in batched[1:])
        return states if self.mode == "LSTM" else states[0]

    def extra_repr(self) -> str:
        return self._describe(bias=True)


class RNNCell(RNNCellBase):
    """One step of `RNN`."""

    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, nonlinearity: str = "tanh",
        device: DeviceLike = None, dtype: DType = None,
    ) -> None:  # fmt: skip
        super().__init__(input_size, hidden_size, bias, 1, device, dtype)
        self.nonlinearity = nonlinearity

    @property
    def nonlinearity(self) -> str:
        """Either "tanh" or "relu". It may be changed."""
        return self.mode.removeprefix("RNN_").lower()

    @nonlinearity.setter
    def nonlinearity(self, name: str) -> None:
        self.mode = _elman_mode(name)

    def extra_repr(self) -> str:
        return self._describe(bias=True, nonlinearity="tanh")


class GRUCell(RNNCellBase):
    """One step of `GRU`."""

    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, device: DeviceLike = None, dtype: DType = None
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 3, device, dtype)


class LSTMCell(RNNCellBase):
    """One step of `LSTM`. It takes and returns the pair (h, c)."""

    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, device: DeviceLike = None, dtype: DType = None
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 4, device, dtype)
