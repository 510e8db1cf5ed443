"""backward, grad, grad modes, autograd.functional and gradcheck."""

import pytest
import torch

import minigrad
from minigrad.autograd import Function, GradcheckError, Variable, functional, grad, gradcheck, gradgradcheck


def leaf(values, lib=minigrad):
    return lib.tensor(values, dtype=lib.float64, requires_grad=True)


def assert_same(ours, theirs):
    assert isinstance(ours, tuple) == isinstance(theirs, tuple)
    if isinstance(ours, tuple):
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    else:
        torch.testing.assert_close(torch.tensor(ours.detach().numpy()), theirs.detach())
        assert ours.requires_grad == theirs.requires_grad


def test_grad_modes_nest_and_decorate():
    x = leaf(1.0)
    with minigrad.no_grad():
        with minigrad.enable_grad():
            assert (x * 2).requires_grad
        assert not (x * 2).requires_grad
    for mode in [minigrad.no_grad, minigrad.no_grad(), minigrad.inference_mode]:
        assert not mode(lambda: x * 2)().requires_grad
    double = minigrad.set_grad_enabled(False)(lambda: x * 2)
    assert minigrad.is_grad_enabled()
    assert not double().requires_grad
    with pytest.raises(KeyError), minigrad.no_grad():
        raise KeyError
    assert minigrad.is_grad_enabled()


def test_decorated_generator_sets_the_mode_only_while_it_runs():
    @minigrad.no_grad()
    def modes():
        yield minigrad.is_grad_enabled()
        yield minigrad.is_grad_enabled()

    assert [(inside, minigrad.is_grad_enabled()) for inside in modes()] == [(False, True)] * 2


def test_backward_with_several_roots_and_chosen_inputs():
    a, b = leaf([1.0, 2.0]), Variable(minigrad.ones(2, dtype=minigrad.float64), requires_grad=True)
    minigrad.autograd.backward([(a * b).sum(), a * a], [None, minigrad.ones(2)], inputs=[a])
    assert (a.grad.tolist(), b.grad) == ([3, 5], None)
    with pytest.raises(RuntimeError, match="2 tensors to differentiate, but 1"):
        minigrad.autograd.backward([a.sum(), b.sum()], [None])


def test_grad_of_an_unused_input():
    a, b = leaf([1.0]), leaf([1.0, 2.0])
    with pytest.raises(RuntimeError, match=r"input 1, of shape \[2\]"):
        grad(a * 2, [a, b])
    assert grad(a * 2, [a, b], allow_unused=True)[1] is None
    assert grad(a * 2, [a, b], materialize_grads=True)[1].tolist() == [0, 0]
    assert a.grad is None


def test_batched_gradients():
    x = leaf([1.0, 2.0])
    assert grad(x * x, x, minigrad.eye(2), is_grads_batched=True)[0].tolist() == [[2, 0], [0, 4]]


def test_a_hook_on_grad_fn_replaces_the_gradients():
    a, b = leaf(2.0), leaf(3.0)
    y = a * b
    handle = y.grad_fn.register_hook(lambda grad_inputs, grad_outputs: (grad_inputs[1], grad_outputs[0]))
    assert [g.item() for g in grad(y, [a, b], retain_graph=True)] == [2, 1]
    handle.remove()
    assert [g.item() for g in grad(y, [a, b])] == [3, 2]


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize("name", ["vjp", "jvp", "jacobian", "hessian", "hvp", "vhp"])
@pytest.mark.parametrize("count", [1, 2])
def test_functional_matches_pytorch(name, count, create_graph):
    def run(lib):
        def function(a, b=3.0):
            y = (a.sin() * b).exp()
            return y.sum() if name.startswith(("h", "vh")) else y if count == 1 else (y, a * a * b)

        inputs = tuple(leaf([[0.3 * i, 0.5, -1.0]], lib) for i in range(1, count + 1))
        v = tuple(leaf([[2.0, -1.0 * i, 0.5]], lib) for i in range(count))
        arguments = [x[0] if count == 1 else x for x in (inputs, v)]
        method = getattr(lib.autograd.functional, name)
        with lib.no_grad():
            return method(function, *arguments[: 1 if name.endswith("ian") else 2], create_graph=create_graph)

    assert_same(run(minigrad), run(torch))


def test_functional_on_independent_inputs_and_bad_arguments():
    x = minigrad.ones(2)
    assert functional.jacobian(lambda a, b: a * 2, (x, x))[1].tolist() == [[0, 0], [0, 0]]
    assert functional.hessian(lambda a: a.sum(), x).tolist() == [[0, 0], [0, 0]]
    with pytest.raises(RuntimeError, match="independent"):
        functional.jacobian(lambda a, b: a * 2, (x, x), strict=True)
    with pytest.raises(RuntimeError, match=r"shapes \[\[2\]\]"):
        functional.vjp(minigrad.exp, x)
    with pytest.raises(RuntimeError, match="one element"):
        functional.hessian(minigrad.exp, x)


class Cube(Function):
    """Its derivative is right, but is built from a constant, so the second derivative is not."""

    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x**3

    @staticmethod
    def backward(ctx, g):
        (x,) = ctx.saved_tensors
        return 3 * g * x * x.detach()


def test_gradcheck_names_the_input_the_element_and_both_values():
    def function(a, b):
        y = a * b
        y.requires_grad and y.register_hook(lambda g: g * minigrad.tensor([1, 1, 0.5]))
        return y

    a, b = minigrad.full((3,), 4.0, dtype=minigrad.float64), leaf([1.0, 2.0, 3.0])
    with pytest.raises(GradcheckError, match=r"input 1: .* input element \[2\], backward gives 2 .* give 4 "):
        gradcheck(function, (a, b))
    assert not gradcheck(function, (a, b), raise_exception=False)
    assert gradcheck(minigrad.mul, (a, b))
    assert (b.tolist(), b.grad) == ([1, 2, 3], None)


def test_gradcheck_reaches_closures_and_notices_lost_history():
    w = leaf([[1.0, 2.0], [3.0, 4.0]])
    assert gradcheck(lambda _: (w * w).sum(0), w)
    assert not gradcheck(lambda x: x.detach() * 2, w, raise_exception=False)
    with pytest.warns(UserWarning, match="float64"):
        gradcheck(minigrad.neg, minigrad.ones(1, requires_grad=True), eps=1e-2)


def test_gradgradcheck_checks_the_second_derivative():
    x = leaf([0.5, 2.0])
    assert gradgradcheck(lambda a, b: (a * b).tanh(), (x, leaf(0.3)), gen_non_contig_grad_outputs=True)
    assert gradcheck(Cube.apply, x)
    with pytest.raises(GradcheckError, match="input 0's gradient with respect to input 0"):
        gradgradcheck(Cube.apply, x)


@pytest.mark.parametrize("lib", [torch, minigrad])
def test_inputs_by_name(lib):
    a, b = leaf(2.0, lib), leaf(3.0, lib)
    found = lib.autograd.grad(a * b, {"b": b, "a": a})
    assert {name: gradient.item() for name, gradient in found.items()} == {"a": 3, "b": 2}
    (a * b).backward(inputs={"a": a})
    assert a.grad.item() == 3 and b.grad is None


def test_transposing_a_square_leaf_in_place_keeps_its_gradient():
    w = minigrad.ones(2, 2, requires_grad=True)
    w.sum().backward()
    with minigrad.no_grad():
        w.t_()
    w.sum().backward()
    assert w.grad.tolist() == [[2, 2], [2, 2]]
