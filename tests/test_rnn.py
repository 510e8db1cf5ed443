"""Recurrent layers, cells and packed sequences against PyTorch's."""

import numpy as np
import pytest
import torch
from op_checks import at_any_thread_count

import minigrad

LAYERS = [("RNN", {}), ("RNN", {"nonlinearity": "relu"}), ("GRU", {}), ("LSTM", {}), ("LSTM", {"proj_size": 3})]
every_layer = pytest.mark.parametrize(("name", "options"), LAYERS)
pytestmark = pytest.mark.filterwarnings("ignore:LSTM with projections")


class Side:
    """Makes the same modules and tensors in either library, and remembers those that need gradients."""

    def __init__(self, lib, dtype):
        self.lib, self.dtype, self.rng, self.leaves = lib, dtype, np.random.default_rng(0), []
        self.rnn = lib.nn.utils.rnn

    def noise(self, *shape):
        return self.lib.from_numpy(self.rng.normal(size=shape).astype(self.dtype))

    def leaf(self, *shape):
        self.leaves.append(self.noise(*shape).requires_grad_())
        return self.leaves[-1]

    def module(self, name, *args, **options):
        module = getattr(self.lib.nn, name)(*args, dtype=getattr(self.lib, self.dtype), **options)
        for parameter in module.parameters():
            parameter.detach().copy_(self.noise(*parameter.shape) * module.hidden_size**-0.5 * 0.7)
            self.leaves.append(parameter)
        return module

    def states(self, module, *leading):
        h = self.leaf(*leading, getattr(module, "proj_size", 0) or module.hidden_size)
        return (h, self.leaf(*leading, module.hidden_size)) if "LSTM" in type(module).__name__ else h

    def gradients(self, outputs, **options):
        loss = sum((y * self.noise(*y.shape)).sum() for y in outputs if y.requires_grad)
        found = self.lib.autograd.grad(loss, self.leaves, retain_graph=True, allow_unused=True, **options)
        return [self.lib.zeros_like(x) if g is None else g for g, x in zip(found, self.leaves, strict=True)]

    def observe(self, program, order):
        outputs = flat(program(self))
        seen = outputs + self.gradients(outputs)
        if order == 2:
            first = self.gradients(outputs, create_graph=True)
            seen += first + self.gradients(first)
        return [x.detach().numpy() for x in seen]


def flat(value):
    return (
        [x for item in value for x in flat(item)] if isinstance(value, tuple | list) else [value] * (value is not None)
    )


def compare(program, dtype="float64", order=1):
    tolerance = 1e-11 if dtype == "float64" else 2e-5
    for got, want in zip(*(Side(lib, dtype).observe(program, order) for lib in (minigrad, torch)), strict=True):
        np.testing.assert_allclose(got, want, 0, tolerance * np.abs(want).max(initial=1), strict=True)


@every_layer
@pytest.mark.parametrize("batch_first", [False, True])
def test_stacked_bidirectional_layers_to_second_order(name, options, batch_first):
    def program(side):
        layer = side.module(name, 4, 5, 2, batch_first=batch_first, bidirectional=True, **options)
        return layer(side.leaf(3, 4, 4), side.states(layer, 4, 3 if batch_first else 4))

    compare(program, order=2)


@every_layer
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("length", "batch", "hidden"), [(1, 9, 16), (6, 1, 70), (5, 41, 37), (4, 13, 128), (3, 0, 8)])
def test_sizes(name, options, dtype, length, batch, hidden):
    def program(side):
        return side.module(name, 6, hidden, bias=batch != 13, **options)(side.leaf(batch, length, 6).transpose(0, 1))

    compare(program, dtype)


@every_layer
@pytest.mark.parametrize("part", [0, -1])
def test_one_result_used_without_a_batch(name, options, part):
    def program(side):
        layer = side.module(name, 2, 5, batch_first=True, **options)
        return flat(layer(side.leaf(4, 2), side.states(layer, 1)))[part]

    compare(program, order=2)


@every_layer
@pytest.mark.parametrize(("lengths", "hidden"), [([2, 5, 1, 4], 5), ([*range(1, 21)], 50)])
def test_packed_sequences(name, options, lengths, hidden):
    def program(side):
        layer = side.module(name, 3, hidden, 2, bidirectional=True, batch_first=True, **options)
        packed = side.rnn.pack_padded_sequence(side.leaf(len(lengths), 20, 3), lengths, True, enforce_sorted=False)
        output, states = layer(packed, side.states(layer, 4, len(lengths)))
        return output, states, side.rnn.pad_packed_sequence(output, padding_value=-1, total_length=22)

    compare(program, order=2 if hidden == 5 else 1)


