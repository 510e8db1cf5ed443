"""What packages built on PyTorch do with its classes and its lesser names. Each runs on both libraries."""

import abc
import copy
import importlib
import pickle
import subprocess
import sys
import textwrap
from collections import OrderedDict

import numpy as np
import pytest
import torch

import minigrad
from minigrad.run import as_torch, run_script


def sample(lib, *shape, seed=0):
    return lib.tensor(np.random.default_rng(seed).normal(size=shape))


def filled(lib, module):
    for seed, parameter in enumerate(module.double().parameters()):
        parameter.data.copy_(sample(lib, *parameter.shape, seed=seed))
    return module


def assert_same(ours, theirs):
    if isinstance(theirs, list | tuple):
        assert len(ours) == len(theirs)
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    elif isinstance(theirs, torch.Tensor):
        np.testing.assert_allclose(ours.detach().numpy(), theirs.detach().numpy(), rtol=1e-9, strict=True)
    else:
        assert ours == theirs


def on_both(program):
    def test():
        theirs = program(torch)
        with as_torch():
            ours = program(minigrad)
        assert_same(ours, theirs)

    return test


@on_both
def test_a_hook_on_a_leafs_entry(lib):
    p, heard = sample(lib, 3).requires_grad_(), []
    node = p.expand_as(p).grad_fn.next_functions[0][0]
    handle = node.register_hook(lambda inputs, outputs: heard.append((inputs, outputs[0].clone(), p.grad.clone())))
    for scale in (2, 3):
        (scale * p * p).sum().backward()
    handle.remove()
    p.sum().backward()
    return heard


@on_both
def test_hooks_that_are_written_to_a_modules_tables(lib):
    first, second, third = (filled(lib, lib.nn.Linear(2, 2)) for _ in range(3))
    first.register_forward_hook(lambda module, args, output: 2 * output)
    second._forward_hooks = first._forward_hooks
    third._forward_pre_hooks[-1] = lambda module, args: -args[0]
    saved, x = dict(third._forward_pre_hooks), sample(lib, 2)
    results = [second(x), third(x), third._forward_pre_hooks.clear(), third(x)]
    third._forward_pre_hooks.update(saved)
    return results, third(x)


@on_both
def test_hooks_that_are_added_later_to_a_table_that_others_hold(lib):
    first, second, third, fourth = (filled(lib, lib.nn.Linear(2, 2)) for _ in range(4))
    copied, table, x = copy.copy(first), second._forward_hooks, sample(lib, 2)
    third._forward_hooks = fourth._forward_hooks
    before = [layer(x) for layer in (copied, second, fourth)]
    table[-1] = lambda module, args, output: 2 * output
    first.register_forward_hook(table[-1])
    third.register_forward_hook(table[-1])
    return before, [layer(x) for layer in (copied, second, fourth)]


@on_both
def test_a_compiled_module_forwards_len_and_del_unless_compiling_is_off(lib):
    layers = lib.nn.Sequential(lib.nn.Linear(1, 1))
    compiled = lib.compile(layers, backend="eager")
    layers.note = 1
    del compiled.note
    return len(compiled), hasattr(layers, "note"), lib.compile(layers, disable=True) is layers


@on_both
def test_a_recurrent_layer_goes_back_to_its_own_weights(lib):
    layer, x, results = filled(lib, lib.nn.LSTM(2, 2)), sample(lib, 3, 2), []
    for restore in (layer._init_flat_weights, layer.double):
        layer._flat_weights = [2 * weight for weight in layer._flat_weights]
        results.append(layer(x))
        restore()
        results.append(layer(x))
    return results


@on_both
def test_the_losses_of_aten_take_the_mean(lib):
    x, y = sample(lib, 2, 3), sample(lib, 2, 3, seed=1).sigmoid()
    return lib.ops.aten.kl_div(x, y), lib.ops.aten.kl_div(x, y, 2), lib.kl_div(x, y)


