"""Lazy modules, the meta device, parametrizations and state-dict hooks."""

import copy
import pickle

import numpy as np
import pytest
import torch
from nn_twins import agree, noise, raised, seeded, twin_test, with_gradients

import minigrad
from minigrad import nn


def lazy_net(lib):
    nn = lib.nn
    layers = nn.LazyConv2d(4, 3, groups=2), nn.LazyBatchNorm2d(), nn.LazyConvTranspose2d(3, 2), nn.LazyInstanceNorm2d()
    return nn.Sequential(*layers, nn.Flatten(), nn.LazyLinear(5)).double()


@twin_test
def test_lazy_layers_become_ordinary_and_keep_their_parameters(lib):
    net, x = lazy_net(lib), noise(lib, 2, 6, 5, 5)
    before, optimizer = repr(net), lib.optim.SGD(net.parameters(), lr=0.1)
    refusals = raised(lambda: net[0].weight + 1), net[0].has_uninitialized_params()
    net(x)
    assert 0 < net[5].weight.abs().max() <= 48**-0.5
    net[1].reset_running_stats(), net[3].reset_running_stats()
    seeded(lib, net)(x).square().sum().backward()
    optimizer.step()
    return before, refusals, repr(net), net.state_dict()


def test_a_lazy_model_loads_before_its_first_call():
    trained, fresh, x = lazy_net(minigrad), pickle.loads(pickle.dumps(lazy_net(minigrad))), noise(minigrad, 2, 6, 5, 5)
    (trained := copy.deepcopy(trained))(x)
    fresh.load_state_dict(trained.state_dict())
    assert fresh.eval()(x).equal(trained.eval()(x))


@twin_test
def test_a_model_on_the_meta_device(lib):
    with lib.device("meta"):
        huge = lib.nn.Linear(10**6, 10**6)
        net = lib.nn.Sequential(lib.nn.Conv2d(3, 4, 3), lib.nn.BatchNorm2d(4), lib.nn.ReLU(), lib.nn.Flatten())
        made = [lib.arange(5), lib.full((2, 3), 1), lib.tensor([1.0]), lib.ones(2, device="cpu"), lib.randn(size=(3,))]
    output = copy.deepcopy(net).double()(lib.empty(2, 3, 8, 8, device="meta").double())
    made += [huge.weight, huge.weight.data.T, output, output.new_zeros(3), lib.ones(2).to(output), lib.zeros(1)]
    found = [(tuple(x.shape), x.dtype.itemsize, str(x.device), x.is_meta, x.requires_grad) for x in made]
    real = seeded(lib, copy.deepcopy(net).to_empty(device="cpu"))
    real[1].reset_running_stats()
    net.load_state_dict(real.state_dict(), assign=True)
    return (
        found,
        isinstance(huge.weight, lib.nn.Parameter),
        net(noise(lib, 2, 3, 4, 4)),
        real.to("meta")[0].bias.is_meta,
    )


@pytest.mark.parametrize(
    "read",
    ["x.sum().item()", "x.tolist()", "x.numpy()", "np.asarray(x)", "bool(x[0])", "float(x[0])", "x.cpu()",
     "x.to('cpu')", "x.nonzero()", "x[x > 0]", "x.equal(x)", "x.unique()", "real.copy_(x)", "real + x",
     "x.data.tolist()", "minigrad.tensor([x[0]])", "x.requires_grad_().sum().backward()",
     "real[x.long()].tolist()", "setattr(real, 'data', x)", "setattr(x, 'grad', real)", "setattr(real, 'real', x)"],
)  # fmt: skip
def test_reading_a_meta_tensor_raises(read):
    names = {"x": minigrad.ones(3, device="meta"), "real": minigrad.ones(3), "np": np}
    with pytest.raises(RuntimeError, match="meta"):
        eval(read, {"minigrad": minigrad, **names})


@twin_test
def test_a_meta_tensor_changes_its_shape_in_place_and_keeps_a_meta_gradient(lib):
    x = lib.empty(2, 1, 3, device="meta", requires_grad=True)
    x.grad = lib.empty_like(x)
    y = x * 2
    shapes = [tuple(change().shape) for change in (y.squeeze_, y.t_, lambda: y.unsqueeze_(0))]
    return shapes, y.is_meta, y.detach_().requires_grad, x.grad.is_meta


