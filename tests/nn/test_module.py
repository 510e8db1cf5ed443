"""Module: registration, traversal, conversion, copying and state dicts."""

import copy
import gc
import pickle
import weakref

import pytest
import torch
from nn_twins import assert_same, noise, raised, seeded, twin_test

import minigrad
from minigrad import nn


def model(lib):
    """A tree with a shared layer, a tied weight, an absent child and both kinds of buffer."""
    net, shared = lib.nn.Module(), lib.nn.Linear(3, 3)
    net.scale = lib.nn.Parameter(lib.ones(3))
    net.body = lib.nn.Sequential(shared, lib.nn.BatchNorm1d(3), shared)
    net.head = lib.nn.Linear(3, 3, bias=False)
    net.head.weight = shared.weight
    net.add_module("absent", None)
    net.register_buffer("steps", lib.tensor(4))
    net.register_buffer("scratch", lib.ones(2), persistent=False)
    return seeded(lib, net)


def names(pairs):
    return [name for name, _ in pairs]


@twin_test
def test_traversal_order_and_duplicates(lib):
    net, visited = model(lib), []
    net.apply(lambda module: visited.append(type(module).__name__))
    walks = [net.named_parameters, net.named_buffers, net.named_modules]
    return (
        [
            names(walk(prefix=prefix, remove_duplicate=once))
            for walk in walks
            for prefix in ("", "p")
            for once in (0, 1)
        ],
        names(net.named_parameters(recurse=False)),
        names(net.body.named_children()),
        visited,
        net.state_dict(),
        [net.get_parameter("body.1.bias"), net.get_buffer("steps"), repr(net.get_submodule("body.2"))],
        repr(net),
    )


@twin_test
def test_reassigning_and_deleting_members(lib):
    net = model(lib)
    net.scale = None
    net.steps = lib.tensor(5)
    net.scratch = lib.nn.Parameter(lib.zeros(2))
    net.absent = lib.nn.ReLU()
    net.plain = lib.ones(1)
    net.plain = lib.nn.Parameter(lib.zeros(1))
    net.set_submodule("body.1", lib.nn.Tanh())
    del net.head
    return net.state_dict(), net.scale, hasattr(net, "head"), list(net._parameters), list(net._buffers), repr(net)


@twin_test
def test_bad_members_raise_as_in_pytorch(lib):
    class Early(lib.nn.Module):
        def __init__(self):
            self.layer = lib.nn.ReLU()

    net = model(lib)
    errors = [
        raised(call)
        for call in [
            Early,
            lambda: setattr(net, "scale", lib.ones(3)),
            lambda: setattr(net, "head", len),
            lambda: setattr(net, "steps", 3),
            lambda: net.register_buffer("a.b", lib.ones(1)),
            lambda: net.register_buffer("scale", lib.ones(1)),
            lambda: net.register_parameter("", None),
            lambda: net.add_module(3, lib.nn.ReLU()),
            lambda: net.add_module("train", lib.nn.ReLU()),
            lambda: net.get_submodule("scale"),
            lambda: net.get_parameter("body.9.weight"),
            lambda: net.nothing,
            lambda: net(1),
            lambda: net.train("yes"),
            lambda: net.to(lib.int64),
            lambda: lib.nn.Sequential([lib.nn.ReLU()]),
            lambda: lib.nn.Tanh(1),
        ]
    ]
    assert None not in errors
    return errors, net.state_dict()


@twin_test
def test_writing_to_the_registries_changes_the_forward_pass(lib):
    net = seeded(lib, lib.nn.Sequential(lib.nn.Linear(2, 2), lib.nn.ReLU()))
    weight, x = net[0].weight, noise(lib, 4, 2)
    net[0]._parameters["weight"] = weight * 2
    net[0]._parameters.update(bias=None)
    net._modules["1"] = lib.nn.Tanh()
    output = net(x)
    output.sum().backward()
    del net[0]._parameters["weight"]
    return output, weight.grad, hasattr(net[0], "weight"), repr(getattr(net, "1"))