@on_both
def test_a_wrapper_that_patches_its_step(lib):
    class Wrapper(lib.optim.Optimizer):
        def __init__(self):
            self._optimizer_step_pre_hooks, self._optimizer_step_post_hooks = {}, {}
            self._patch_step_function()

        def step(self):
            return 3

    return Wrapper().step()


def test_pytorchs_plain_pickles_open():
    x = sample(torch, 2, 2)
    net = filled(torch, torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.GRUCell(3, 2)))
    data = pickle.dumps([x.t()[1], x.long(), x.relu().to_sparse(), torch.nn.Buffer(x), net])
    with as_torch():
        row, whole, sparse, buffer, layers = pickle.loads(data)
    assert_same([row, whole, sparse.to_dense(), layers(buffer)], [x.t()[1], x.long(), x.relu(), net(x)])
    assert type(layers[0].weight) is minigrad.nn.Parameter


@pytest.mark.parametrize("table", ["_forward_hooks", "_backward_hooks"])
@pytest.mark.filterwarnings("ignore:Using a non-full")
def test_emptying_one_table_of_hooks(table):
    def program(lib):
        layer = lib.nn.Tanh()
        layer.register_backward_hook(lambda module, inputs, outputs: (3 * inputs[0],))
        setattr(layer, table, OrderedDict())
        x = sample(lib, 2).requires_grad_()
        return lib.autograd.grad(layer(x).sum(), x)

    on_both(program)()


@on_both
def test_backward_hooks_on_every_module(lib):
    hooks, x = lib.nn.modules.module, sample(lib, 2).requires_grad_()
    with (
        hooks.register_module_full_backward_hook(lambda module, inputs, outputs: (inputs[0] + 1,)),
        hooks.register_module_full_backward_pre_hook(lambda module, outputs: (3 * outputs[0],)),
    ):
        hooked = lib.autograd.grad(lib.nn.Tanh()(x).sum(), x)
    return hooked, lib.autograd.grad(lib.nn.Tanh()(x).sum(), x)


@on_both
def test_a_compiled_module_is_a_wrapper(lib):
    layer = filled(lib, lib.nn.Linear(2, 2))
    compiled = lib.compile(layer, backend="eager").eval()
    compiled.note = 3
    copied = copy.deepcopy(compiled)
    facts = compiled._orig_mod is layer, layer.note, layer.training, compiled.training, compiled.in_features
    return facts, list(compiled.state_dict()), copied.weight, compiled(sample(lib, 2))


@on_both
def test_settings_that_are_changed_later(lib):
    cell, conv = filled(lib, lib.nn.RNNCell(2, 3)), filled(lib, lib.nn.Conv1d(2, 2, 3, padding=1))
    cell.nonlinearity, conv.padding_mode, conv.padding = "relu", "circular", (0,)
    return cell(sample(lib, 2)), conv(sample(lib, 2, 4))


@on_both
def test_the_class_of_an_entry_has_its_name(lib):
    node = sample(lib, 2).requires_grad_().exp().grad_fn
    return node.__class__.__name__, node.next_functions[0][0].__class__.__name__


@on_both
def test_an_optional_library_of_ops_is_missing(lib):
    with pytest.raises(OSError):
        lib.ops.load_library("unheard.so")
    return lib.is_inference(sample(lib, 1))


@on_both
def test_a_child_that_took_over_anothers_attributes(lib):
    original, twin, x = filled(lib, lib.nn.Linear(2, 2)), lib.nn.Linear(2, 2), sample(lib, 2)
    vars(twin).update(vars(original))
    net = lib.nn.Sequential(twin)
    original.weight = lib.nn.Parameter(-original.weight)
    return net(x), lib.func.functional_call(net, {"0.bias": x}, x)


@on_both
def test_kinds_of_layers(lib):
    class Named:
        def __init__(self, name):
            self.name = name

    class Both(lib.nn.Module, Named):
        call_super_init = True

    nn = lib.nn
    kinds = isinstance(nn.ZeroPad2d(1), nn.ConstantPad2d), isinstance(nn.AvgPool1d(1), nn.modules.pooling._AvgPoolNd)
    return kinds, Both("a").name, sorted(nn.modules.activation.__all__)


