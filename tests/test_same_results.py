"""Programs on which a shortcut would silently give another result than PyTorch's. Each runs on both libraries."""

import copy
import math
import pickle

import numpy as np
import pytest
import torch
from op_checks import assert_matches, check_against_torch, normal

import minigrad

PROGRAMS = []
program = PROGRAMS.append


@program
def writes_through_windows(lib):
    x = lib.arange(12.0).requires_grad_()
    y = x * 2
    overlapping = y.unfold(0, 5, 2)
    y.unfold(0, 2, 3)[1:3].mul_(3)
    (overlapping * lib.arange(5.0)).sum().backward()
    return y, x.grad


@program
def copies_of_views(lib):
    table = lib.zeros(3, 4)
    twins = [copy.deepcopy([table, table[1:, ::2]]), copy.deepcopy([table.t(), table[2]])]
    for _, part in twins:
        part += 1
    return table, twins[0][0], twins[1][0]


@program
def data_swapped_before_backward(lib):
    gradients = []
    for layer in lib.mul, lib.mm, lib.nn.functional.linear, lambda x, w: lib.conv1d(x[..., None], w[..., None]):
        x, weight = lib.ones(2, 2, requires_grad=True), lib.nn.Parameter(lib.eye(2))
        y = layer(x, weight)
        weight.data = lib.full((2, 2), 5.0)
        gradients += lib.autograd.grad(y.sum(), x)
    return gradients


@program
def subnormal_probabilities(lib):
    x = lib.tensor([-95.0, 0, -200, -math.inf])
    return x.softmax(0).log()[:2].round(), x.softmax(0)[2:], lib.nn.functional.logsigmoid(-x[:1]) < 0


@program
def old_backward_hooks(lib):
    seen = []
    for bias in True, False:
        layer = lib.nn.Linear(3, 2, bias)
        lib.nn.init.ones_(layer.weight)
        layer.register_backward_hook(lambda _, inputs, outputs: seen.extend(inputs))
        layer(lib.arange(12.0).view(4, 3).requires_grad_()).sum().backward()
    return seen


@program
def comparisons_with_arrays(lib):
    x = lib.tensor([1, 2, 3])
    return x == np.array([1, 0, 3]), x == np.array([2.0])


@program
def likes_keep_the_order_in_memory(lib):
    return [lib.tensor(lib.zeros_like(x).stride()) for x in (lib.ones(2, 3).t(), lib.ones(4, 6)[:, ::2])]


@program
def values_beside_infinities(lib):
    x = lib.ones(1, 1, 20, 30)
    x[..., 7, 9] = math.inf
    resized = lib.nn.functional.interpolate(x, (8, 7), mode="bilinear", antialias=True)
    line = lib.tensor([-math.inf, 1, math.inf])
    return resized.isfinite(), *(line.quantile(0.3, interpolation=how) for how in ("lower", "higher", "nearest"))


@program
def huge_integers_and_constant_rows(lib):
    rows = lib.nn.functional.layer_norm(lib.full((3, 777), 123456.7), (777,))
    return lib.ones(2) / (2**64 - 1), rows.abs() < 1e-3


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("run", PROGRAMS, ids=lambda run: run.__name__)
def test_program(run):
    for ours, theirs in zip(run(minigrad), run(torch), strict=True):
        assert_matches(ours, theirs)


def test_pickled_views_share_memory():
    table = minigrad.zeros(2, 2)
    whole, row = pickle.loads(pickle.dumps((table, table[1])))
    row += 1
    assert whole.tolist() == [[0, 0], [1, 1]]


def test_an_old_backward_hook_is_refused_gradients_that_are_not_pytorchs():
    layer, seen = minigrad.nn.Linear(2, 2), []
    layer.register_backward_hook(lambda _, inputs, outputs: seen.extend([outputs[0].shape, inputs]))
    layer(minigrad.ones(1, 3, 2)).sum().backward()
    assert seen[0] == (1, 3, 2)
    with pytest.raises(NotImplementedError, match="register_full_backward_hook"):
        seen[1][0]


BROADCASTS = {
    "sums": (lambda lib, a: [a.expand(700, 2000).sum(d) for d in (0, 1, None)], (1, 2000)),
    "windows": (lambda lib, a: (a.unfold(0, 500, 1).amax(1), a.unfold(0, 500, 1).argmax(1)), (3000,)),
    "distances": (lambda lib, a, b: lib.cdist(a, b, 1), (2, 50, 300), (60, 300)),
    "products": (lambda lib, a, b: a @ b, (4, 1, 3, 2, 5), (1, 6, 1, 5, 7)),
}


@pytest.mark.parametrize("name", BROADCASTS)
def test_a_broadcast_that_is_never_stored(name):
    call, *shapes = BROADCASTS[name]
    check_against_torch(call, [normal(*shape) for shape in shapes], order=1)


def test_strided_views_have_gradients():
    check_against_torch(lambda lib, a: (a.as_strided((3, 4), (2, 1), 1), a.as_strided((2, 2), (6, 0))), [normal(3, 4)])