def test_skip_init_draws_nothing():
    state = minigrad.get_rng_state()
    layer = nn.utils.skip_init(nn.Linear, 3, 2)
    assert minigrad.get_rng_state().equal(state)
    assert type(layer.weight) is nn.Parameter and layer.weight.detach().fill_(1).sum() == 6


@twin_test
def test_parametrize(lib):
    class Scaled(lib.nn.Module):
        def forward(self, x):
            return 2 * x

        def right_inverse(self, x):
            return x / 2

    P, layer = lib.nn.utils.parametrize, seeded(lib, lib.nn.Linear(3, 3))
    weight = layer.weight
    P.register_parametrization(layer, "weight", Scaled())
    layer.weight = noise(lib, 3, 3)
    P.register_parametrization(layer, "weight", lib.nn.Tanh())
    found = [repr(layer), copy.deepcopy(layer).state_dict(), with_gradients(lib, layer(noise(lib, 3)), weight)]
    with P.cached():
        assert layer.weight is layer.weight
    found.append(raised(lambda: P.register_parametrization(layer, "bias", lib.nn.Unflatten(0, (1, 3)))))
    P.remove_parametrizations(layer, "weight")
    return found, layer.weight is weight, type(layer).__name__, layer.state_dict()


@pytest.mark.parametrize(
    "call",
    ["weight_norm(m)", "spectral_norm(m)", "orthogonal(m)", "orthogonal(m, 'weight', 'cayley')",
     "orthogonal(m, 'weight', 'matrix_exp')", "orthogonal(m, use_trivialization=False)"],
)  # fmt: skip
def test_parametrizations_continue_from_pytorchs_state(call):
    def build(lib):
        return eval(call, {**vars(lib.nn.utils.parametrizations), "m": seeded(lib, lib.nn.Linear(5, 3))})

    state = build(torch).state_dict()

    def program(lib):
        layer = build(lib)
        start = layer.weight if "spectral" not in call else None
        layer.load_state_dict(state)
        with lib.no_grad():
            for parameter in layer.parameters():
                parameter += 0.1 * noise(lib, *parameter.shape) * (parameter.abs() != 1)
        return start, with_gradients(lib, layer(noise(lib, 2, 5)), *layer.parameters())

    agree(program)


@twin_test
def test_state_dict_hooks(lib):
    net, calls = seeded(lib, lib.nn.Sequential(lib.nn.Linear(2, 2))), []
    net[0].register_state_dict_pre_hook(lambda module, *rest: calls.append(rest))
    net[0].register_state_dict_post_hook(lambda m, state, prefix, _: state.update(w=state.pop(prefix + "weight")))
    net.register_load_state_dict_pre_hook(lambda m, state, *_: state.update({"0.weight": 2 * state["w"]}))
    net.register_load_state_dict_post_hook(lambda m, keys: keys.unexpected_keys.remove("w"))
    net.load_state_dict(net.state_dict())
    handle = lib.nn.modules.module.register_module_forward_hook(lambda m, *_: calls.append(type(m).__name__))
    net(noise(lib, 2))
    handle.remove()
    return net(noise(lib, 2)), calls


@twin_test
def test_parameter_containers_hold_any_object(lib):
    values = [noise(lib, 2), "text", None, lib.nn.ReLU()]
    listed, named = lib.nn.ParameterList(values), lib.nn.ParameterDict(zip("abcd", values, strict=True))
    named.setdefault("e", 3), named.pop("b")
    return listed[1], listed.state_dict(), len(listed), list(named.copy()), named.popitem(), named.state_dict()


@twin_test
def test_fusing_and_structured_initialisers(lib):
    conv, norm = seeded(lib, lib.nn.Conv2d(2, 3, 2, bias=False)), seeded(lib, lib.nn.BatchNorm2d(3))
    norm(conv(noise(lib, 2, 2, 3, 3)))
    fused = lib.nn.utils.fuse_conv_bn_eval(conv.eval(), norm.eval())
    zeros = (lib.nn.init.sparse_(lib.empty(10, 4), 0.25) == 0).sum(0)
    return fused.state_dict(), zeros, lib.nn.init.dirac_(lib.empty(6, 2, 3, 4), 2)
