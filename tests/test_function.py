"""autograd.Function and checkpointing."""

import gc
import weakref

import numpy as np
import pytest

import minigrad
from minigrad.autograd import Function, grad, gradcheck, gradgradcheck
from minigrad.autograd.function import once_differentiable
from minigrad.utils.checkpoint import CheckpointError, checkpoint, checkpoint_sequential


def leaf(values):
    return minigrad.tensor(values, dtype=minigrad.float64, requires_grad=True)


def function(forward, backward):
    return type("Op", (Function,), {"forward": staticmethod(forward), "backward": staticmethod(backward)})


class Exp(Function):
    @staticmethod
    def forward(x, scale=2.0):
        return (x * scale).exp()

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.scale = inputs[1]
        ctx.save_for_backward(None, output)

    @staticmethod
    def backward(ctx, g):
        nothing, y = ctx.saved_tensors
        assert nothing is None
        assert ctx.needs_input_grad == (True, False)
        return g * y * ctx.scale, None


def test_a_saved_result_can_be_differentiated_twice():
    x = leaf([0.1, -0.4])
    assert Exp.apply(x).grad_fn.name() == "ExpBackward"
    assert gradcheck(Exp.apply, x)
    assert gradgradcheck(lambda x: Exp.apply(x, scale=3.0), x)
    assert not Exp.apply(x.detach()).requires_grad


@pytest.mark.parametrize("materialize", [True, False])
def test_several_results(materialize):
    seen = []

    def forward(ctx, x):
        ctx.set_materialize_grads(materialize)
        constant = x + 1
        ctx.mark_non_differentiable(constant)
        return x * 2, x, constant, "text"

    def backward(ctx, *gradients):
        seen.extend(g if g is None else g.tolist() for g in gradients)
        return gradients[0] * 2

    x = leaf([1.0])
    double, same, constant, text = function(forward, backward).apply(x)
    assert (same is x, x.is_leaf, same.is_leaf, constant.requires_grad, text) == (False, True, False, False, "text")
    double.backward()
    assert seen == ([[1], [0], [0], None] if materialize else [[1], None, None, None])


def test_mark_dirty_rewrites_history_even_through_a_view():
    def forward(ctx, x):
        x.detach().numpy()[...] *= 3
        ctx.mark_dirty(x)
        return x

    triple = function(forward, lambda ctx, g: g * 3).apply
    x = leaf([1.0, 2.0])
    y = x * 1
    squares = y * y
    assert triple(y) is y
    triple(y[1:])
    assert y.tolist() == [3, 18]
    assert grad(y.sum(), x)[0].tolist() == [3, 9]
    with pytest.raises(RuntimeError, match="saved by mul, was overwritten by Op"):
        squares.sum().backward()


@pytest.mark.parametrize(
    ("backward", "error", "message"),
    [
        (lambda ctx, g: g, RuntimeError, "incorrect number of gradients"),
        (lambda ctx, g: (g, g), RuntimeError, "argument 1, which is not a tensor"),
        (lambda ctx, g: (g[:1], None), RuntimeError, r"Op returned an invalid gradient at index 0"),
        (lambda ctx, g: (1.0, None), TypeError, "Tensors or None"),
    ],
)
def test_a_bad_backward_is_named(backward, error, message):
    y = function(lambda ctx, x, n: x * n, backward).apply(leaf([1.0, 2.0]), 2)
    with pytest.raises(error, match=message):
        y.sum().backward()


def test_once_differentiable_refuses_a_second_derivative():
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x

    square = function(forward, once_differentiable(lambda ctx, g: 2 * g * ctx.saved_tensors[0])).apply
    x = leaf(3.0)
    (first,) = grad(square(x), x, create_graph=True)
    assert first.item() == 6
    with pytest.raises(RuntimeError, match="once_differentiable"):
        (first * x).backward()


@pytest.mark.parametrize("op", [Exp.apply, lambda x: checkpoint(minigrad.exp, x)])
def test_a_dropped_result_is_freed_without_the_collector(op):
    array = np.ones(3)
    alive = weakref.ref(array)
    gc.disable()
    try:
        y = op(leaf([1.0, 2.0, 3.0]) * minigrad.from_numpy(array))
        del array
        assert alive() is not None
        del y
        assert alive() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("use_reentrant", [True, False])
def test_checkpoint_gives_the_same_bits_with_dropout_and_closures(use_reentrant):
    w, x = leaf([[0.5, -1.0, 2.0]] * 4), minigrad.ones(4, 3, dtype=minigrad.float64)

    def block(x, shift):
        return minigrad.nn.functional.dropout((x * w + shift).tanh()).exp()

    def derivatives(run):
        minigrad.manual_seed(0)
        y = run(lambda x: run(block, x, 0.1) * w, x)
        (first,) = grad(y.sum(), w, create_graph=True)
        return first.tolist(), grad(first.square().sum(), w)[0].tolist(), minigrad.rand(2).tolist()

    assert derivatives(lambda *a: checkpoint(*a, use_reentrant=use_reentrant)) == derivatives(lambda f, *a: f(*a))


def test_checkpoint_saves_nothing_and_runs_once_more():
    calls = []

    def block(x):
        calls.append(x)
        return x.sin().exp()

    x = leaf([1.0, 2.0])
    y = checkpoint_sequential([block, block, minigrad.neg], 2, x)
    assert y.grad_fn.next_functions[0][0].saved_bytes == 16
    assert checkpoint(block, x).grad_fn.saved_bytes == 0
    calls.clear()
    y.sum().backward()
    assert len(calls) == 1
    assert x.grad.tolist() == grad(-block(block(x)).sum(), x)[0].tolist()


def test_checkpoint_refuses_to_recompute_from_changed_values():
    for changed in range(2):
        w, x = leaf([1.0]), leaf([2.0])
        y = checkpoint(lambda x, w=w: x * w, x)
        with minigrad.no_grad():
            (w, x)[changed].add_(1)
        with pytest.raises(CheckpointError, match="modified"):
            y.backward()
    sizes = [1, 2]
    y = checkpoint(lambda x: x.expand(sizes.pop()).exp(), leaf([1.0]))
    with pytest.raises(RuntimeError, match="must repeat itself"):
        y.sum().backward()


@pytest.mark.parametrize("forward", [lambda ctx, x: x, lambda ctx, x: x.view_as(x), lambda ctx, x: x.detach()])
def test_a_returned_input_is_a_view_that_refuses_writes(forward):
    reverse, w = function(forward, lambda ctx, g: -g).apply, leaf([1.0, 2.0])
    x = w * 1
    y = reverse(x)
    x.data.mul_(2)
    assert y.tolist() == [2, 4]
    assert grad(y.sum(), w, retain_graph=True)[0].tolist() == [-1, -1]
    for view in (y, y[1:]):
        with pytest.raises(RuntimeError, match="clone"):
            view.mul_(2)
    x.mul_(2)
    with pytest.raises(RuntimeError, match="Op returned a view of its input"):
        y.sum().backward()