@pytest.mark.parametrize("name", ["RNNCell", "GRUCell", "LSTMCell"])
@pytest.mark.parametrize(("batch", "bias"), [((), True), ((4,), True), ((4,), False)])
def test_cells_unrolled_to_second_order(name, batch, bias):
    def program(side):
        cell, state = side.module(name, 3, 9, bias), None
        for _ in range(3):
            state = cell(side.leaf(*batch, 3), state)
        return state

    compare(program, order=2)


@pytest.mark.parametrize("batch_first", [False, True])
def test_padding_and_packing(batch_first):
    def program(side):
        rnn, sequences = side.rnn, [side.leaf(length, 2, 3) for length in (4, 2, 2, 1)]
        padded = rnn.pad_sequence(sequences, batch_first, 7)
        packed = rnn.pack_padded_sequence(padded, side.lib.tensor([4, 2, 2, 1]), batch_first)
        unpacked = rnn.unpack_sequence(rnn.pack_sequence(sequences[::-1], enforce_sorted=False))
        left = rnn.pad_sequence(sequences, batch_first, padding_side="left")
        return padded, packed, rnn.pad_packed_sequence(packed, batch_first), unpacked, left

    compare(program)


def test_dropout_acts_between_layers_and_only_in_training():
    def program(side):
        layer, x = side.module("GRU", 3, 4, 2, dropout=1.0), side.leaf(3, 2, 3)
        return layer(x), layer.eval()(x)

    compare(program)


def test_same_bits_at_any_thread_count():
    def program(side):
        return side.module("LSTM", 5, 48)(side.leaf(6, 50, 5))

    at_any_thread_count(lambda: [x.tobytes() for x in Side(minigrad, "float32").observe(program, 1)])


@pytest.mark.parametrize(
    "make",
    [
        lambda nn: nn.LSTM(3, 64, 2, False, True, 0.1, True, 2),
        lambda nn: nn.RNN(3, 64, 2, "relu", True, True),
        lambda nn: nn.GRUCell(3, 64),
        lambda nn: nn.RNNCell(3, 64, False, "relu"),
    ],
)
def test_names_repr_and_initial_weights(make):
    ours, theirs = make(minigrad.nn), make(torch.nn)
    assert repr(ours) == repr(theirs)
    assert [(k, v.shape) for k, v in ours.state_dict().items()] == [
        (k, v.shape) for k, v in theirs.state_dict().items()
    ]
    weights = np.concatenate([p.detach().numpy().ravel() for p in ours.parameters()])
    assert 0.12 < np.abs(weights).max() <= 1 / 8
    assert weights.std() == pytest.approx(1 / 8 / 3**0.5, rel=0.05)


@pytest.mark.parametrize("lib", [torch, minigrad])
@pytest.mark.parametrize(
    ("error", "call"),
    [
        (ValueError, lambda nn, z: nn.LSTM(2, 0)),
        (ValueError, lambda nn, z: nn.GRU(2, 3, proj_size=1)),
        (ValueError, lambda nn, z: nn.RNN(2, 3, nonlinearity="gelu")),
        (ValueError, lambda nn, z: nn.GRU(2, 3)(z(1, 1, 1, 2))),
        (ValueError, lambda nn, z: nn.GRUCell(2, 3)(z(1, 1, 2))),
        (RuntimeError, lambda nn, z: nn.GRU(2, 3)(z(1, 1, 5))),
        (RuntimeError, lambda nn, z: nn.GRU(2, 3)(z(0, 1, 2))),
        (RuntimeError, lambda nn, z: nn.GRU(2, 3)(z(4, 2, 2), z(1, 1, 3))),
        (RuntimeError, lambda nn, z: nn.GRU(2, 3)(z(4, 1, 2), z(1, 1, 3).double())),
        (RuntimeError, lambda nn, z: nn.LSTM(2, 3)(z(4, 1, 2), (z(1, 1, 3), z(1, 3)))),
        (RuntimeError, lambda nn, z: nn.LSTMCell(2, 3)(z(4, 2), (z(4, 3), z(2, 3)))),
        (RuntimeError, lambda nn, z: nn.utils.rnn.pack_padded_sequence(z(3, 2), [1, 2])),
        (RuntimeError, lambda nn, z: nn.utils.rnn.pack_padded_sequence(z(3, 2), [2, 0])),
        (RuntimeError, lambda nn, z: nn.utils.rnn.pad_sequence([])),
    ],
)
def test_bad_arguments(lib, error, call):
    with pytest.raises(error):
        call(lib.nn, lib.zeros)


@pytest.mark.parametrize("batch_sizes", [[1, 2], [2, 2], [4, -1], [2**62, 2**62]])
def test_forged_batch_sizes_never_reach_the_kernel(batch_sizes):
    packed = minigrad.nn.utils.rnn.PackedSequence(minigrad.zeros(3, 2), minigrad.tensor(batch_sizes))
    with pytest.raises(RuntimeError, match=r"batch_sizes|overflow"):
        minigrad.nn.GRU(2, 3)(packed)