@on_both
def test_the_helpers_of_an_edited_attention_layer(lib):
    F, x, w = lib.nn.functional, sample(lib, 3, 2, 4), sample(lib, 12, 4)
    mask = F._canonical_mask(x[:, :, 0].T > 0, "mask", F._none_or_dtype(None), "other", x.dtype)
    projections = F._in_projection_packed(x, x + 1, -x, w, w[:, 0]), F._in_projection(x, x, x, *w.chunk(3))
    return mask, F._mha_shape_check(x, x, x, mask, None, 2), projections


@on_both
def test_a_function_that_names_its_backward_vjp(lib):
    class Doubled(lib.autograd.Function):
        forward = staticmethod(lambda ctx, x: 2 * x)
        vjp = staticmethod(lambda ctx, gradient: 5 * gradient)

    x = sample(lib, 2).requires_grad_()
    return lib.autograd.grad(Doubled.apply(x).sum(), x)


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")
@on_both
def test_old_spellings(lib):
    x = sample(lib, 2, 2)
    lib.testing.assert_allclose(x.float(), x + 1e-6)
    with pytest.raises(AssertionError):
        lib.testing.assert_allclose(x, x + 1e-3)
    leaf = x.sigmoid().requires_grad_()
    lib.autograd.backward([leaf * leaf], grad_variables=[x])
    return [
        leaf.grad,
        lib.autograd.grad(leaf.bernoulli().sum(), leaf, only_inputs=False),
        lib.nn.functional.log_softmax(x, 0, _stacklevel=5),
        lib.frobenius_norm(x, [0, 1]),
        lib.nuclear_norm(x),
        lib.nn.utils.rnn.invert_permutation(lib.tensor([2, 0, 1])),
        tuple(lib.FloatTensor(size=(2, 3)).shape),
        lib.nn._reduction.legacy_get_string(False, None),
    ]


@on_both
def test_getattr_by_name(lib):
    class Wrapper(lib.nn.Module):
        def __getattr__(self, name):
            return 7 if name == "seven" else lib.nn.Module.__getattr__(self, name)

    wrapper = Wrapper()
    wrapper.inner = filled(lib, lib.nn.Linear(2, 2))
    return wrapper.seven, hasattr(wrapper, "eight"), wrapper.__getattr__("inner").__getattr__("weight")


def test_getattr_of_the_base_class_without_minigrad_run():
    program = """
        from minigrad import nn
        assert not hasattr(nn.Linear, "__getattr__")
        class Wrapper(nn.Module):
            def __getattr__(self, name):
                return nn.Module.__getattr__(self, name)
        try:
            Wrapper().unheard
        except AttributeError as error:
            assert error.args == ("'Wrapper' object has no attribute 'unheard'",)
    """
    subprocess.run([sys.executable, "-c", textwrap.dedent(program)], check=True)


@on_both
def test_a_copy_that_stores_its_members_itself_leaves_the_original_alone(lib):
    class Functional(lib.nn.BatchNorm1d):
        __setattr__ = object.__setattr__

        def __init__(self, original):
            lib.nn.Module.__init__(self)
            self._parameters = OrderedDict()
            for name, value in vars(original).items():
                if name[0] != "_" and name not in original._parameters:
                    setattr(self, name, value)
            for name, value in original._buffers.items():
                self._buffers[name] = value.clone()
            for name, value in original._parameters.items():
                self._parameters[name] = value * 2

    original = filled(lib, lib.nn.BatchNorm1d(3))
    twin = Functional(original)
    return twin(sample(lib, 4, 3)), twin.running_mean, original.running_mean


@on_both
def test_a_method_hides_a_child_of_its_name(lib):
    net = lib.nn.Module()
    net.parameters = lib.nn.ParameterList([sample(lib, 2)])
    found = list(net.parameters()), list(copy.deepcopy(net).parameters()), list(net.state_dict())
    del net.parameters
    return found, list(net.parameters())


@on_both
def test_swapping_parameters_for_a_block(lib):
    layer, x = filled(lib, lib.nn.Linear(2, 2)), sample(lib, 2)
    with importlib.import_module("torch.nn.utils.stateless")._reparametrize_module(layer, {"bias": x}):
        inside = layer(x)
    return inside, layer(x)


