"""Recurrent cells and layers as functions, which those with their own dropout call through `torch._VF`."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from minigrad._tensor import Tensor
from minigrad.nn.functional import linear
from minigrad.nn.modules.rnn import RNNBase
from minigrad.nn.utils.rnn import PackedSequence

Bias = Tensor | None


def rnn_tanh_cell(
    input: Tensor, hx: Tensor, w_ih: Tensor, w_hh: Tensor, b_ih: Bias = None, b_hh: Bias = None
) -> Tensor:
    """See `nn.RNN`."""
    return (linear(input, w_ih, b_ih) + linear(hx, w_hh, b_hh)).tanh()


def rnn_relu_cell(
    input: Tensor, hx: Tensor, w_ih: Tensor, w_hh: Tensor, b_ih: Bias = None, b_hh: Bias = None
) -> Tensor:
    """See `nn.RNN`."""
    return (linear(input, w_ih, b_ih) + linear(hx, w_hh, b_hh)).relu()


def gru_cell(input: Tensor, hx: Tensor, w_ih: Tensor, w_hh: Tensor, b_ih: Bias = None, b_hh: Bias = None) -> Tensor:
    """See `nn.GRU`."""
    x, h = linear(input, w_ih, b_ih).chunk(3, -1), linear(hx, w_hh, b_hh).chunk(3, -1)
    reset, update = (x[0] + h[0]).sigmoid(), (x[1] + h[1]).sigmoid()
    return update * hx + (1 - update) * (x[2] + reset * h[2]).tanh()


def lstm_cell(
    input: Tensor, hx: Sequence[Tensor], w_ih: Tensor, w_hh: Tensor, b_ih: Bias = None, b_hh: Bias = None
) -> tuple[Tensor, Tensor]:
    """See `nn.LSTM`."""
    i, f, g, o = (linear(input, w_ih, b_ih) + linear(hx[0], w_hh, b_hh)).chunk(4, -1)
    c = f.sigmoid() * hx[1] + i.sigmoid() * g.tanh()
    return o.sigmoid() * c.tanh(), c


class _GivenWeights(RNNBase):
    """Layers that make no weights of their own."""

    def _add_weights(self, *args: Any) -> None:
        pass


def _layers(mode: str, input: Tensor, *args: Any) -> tuple[Tensor, ...]:
    """Takes (input, hx, weights, ..., batch_first), or (data, batch_sizes, hx, weights, ...) of a packed sequence."""
    is_packed = not isinstance(args[2], int)
    hx, weights, has_biases, num_layers, dropout, train, bidirectional = args[is_packed:][:7]
    h, c = hx if mode == "LSTM" else (hx, hx)
    proj_size = h.size(-1) if h.size(-1) != c.size(-1) else 0
    batch_first = not is_packed and args[7]
    layers = _GivenWeights(
        mode, input.size(-1), c.size(-1), num_layers, has_biases, batch_first, 0, bidirectional, proj_size
    )
    layers.dropout, layers.training = dropout, train
    kinds = ["weight_ih", "weight_hh", *["bias_ih", "bias_hh"] * has_biases, *["weight_hr"] * bool(proj_size)]
    names = [kind + suffix for layer in range(num_layers) for suffix in layers._suffixes(layer) for kind in kinds]
    vars(layers).update(zip(names, weights, strict=True))
    output, state = layers.forward(PackedSequence(input, args[0]) if is_packed else input, hx)
    return output.data if is_packed else output, *(state if mode == "LSTM" else [state])


lstm, gru, rnn_tanh, rnn_relu = (functools.partial(_layers, mode) for mode in ("LSTM", "GRU", "RNN_TANH", "RNN_RELU"))