@twin_test
def test_differentiable_clone_as_meta_learning_libraries_make_it(lib):
    layer, x = seeded(lib, lib.nn.Linear(2, 2)), noise(lib, 4, 2)
    clone = layer.__new__(type(layer))
    clone.__dict__ = layer.__dict__.copy()
    clone._parameters = clone._parameters.copy()
    for name, parameter in layer._parameters.items():
        clone._parameters[name] = parameter * 3
    clone(x).square().sum().backward()
    return clone(x), layer(x), layer.weight.grad


@twin_test
def test_conversion_keeps_parameters_and_integers(lib):
    net = model(lib)
    scale = net.scale
    scale.grad = lib.ones_like(scale)
    assert net.float() is net and net.scale is scale and net.head.weight is net.body[0].weight
    as_float = copy.deepcopy(net.state_dict()), scale.grad.clone()
    return as_float, net.to("cpu", lib.float64).state_dict(), net.to(lib.ones(1)).scratch


@twin_test
def test_channels_last_changes_no_result(lib):
    layer = seeded(lib, lib.nn.Conv2d(2, 3, 2)).to(memory_format=lib.channels_last)
    layer(noise(lib, 2, 2, 4, 4).to(memory_format=lib.channels_last)).square().sum().backward()
    lib.optim.SGD(layer.parameters(), lr=0.1, momentum=0.9).step()
    return layer.state_dict(), layer.weight.stride()


@twin_test
def test_modes_freezing_and_zero_grad(lib):
    net = model(lib)
    net.body(noise(lib, 5, 3)).square().sum().backward()
    net.zero_grad(set_to_none=False)
    zeroed = [parameter.grad for parameter in net.parameters()]
    net.zero_grad()
    net.eval().body.train().requires_grad_(False)
    return zeroed, [(p.grad, p.requires_grad) for p in net.parameters()], [m.training for m in net.modules()]


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda net: pickle.loads(pickle.dumps(net))])
def test_copies_are_independent_and_keep_their_ties(duplicate):
    net = model(minigrad)
    net.scale.requires_grad_(False)
    twin = duplicate(net)
    assert_same(twin.state_dict(), model(torch).state_dict())
    assert twin.head.weight is twin.body[0].weight is twin.body[2].weight is twin.head._parameters["weight"]
    assert type(twin.scale) is nn.Parameter and not twin.scale.requires_grad
    twin.head.weight.data.zero_()
    twin.head._parameters["weight"] = None
    assert twin.head.weight is None
    assert_same(net.state_dict(), model(torch).state_dict())


def test_a_dropped_model_is_freed_without_the_collector():
    gc.disable()
    try:
        net = model(minigrad)
        alive = weakref.ref(net.head)
        del net
        assert alive() is None
    finally:
        gc.enable()


@twin_test
def test_strict_and_lenient_loading(lib):
    net = model(lib)
    state = {name: tensor + 1 for name, tensor in net.state_dict().items()}
    partial = {name: state[name] for name in state if "bias" not in name and "tracked" not in name}
    partial |= {"extra": lib.ones(1), "body.1.extra": lib.ones(1), "nobody.weight": lib.ones(1), "scratch": lib.ones(2)}
    errors = [
        raised(lambda: model(lib).load_state_dict(partial)),
        raised(lambda: model(lib).load_state_dict({**state, "scale": lib.ones(4)}, strict=False)),
        raised(lambda: model(lib).load_state_dict({**state, "scale": [1, 2, 3]})),
        raised(lambda: model(lib).load_state_dict(net)),
    ]
    missing, unexpected = net.load_state_dict(partial, strict=False)
    return errors, missing, sorted(unexpected), copy.deepcopy(net.state_dict()), repr(net.load_state_dict(state))


def test_loading_errors_name_every_key_and_shape():
    with pytest.raises(RuntimeError, match=r'(?s)Missing.*"bias".*Unexpected.*"gain".*weight.*\(3, 2\).*\(2, 3\)'):
        nn.Linear(3, 2).load_state_dict({"weight": minigrad.ones(3, 2), "gain": minigrad.ones(1)})