@on_both
def test_subclasses_that_start_from_a_layers_base(lib):
    class Masked(lib.nn.Conv2d):
        def __init__(self):
            super(lib.nn.Conv2d, self).__init__(2, 3, (2, 2), (1, 1), (0, 0), (1, 1), False, (0, 0), 1, True, "zeros")

    class Minimal(lib.nn.RNNCellBase):
        def __init__(self):
            super().__init__(2, 3, bias=True, num_chunks=2)

    shapes = [tuple(p.shape) for p in Minimal().parameters()]
    return filled(lib, Masked())(sample(lib, 1, 2, 3, 3)), shapes


@on_both
def test_a_parameter_class_with_more_arguments(lib):
    class OnManifold(lib.nn.Parameter):
        def __new__(cls, data, manifold=None):
            made = lib.Tensor._make_subclass(cls, data, True)
            made.manifold = manifold
            return made

    return OnManifold(sample(lib, 2), manifold="sphere").manifold


@on_both
def test_layers_call_a_replaced_function(lib):
    F, net = lib.nn.functional, filled(lib, lib.nn.Sequential(lib.nn.Conv1d(1, 2, 1), lib.nn.ReLU()))
    conv1d = F.conv1d
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(F, "relu", lambda x, inplace=False: x.abs())
        patch.setattr(F, "conv1d", lambda x, weight, *rest: conv1d(x, weight.sign(), *rest))
        return net(sample(lib, 2, 1, 3))


@pytest.mark.parametrize("is_packed", [False, True])
@pytest.mark.parametrize(("kind", "options"), [("LSTM", {}), ("LSTM", {"proj_size": 2}), ("GRU", {"bias": False})])
def test_recurrent_layers_as_functions(kind, options, is_packed):
    def program(lib):
        layer = filled(lib, getattr(lib.nn, kind)(2, 3, 2, bidirectional=True, batch_first=True, **options))
        x, h = sample(lib, 2, 4, 2), sample(lib, 4, 2, layer.proj_size or 3)
        hx = (h, sample(lib, 4, 2, 3)) if kind == "LSTM" else h
        layer.check_forward_args(x, hx, None)
        settings = [2 * w for w in layer._flat_weights], layer.bias, 2, 0.0, True, True
        run = getattr(lib._VF, kind.lower())
        packed = lib.nn.utils.rnn.pack_padded_sequence(x, [4, 2], batch_first=True)
        results = run(packed.data, packed.batch_sizes, hx, *settings) if is_packed else run(x, hx, *settings, True)
        results[0].sum().backward()
        return results, layer.weight_hh_l1.grad, layer.permute_hidden(hx, lib.tensor([1, 0]))

    on_both(program)()


@pytest.mark.filterwarnings("ignore:reduction")
@on_both
def test_low_level_spellings(lib):
    x, y, signs = sample(lib, 3, 4), sample(lib, 3, 4, seed=1), sample(lib, 3, seed=2).sign()
    aten, kernel = lib.ops.aten, sample(lib, 3, 2, 2)
    return [
        lib.nn.MSELoss(reduction="elementwise_mean")(x, y),
        *(lib.kl_div(x, y.abs(), reduction) for reduction in range(3)),
        lib.kl_div(x, y, log_target=True),
        lib.binary_cross_entropy_with_logits(x, y.sigmoid(), None, y.abs(), 2),
        lib.cosine_embedding_loss(x, y, signs, 0.1, 0),
        lib.hinge_embedding_loss(x[:, 0], signs),
        lib.margin_ranking_loss(x[:, 0], y[:, 0], signs, 0.5, 2),
        lib.poisson_nll_loss(x, y.abs(), True, False, 1e-8, 1),
        lib.triplet_margin_loss(x, y, -x),
        lib.convolution(x[None], kernel, None, [2], [0], [1], True, [1], 1),
        lib.fill(x, 2),
        aten.add.Tensor(x, y, alpha=2),
        aten.leaky_relu.default(x, 0.2),
        aten.view(x, [-1]),
        aten.slice(x, -1, 0, -1, 2),
        "indexing" in lib.meshgrid.__kwdefaults__,
        [type(size) for size in lib.Size([lib.tensor(2), 3])],
    ]


