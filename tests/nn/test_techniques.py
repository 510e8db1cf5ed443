"""Techniques that span several parts of the interface, each run on both libraries."""

import importlib

import numpy as np
import pytest
import torch
from nn_twins import agree, noise, raised, seeded, twin_test, with_gradients

import minigrad


def submodule(lib, name):
    return importlib.import_module(f"{lib.__name__}.{name}")


def small_net(lib):
    nn = lib.nn
    return seeded(lib, nn.Sequential(nn.Linear(4, 5), nn.BatchNorm1d(5), nn.ReLU(True), nn.Linear(5, 3)))


@pytest.mark.parametrize("strategy", ["cos", "linear"])
def test_weight_averaging(strategy):
    def program(lib):
        swa, net = submodule(lib, "optim.swa_utils"), small_net(lib)
        optimizer = lib.optim.SGD(net.parameters(), 0.1)
        schedule, rates = swa.SWALR(optimizer, 0.01, 3, strategy), []
        averages = [
            swa.AveragedModel(net, avg_fn=lambda average, latest, n: (average * n + latest) / (n + 1)),
            swa.AveragedModel(net, multi_avg_fn=swa.get_ema_multi_avg_fn(0.75), use_buffers=True),
            swa.AveragedModel(net),
        ]
        for step in range(4):
            optimizer.zero_grad()
            net(noise(lib, 6, 4, seed=step)).square().mean().backward()
            optimizer.step()
            schedule.step()
            rates += schedule.get_last_lr()
            for average in averages:
                average.update_parameters(net)
        swa.update_bn([(noise(lib, 6, 4, seed=i), None) for i in range(2)], averages[0].eval())
        states = [{name: x.float() for name, x in average.state_dict().items()} for average in averages]
        return lib.tensor(rates, dtype=lib.float64), states, averages[0].training

    agree(program)


@twin_test
def test_pruning(lib):
    prune, net = submodule(lib, "nn.utils.prune"), small_net(lib)
    weight, seen = net[0].weight, [prune.is_pruned(net)]
    prune.l1_unstructured(net[0], "weight", 0.3)
    prune.l1_unstructured(net[0], "weight", 2)
    prune.ln_structured(net[3], "weight", 0.4, n=2, dim=1)
    prune.ln_structured(net[3], "weight", 1, n=1, dim=0)
    prune.global_unstructured([(net[0], "weight"), (net[3], "bias")], prune.L1Unstructured, amount=0.25)
    prune.random_unstructured(net[1], "bias", 1.0)
    seen += [with_gradients(lib, net(noise(lib, 6, 4)), *net.parameters()), net.state_dict(), prune.is_pruned(net)]
    seen += [raised(lambda: prune.l1_unstructured(net[1], "weight", 1.5))]
    prune.remove(net[0], "weight")
    return seen, net[0].weight is weight, net[0].state_dict(), raised(lambda: prune.remove(net[0], "weight"))


@pytest.mark.filterwarnings("ignore::FutureWarning")  # PyTorch's, which prefers full hooks
@twin_test
def test_guided_backpropagation_through_an_in_place_activation(lib):
    net, x, seen = small_net(lib), noise(lib, 6, 4, requires_grad=True), []
    net[1].register_backward_hook(lambda module, grad_input, grad_output: seen.append(grad_output[0]))
    with net[2].register_backward_hook(lambda module, grad_input, grad_output: (grad_input[0].relu(),)):
        guided = with_gradients(lib, net(x), x)
    return guided, with_gradients(lib, net(x), x), seen


@twin_test
def test_per_sample_gradients_are_off_the_tape(lib):
    net = seeded(lib, lib.nn.Linear(4, 2))
    weights = {name: parameter.detach() for name, parameter in net.named_parameters()}
    gradient = lib.func.grad(lambda weights, x: lib.func.functional_call(net, weights, x).sin().sum())
    found = lib.vmap(gradient, (None, 1))(weights, noise(lib, 4, 3))
    return found, found["bias"].requires_grad, raised(lambda: lib.vmap(lambda x: x + lib.rand(()))(weights["bias"]))


@twin_test
def test_function_transforms_nest(lib):
    func, x, outer = lib.func, noise(lib, 3), noise(lib, 3, seed=1, requires_grad=True)
    return (
        func.grad(func.grad(lib.sin))(x[0]),
        func.jacrev(lambda a, b: (a * b, a.sum()), (0, 1))(x, x.exp()),
        func.hessian(lambda a: a.prod())(x),
        with_gradients(lib, func.grad(lambda a: (a * a * outer).sum())(x), outer),
    )


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
@pytest.mark.parametrize("padding_idx", [None, 2])
def test_embedding_bag(mode, padding_idx):
    def program(lib):
        bag = seeded(lib, lib.nn.EmbeddingBag(5, 3, mode=mode, padding_idx=padding_idx))
        labels = lib.tensor([1, 2, 4, 4, 0, 2])
        results = [bag(labels, lib.tensor([0, 2, 2, 5])), bag(labels.view(2, 3))]
        if mode == "sum":
            results.append(bag(labels, lib.tensor([0, 3]), noise(lib, 6)))
        return [with_gradients(lib, y, bag.weight) for y in results], raised(lambda: bag(labels))

    agree(program)


@twin_test
def test_unpooling_and_pairwise_distances(lib):
    x = noise(lib, 2, 2, 5, 6, requires_grad=True)
    pool, unpool = lib.nn.MaxPool2d(2, return_indices=True), lib.nn.MaxUnpool2d(2)
    results = unpool(*pool(x)), unpool(*pool(x), x.shape), lib.nn.functional.pdist(x[0, 0])
    return [with_gradients(lib, y, x) for y in results]


@twin_test
def test_wrapping_a_tensor_keeps_its_history(lib):
    x = lib.ones(2, requires_grad=True)
    lib.Tensor(x * 3).sum().backward()
    return x.grad, isinstance(x, lib.autograd.Variable), isinstance(3, lib.autograd.Variable)


@twin_test
def test_changing_a_shape_in_place(lib):
    base = noise(lib, 3, 4)
    turned, shrunk = base.detach().t_(), base.detach().resize_(2, 2)
    base.mul_(2)
    return turned, shrunk, base.clone().transpose_(1, 0), base.clone().resize_(5, 4)[:3], base.resize_as_(turned)


def test_errors_name_their_cause():
    with pytest.raises(TypeError, match=r"max\(\) expects a Tensor, not list"):
        minigrad.max([1, 2])
    with pytest.raises(minigrad.linalg.LinAlgError, match="singular"):
        minigrad.ones(2, 2).inverse()
    with pytest.raises(minigrad.linalg.LinAlgError, match="positive-definite"):
        minigrad.linalg.cholesky(-minigrad.eye(2))
    with pytest.raises(RuntimeError, match="requires grad"):
        minigrad.ones(2, 2, requires_grad=True).resize_(4)
    with pytest.raises(AttributeError, match=r"minigrad lacks minigrad\.nn\.NoSuchLoss"):
        minigrad.nn.NoSuchLoss()


@pytest.mark.parametrize("p", [0.5, 1, 2, 3])
def test_pdist_of_many_rows_goes_in_blocks(p):
    array, found = np.random.default_rng(0).standard_normal((100, 220)), []
    for lib in minigrad, torch:
        x = lib.tensor(array, requires_grad=True)
        distances = lib.nn.functional.pdist(x, p)
        found.append([distances.detach().numpy(), lib.autograd.grad(distances.sum(), x)[0].numpy()])
    for ours, theirs in zip(*found, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-7)
