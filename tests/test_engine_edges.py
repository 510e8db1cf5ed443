"""Sequences of calls that must neither crash nor give a wrong gradient."""

import threading

import pytest
import torch

import minigrad as mg


def test_passes_on_several_threads_lose_no_gradient():
    def work(x, gradient, barrier):
        y = x.view(-1)
        barrier.wait()
        y.backward(gradient)

    for _ in range(20):
        x = mg.ones(1 << 20, requires_grad=True)
        arguments = x, mg.ones_like(x), threading.Barrier(4)
        threads = [threading.Thread(target=work, args=arguments) for _ in range(4)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        assert (x.grad == 4).all()


@pytest.mark.parametrize("lib", [mg, torch])
def test_retained_gradient_is_not_the_one_that_flows_on(lib):
    y = lib.ones(2, requires_grad=True) * 1
    z = y + 1
    z.retain_grad()
    y.register_hook(lambda g: g.mul_(0))
    (z * 3).sum().backward()
    assert z.grad.tolist() == [3, 3]


def test_gradient_that_is_resized_while_it_waits_is_refused():
    def shrink(g):
        replacement = g.clone()
        g.data = mg.ones(1)
        return replacement

    x = mg.randn(50, 50, requires_grad=True)
    a, b = x.softmax(1), x * 1
    b.register_hook(shrink)
    with pytest.raises(RuntimeError, match="waiting for softmax has been changed in place"):
        (a + b).backward(mg.ones(50, 50))


def test_max_pool_stays_inside_its_input_whatever_its_saved_positions():
    x = mg.randn(1, 1, 8, 8, requires_grad=True)
    y = mg.nn.functional.max_pool2d(x, 3, 1)
    y.grad_fn.saved_tensors[0].data.fill_(2**30)
    g = mg.ones_like(y).requires_grad_()
    (dx,) = mg.autograd.grad(y, x, g, create_graph=True)
    (dg,) = mg.autograd.grad(dx.sum(), g)
    assert not dx.any()
    assert not dg.any()


def test_split_blames_its_sizes():
    with pytest.raises(TypeError, match="argument 'split_size' must be int"):
        mg.ones(4).split(1.5)


@pytest.mark.parametrize("lib", [mg, torch])
def test_write_to_a_view_that_the_tape_cannot_follow_is_refused(lib):
    x = lib.ones(2, requires_grad=True) * 1
    with lib.no_grad():
        part = x[:1]
    for view in part, part[:]:
        with pytest.raises(RuntimeError, match="view"):
            view.mul_(2)
    with lib.no_grad():
        part.mul_(2)
    assert x.tolist() == [2, 1]


def test_var_does_not_blame_its_last_argument():
    with pytest.raises(TypeError, match="argument 'dim' must be int"):
        mg.ones(4).var(1.5)


@pytest.mark.parametrize("share", [lambda x: x, lambda x: x.view_as(x)])
def test_a_function_that_returns_its_input_gives_a_view_with_its_own_rule(share):
    class Reverse(mg.autograd.Function):
        forward = staticmethod(lambda ctx, x: share(x))
        backward = staticmethod(lambda ctx, g: -g)

    leaf = mg.ones(2, requires_grad=True)
    x = leaf * 1
    y = Reverse.apply(x)
    with pytest.raises(RuntimeError):
        y.mul_(5)
    (2 * x + 5 * y).sum().backward()
    assert (y.data_ptr(), leaf.grad.tolist()) == (x.data_ptr(), [2 - 5] * 2)


def test_filling_integers_with_a_value_that_requires_grad_records_nothing():
    x = mg.zeros(2, dtype=mg.int64).masked_fill_(mg.tensor([True, False]), mg.tensor(3.0, requires_grad=True))
    assert (x.tolist(), x.requires_grad) == ([3, 0], False)


def test_a_window_far_wider_than_the_channels_ends():
    x = mg.ones(1, 2, 1, dtype=mg.float64)
    assert mg.nn.functional.local_response_norm(x, 2**40, alpha=2**40, beta=1).flatten().tolist() == [1 / 3] * 2


def test_too_few_elements_have_no_combinations():
    assert mg.combinations(mg.ones(2), 3).shape == (0, 3)
    assert mg.combinations(mg.ones(0), 2**31, with_replacement=True).shape == (0, 2**31)