@on_both
def test_frexp(lib):
    edges = [0.0, -0.0, 1, -8, 8 - 2**-50, 1e-310, 1e308, 0.3, float("inf")]
    x = lib.tensor(edges, dtype=lib.float64)
    leaf = sample(lib, 4).requires_grad_()
    leaf.frexp().mantissa.sum().backward()
    return tuple(lib.frexp(x)), tuple(x[:4].float().frexp()), leaf.grad


@on_both
def test_helpers_of_optimizers_and_reversible_nets(lib):
    grouped = importlib.import_module("torch.utils._foreach_utils")._group_tensors_by_device_and_dtype
    xs = [sample(lib, 1), sample(lib, 2).float(), sample(lib, 3)]
    lists, indices = grouped([xs, [-x for x in xs]], with_indices=True)[xs[0].device, lib.float64]

    def quartic(x, t, d):
        return float((x + t * d).pow(4).sum()), 4 * (x + t * d) ** 3

    x = xs[2] * 9
    f, g = quartic(x, 0, x)
    search = importlib.import_module("torch.optim.lbfgs")._strong_wolfe
    loss, gradient, step, trials = search(quartic, x, 1.0, -g, f, g, -g.dot(g))
    states = importlib.import_module("torch.utils.checkpoint").get_device_states(*xs)
    factor = importlib.import_module("torch.distributions.multivariate_normal")._precision_to_scale_tril
    return (
        factor(x.outer(x) + lib.eye(3)),
        lists,
        indices,
        lib.tensor([loss, float(step)]).double(),
        gradient,
        trials,
        states,
    )


@on_both
def test_telling_libraries_and_dtypes_apart(lib):
    class Prior(abc.ABC, lib.distributions.Wishart):
        pass

    x = sample(lib, 2)
    rare = {lib.uint16, lib.complex32, lib.float8_e5m2}
    return type(x).__module__, lib.nn.Parameter.__module__, x.dtype in rare, isinstance(x, lib.Future)


def test_pickles_made_under_minigrad_run_open_without_it():
    with as_torch():
        data = pickle.dumps([minigrad.ones(1), minigrad.nn.Parameter(minigrad.ones(1))])
    assert list(map(type, pickle.loads(data))) == [minigrad.Tensor, minigrad.nn.Parameter]


def test_an_import_that_is_never_used_does_not_stop_a_program(tmp_path):
    (tmp_path / "optional_part.py").write_text("from torch.nn.modules.conv import _Unheard")
    program = """
        import pytest, torch
        from torch.nn.modules.conv import _Unheard, Conv2d
        from torch.utils._unheard.deeper import LIMIT
        import torchvision.unheard
        assert not hasattr(torch.nn.modules.conv, "_Unheard")
        uses = _Unheard, lambda: isinstance(Conv2d(1, 1, 1), _Unheard), lambda: LIMIT == 3, lambda: not LIMIT
        uses += lambda: f"{LIMIT}", lambda: str(LIMIT), lambda: not LIMIT.flag, lambda: setattr(_Unheard, "flag", 1)
        for use in (*uses, lambda: setattr(torchvision.unheard, "flag", 1)):
            with pytest.raises(NotImplementedError, match="minigrad lacks torch"):
                use()
        with pytest.raises(ImportError):
            from torch.nn import Unheard
        with pytest.raises(ImportError):
            import torch.unheard
        with pytest.raises(ImportError):
            import optional_part
        with pytest.raises(ImportError):
            exec("from minigrad.nn import Unheard")

        class Own(_Unheard):
            pass
        Own.flag = 1

        def newer():
            from torch.nn import Unheard
        with pytest.raises(ImportError):
            newer()
    """
    (tmp_path / "main.py").write_text(textwrap.dedent(program))
    run_script(tmp_path / "main.py")