@pytest.mark.parametrize("dtype", [torch.float64, torch.float16, torch.bfloat16])
def test_loads_a_pytorch_state_dict_as_it_is(dtype):
    theirs, ours = model(torch).to(dtype), model(minigrad)
    ours.apply(lambda module: getattr(module, "reset_parameters", list)())
    ours.load_state_dict(theirs.state_dict(keep_vars=True))
    assert_same(ours.state_dict(), theirs.double().state_dict())


def test_loads_pytorch_tensors_that_lie_at_odd_addresses():
    weight = torch.frombuffer(bytearray(17), dtype=torch.float32, offset=1).view(2, 2)
    layer = nn.Linear(2, 2, bias=False)
    layer.load_state_dict({"weight": weight})
    assert layer.weight.tolist() == [[0, 0], [0, 0]]


@twin_test
def test_assign_and_extra_state(lib):
    class Counted(lib.nn.Linear):
        count = 0

        def get_extra_state(self):
            return {"count": self.count}

        def set_extra_state(self, state):
            self.count = state["count"]

    source, target = seeded(lib, Counted(2, 2)), Counted(2, 2)
    source.count = 7
    target.load_state_dict(source.state_dict(), assign=True)
    return target.state_dict(), target.weight.data_ptr() == source.weight.data_ptr(), target.weight.requires_grad


@twin_test
def test_functional_call_and_nested_grad(lib):
    net, x = model(lib).body, noise(lib, 5, 3)
    net.eval()

    def loss(parameters):
        return lib.func.functional_call(net, parameters, x).square().mean()

    def after_one_step(parameters):
        gradients = lib.func.grad(loss)(parameters)
        return loss({name: parameters[name] - 0.1 * gradients[name] for name in parameters})

    start = dict(net.named_parameters())
    return lib.func.grad_and_value(after_one_step)(start)


def test_functional_call_restores_the_module_after_an_error():
    net = model(minigrad).body
    weight = net[0].weight
    with pytest.raises(RuntimeError):
        minigrad.func.functional_call(net, {"0.weight": minigrad.ones(1, 1)}, minigrad.ones(2, 3))
    assert net[0].weight is net[0]._parameters["weight"] is weight


@pytest.mark.parametrize("lib", [torch, minigrad])
def test_assigning_a_buffer_registers_it(lib):
    net, data = lib.nn.Module(), lib.zeros(2)
    net.kept, net.scratch = lib.nn.Buffer(data), lib.nn.Buffer(lib.ones(1), persistent=False)
    net.kept += 1
    net.scratch = net.scratch * 2
    assert data.tolist() == [1, 1]
    for each in net, copy.deepcopy(net), pickle.loads(pickle.dumps(net)).double():
        assert names(each.named_buffers()) == ["kept", "scratch"] and list(each.state_dict()) == ["kept"]
        assert each.scratch.item() == 2 and not list(each.parameters())


@pytest.mark.parametrize("lib", [torch, minigrad])
def test_assign_keeps_tied_parameters_tied(lib):
    source, target = model(lib), model(lib)
    target.load_state_dict(source.state_dict(keep_vars=True), assign=True)
    assert target.head.weight is target.body[0].weight is source.head.weight


@pytest.mark.parametrize("strict", [True, False])
def test_state_dict_keys_must_be_names(strict):
    with pytest.raises(TypeError, match="names as keys, but got 1"):
        model(minigrad).load_state_dict({1: minigrad.ones(1)}, strict)


@pytest.mark.parametrize("copied", [lambda state: state, dict, copy.deepcopy])
def test_a_module_that_is_given_anothers_attributes_computes_with_its_registries(copied):
    twin = nn.Linear(5, 5)
    twin.__dict__ = copied(vars(nn.Linear(1, 1, bias=False)))
    twin._parameters["weight"] = minigrad.full((1, 1), 3.0)
    assert twin(minigrad.ones(1)).item() == 3


def test_a_shallow_copy_shares_its_members_until_it_has_its_own_registry():
    first = nn.Linear(1, 1)
    second = copy.copy(first)
    second.weight = weight = nn.Parameter(minigrad.ones(1, 1))
    assert first.weight is weight is next(first.parameters())
    second._parameters = second._parameters.copy()
    first.weight = nn.Parameter(minigrad.zeros(1, 1))
    assert second.weight is weight is next(second.parameters())
