"""The arguments of each transform, layers under them, and the cases that must raise."""

import copy

import pytest
from nn_twins import agree, noise, raised, seeded, twin_test

import minigrad
from minigrad import func, nn
from minigrad.autograd import forward_ad
from minigrad.nn import functional as F

LAYERS = {
    "conv": (lambda nn: nn.Conv2d(4, 6, 3, 2, 1, groups=2), (2, 4, 5, 5)),
    "unbatched conv": (lambda nn: nn.Conv1d(2, 3, 2, padding="same"), (2, 5)),
    "transposed conv": (lambda nn: nn.ConvTranspose2d(2, 3, 2, 2), (1, 2, 3, 3)),
    "pools": (lambda nn: nn.Sequential(nn.Conv2d(1, 2, 1), nn.MaxPool2d(2), nn.AvgPool2d(2)), (2, 1, 4, 8)),
    "layer norm": (lambda nn: nn.LayerNorm(4), (3, 4)),
    "group norm": (lambda nn: nn.GroupNorm(2, 4), (2, 4, 3)),
    "batch norm": (lambda nn: nn.BatchNorm1d(3, track_running_stats=False), (4, 3, 2)),
    "batch norm in eval": (lambda nn: nn.BatchNorm1d(3).eval(), (4, 3)),
    "lstm": (lambda nn: nn.LSTM(2, 3, bidirectional=True), (3, 2, 2)),
    "gru": (lambda nn: nn.GRU(2, 3), (3, 2, 2)),
    "transformer": (lambda nn: nn.TransformerEncoderLayer(4, 2, 6, dropout=0.0), (3, 2, 4)),
}


def first(result):
    return result[0] if isinstance(result, tuple) else result


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_under_each_transform_equals_plain_backward(name):
    make, shape = LAYERS[name]
    layer = seeded(minigrad, make(nn))
    weights, samples = dict(layer.named_parameters()), noise(minigrad, 3, *shape)

    def loss(weights, x):
        return first(func.functional_call(layer, weights, x)).sin().sum()

    def stacked(gradients):
        return {key: minigrad.stack([g[key] for g in gradients]) for key in weights}

    def close(found, wanted):
        minigrad.testing.assert_close(found, wanted, rtol=1e-8, atol=1e-9)

    def gradient(weights, x):
        return minigrad.autograd.grad(loss(weights, x), weights, create_graph=True)

    close(func.vmap(func.grad(loss), (None, 0))(weights, samples), stacked([gradient(weights, x) for x in samples]))
    members = [{key: w * scale for key, w in weights.items()} for scale in (1, 0.5)]
    close(
        func.vmap(func.grad(loss), (0, None))(stacked(members), samples[0]),
        stacked([gradient(w, samples[0]) for w in members]),
    )
    close(func.vmap(loss, (None, 0))(weights, samples), minigrad.stack([loss(weights, x) for x in samples]))

    directions = {key: noise(minigrad, *w.shape, seed=7) for key, w in weights.items()}
    slope = sum((g * directions[key]).sum() for key, g in gradient(weights, samples[0]).items())
    product = func.jvp(lambda w: func.grad(loss)(w, samples[0]), (weights,), (directions,))[1]
    close(product, minigrad.autograd.grad(slope, weights, materialize_grads=True))

    x = samples[0].requires_grad_()
    y, rows = first(layer(x)), noise(minigrad, 2, *first(layer(x)).shape)
    wanted = minigrad.stack([minigrad.autograd.grad(y, x, row, retain_graph=True)[0] for row in rows])
    close(minigrad.autograd.grad(y, x, rows, is_grads_batched=True)[0], wanted)


@twin_test
def test_nests_dims_and_chunks(lib):
    x, y = noise(lib, 5, 3), noise(lib, 2, 5)

    def f(pair, scale):
        return {"sum": pair["x"].sum() * pair["y"] * scale, "shared": (lib.ones(2), pair["x"])}

    in_dims, out_dims = ({"x": 0, "y": -1}, None), {"sum": 1, "shared": (0, -1)}
    return [lib.vmap(f, in_dims, out_dims, chunk_size=size)({"x": x, "y": y}, 2) for size in (None, 1, 2)]


@twin_test
def test_aux_argnums_and_unused_arguments(lib):
    x, y, transforms = noise(lib, 3), noise(lib, 2, 3), lib.func

    def f(x, y, unused):
        return ((x * y).sin(), x.sum()), {"aux": x * 2}

    output, pull_back, aux = transforms.vjp(f, x, y, x, has_aux=True)
    return (
        (output, pull_back((y, x[0])), aux, output[0].requires_grad),
        transforms.jacrev(f, (0, 1, 2), has_aux=True, chunk_size=4)(x, y, x),
        transforms.jacfwd(f, (0, 1, 2), has_aux=True)(x, y, x),
        transforms.jvp(f, (x, y, x), (x, y.cos(), x), has_aux=True),
        transforms.hessian(lambda a, b: (a * b).exp().sum(), (0, 1))(x, y),
        transforms.grad_and_value(lambda a: ((a**3).sum(), a + 1), has_aux=True)(x),
    )


def test_linearize_runs_the_function_once():
    x, calls = noise(minigrad, 3), []

    def f(x):
        calls.append(x)
        return x.sin() * x.sum()

    value, linear = func.linearize(f, x)
    found = [linear(t) for t in minigrad.eye(3, dtype=x.dtype)]
    assert len(calls) == 1
    minigrad.testing.assert_close((value, minigrad.stack(found, 1)), (f(x), func.jacrev(f)(x)))


@twin_test
def test_indices_that_differ_between_samples(lib):
    table, values = noise(lib, 2, 4, 3, 5), noise(lib, 2, 2, 3)
    rows, labels = lib.tensor([[0, 3], [2, 1]]), lib.tensor([[1, -100], [2, 0]])

    def f(table, rows, values, labels):
        embedded = lib.nn.functional.embedding(rows, table[:, 0], padding_idx=3)
        picked = table[rows, :, rows] * table[:, 1:, rows].sum() * table.index_select(0, rows).mean()
        written = table[..., 0].index_put((rows,), values).index_add(0, rows, values)
        loss = lib.nn.functional.cross_entropy(values, labels, noise(lib, 3).abs(), label_smoothing=0.1)
        return embedded.sin().sum() + picked.sin().sum() + written.sin().sum() + loss

    gradient = lib.func.grad_and_value(f, (0, 2))
    return lib.vmap(gradient)(table, rows, values, labels), lib.vmap(gradient, (None, 0, 0, 0))(
        table[0], rows, values, labels
    )


def writes_into_zeros(x):
    out = minigrad.zeros(2, 3, dtype=x.dtype)
    row, flat = out[1], out.view(-1)
    out[0] = x.sin()
    row[1:].add_(x[:2] ** 2).mul_(x[2])
    out.t()[0] += flat[4].clone()
    return flat * row.sum()


def test_writes_through_views_of_a_new_tensor():
    samples, close = noise(minigrad, 4, 3), minigrad.testing.assert_close
    close(func.vmap(writes_into_zeros)(samples), minigrad.stack([writes_into_zeros(x) for x in samples]))
    wanted = minigrad.stack([func.jacrev(writes_into_zeros, chunk_size=1)(x) for x in samples])
    close(func.vmap(func.jacfwd(writes_into_zeros))(samples), wanted)
    close(func.vmap(func.jacrev(writes_into_zeros))(samples), wanted)
    close(func.jacfwd(func.jacrev(writes_into_zeros))(samples[0]), func.hessian(writes_into_zeros)(samples[0]))


def test_a_zero_dimensional_sample_promotes_as_a_number_does():
    assert func.vmap(lambda x: x * minigrad.ones(2))(noise(minigrad, 3)).dtype == minigrad.float32


def test_hidden_dimensions_do_not_count():
    assert (
        func.vmap(func.vmap(lambda x: x.view([1] * 7 + [3]).exp().sum()))(minigrad.zeros(2, 2, 3)).tolist()
        == [[3, 3]] * 2
    )


@pytest.mark.parametrize(
    "draw",
    [
        lambda x: F.dropout(x),
        lambda x: minigrad.randn(64),
        lambda x: minigrad.randperm(64),
        lambda x: x.multinomial(9),
        minigrad.rand_like,
    ],
)
@pytest.mark.parametrize("chunk_size", [None, 2])
def test_randomness(draw, chunk_size):
    x = minigrad.ones(3, 64)
    same, different = (
        func.vmap(draw, randomness=mode, chunk_size=chunk_size)(x).tolist() for mode in ("same", "different")
    )
    assert same[0] == same[1] == same[2]
    assert len(set(map(tuple, different))) == 3
    with pytest.raises(RuntimeError, match="randomness"):
        func.vmap(draw)(x)


def test_what_cannot_be_batched_raises_and_chunks_of_one_loop():
    x, weight, outside, escaped = (
        minigrad.tensor([[1.0, -2.0], [-3.0, -4.0]]),
        minigrad.ones(2).requires_grad_(),
        minigrad.zeros(2),
        [],
    )
    for f, wanted in [(lambda v: v * v[0].item(), [[1, -2], [9, 12]]), (lambda v: v[v < 0].sum(), [-2, -7])]:
        with pytest.raises(RuntimeError, match="chunk_size=1"):
            func.vmap(f)(x)
        assert func.vmap(f, chunk_size=1)(x).tolist() == wanted
    for f, message in [
        (lambda v: minigrad.autograd.grad((v * weight).sum(), weight), "func.grad"),
        (lambda v: (v * weight).sum().backward(), "func.grad"),
        (outside.add_, "outside the function"),
        (lambda v: nn.functional.batch_norm(v[:, None], outside[:1], outside[1:], training=True), "replace_all"),
    ]:
        with pytest.raises(RuntimeError, match=message):
            func.vmap(f)(x)
    func.vmap(lambda v: escaped.append(v) or v)(x)
    with pytest.raises(RuntimeError, match="escaped"):
        escaped[0] + 1
    assert weight.grad is None and not outside.any() and not minigrad._C.is_transformed()


@twin_test
def test_an_ensemble_updates_each_members_statistics(lib):
    members = [seeded(lib, lib.nn.Sequential(lib.nn.Linear(3, 3), lib.nn.BatchNorm1d(3))) for _ in range(2)]
    state = lib.func.stack_module_state(members)
    y = lib.vmap(lambda state, x: lib.func.functional_call(members[0], state, x))(state, noise(lib, 2, 4, 3))
    stateless = lib.func.replace_all_batch_norm_modules_(copy.deepcopy(members[0]))
    return y, state, state[0]["0.weight"].is_leaf, lib.vmap(stateless)(noise(lib, 2, 4, 3))


@twin_test
def test_dual_tensors_and_backward_through_them(lib):
    ad, x = lib.autograd.forward_ad, noise(lib, 3, requires_grad=True)
    with ad.dual_level():
        hidden = ad.make_dual(x, noise(lib, 3, seed=1)).tanh()
        y = (hidden**3).sum()
        gradients = [tuple(ad.unpack_dual(g)) for g in lib.autograd.grad(y, (hidden, x), retain_graph=True)]
        y.backward()
        found = (
            tuple(ad.unpack_dual(y)),
            gradients,
            ad.unpack_dual(x.grad).primal,
            ad.unpack_dual(hidden.detach()).tangent,
        )
    return found, ad.unpack_dual(y).tangent


def test_each_result_of_forward_mode_has_memory_of_its_own():
    def f(x):
        y = x * x
        return y, y + 1

    x = minigrad.ones(1)
    for first, second in (func.jvp(f, (x,), (x,))[1], func.jacfwd(f)(x)):
        assert (first.zero_().item(), second.item()) == (0, 2)


def test_forward_mode_records_nothing():
    x = noise(minigrad, 3)
    with forward_ad.dual_level():
        y = F.layer_norm(forward_ad.make_dual(x, x).softmax(0).exp(), [3])
        assert [part.grad_fn for part in forward_ad.unpack_dual(y)] == [None, None]


@pytest.mark.parametrize("name", ["jacobian", "hessian"])
@pytest.mark.parametrize("strategy", ["reverse-mode", "forward-mode"])
def test_functional_strategies(name, strategy):
    def program(lib):
        inputs = noise(lib, 40), noise(lib, 2, 1)
        return getattr(lib.autograd.functional, name)(
            lambda a, b: (a * b).sin().sum(), inputs, False, False, True, strategy
        )

    agree(program)


def test_hooks_and_checkpoints_under_transforms():
    def hooked(x):
        y = x * 1
        y.register_hook(lambda g: g / g.norm())
        return y.square().sum()

    def checkpointed(x):
        return minigrad.utils.checkpoint.checkpoint(lambda v: v.sin().exp(), x)

    x, close = noise(minigrad, 2, 3), minigrad.testing.assert_close
    close(func.vmap(func.grad(hooked))(x), x / x.norm(dim=1, keepdim=True))
    with pytest.raises(NotImplementedError, match="hook"):
        func.jvp(func.grad(hooked), (x,), (x,))
    close(func.vmap(func.jacrev(checkpointed))(x), (x.cos() * x.sin().exp()).diag_embed())
    close(func.jacrev(checkpointed)(x[0]), func.jacfwd(checkpointed)(x[0]))


@twin_test
def test_saved_tensor_hooks_and_hooks_after_accumulation(lib):
    x, events = noise(lib, 3, requires_grad=True), []
    x.register_post_accumulate_grad_hook(lambda leaf: events.append(leaf.grad.clone()))
    with lib.autograd.graph.saved_tensors_hooks(lambda t: t.detach().round(decimals=1), lambda t: t):
        y = x.sin()
    with lib.autograd.graph.save_on_cpu():
        z = (y * y).sum()
    before = y.retains_grad
    y.retain_grad()
    z.backward()
    with lib.inference_mode():
        inside = lib.is_inference_mode_enabled()
    return (
        events,
        before,
        y.retains_grad,
        inside,
        lib.is_inference_mode_enabled(),
        raised(lambda: y.register_post_accumulate_grad_hook(print)),
    )


def test_a_tape_recorded_around_transforms_can_be_stepped_and_checked():
    w, x = noise(minigrad, 3, 3, requires_grad=True), noise(minigrad, 4, 3)

    def f(point):
        return (point @ w).tanh().softmax(0)[0]

    with minigrad.study.record() as tape:
        loss = func.vmap(func.hessian(f))(x).square().sum() + func.vmap(func.jacfwd(f))(x).square().sum()
    (wanted,) = minigrad.autograd.grad(loss, w, retain_graph=True)
    assert tape.check_against_torch(loss).ok
    assert len(list(tape.backward(loss))) > 10
    minigrad.testing.assert_close(w.grad, wanted)


@twin_test
def test_ops_that_check_their_values(lib):
    p, labels = noise(lib, 2, 3).sigmoid(), lib.tensor([0, 2])
    functional = lib.nn.functional
    return lib.vmap(lambda p, label: functional.binary_cross_entropy(p, functional.one_hot(label, 3).double()))(
        p, labels
    )


def test_a_batch_prints_and_an_optimizer_refuses_it():
    shown = []
    func.vmap(lambda x: shown.append(repr(x)) or x)(minigrad.tensor([1, 2]))
    assert shown == ["a batch under vmap, each of shape []:\ntensor([1, 2])"]
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="update in ops"):
        minigrad.optim.SGD([minigrad.ones(1, requires_grad=True)], 0.1).step()


def test_linear_algebra_under_transforms():
    def program(lib):
        def f(a):
            square = a @ a.mT + lib.eye(3, dtype=a.dtype)
            parts = lib.linalg.solve(square, a), lib.linalg.cholesky(square), lib.linalg.det(a), lib.linalg.svdvals(a)
            return sum(part.sin().sum() for part in (*parts, lib.linalg.eigvalsh(square), lib.linalg.qr(a).R.abs()))

        x = noise(lib, 2, 3, 3)
        if lib is not minigrad:  # PyTorch's own vmap(hessian) disagrees here with its plain backward passes
            return [lib.stack([lib.autograd.functional.hessian(f, a) for a in x])] * 2
        return lib.vmap(lib.func.hessian(f))(x), lib.vmap(lib.func.jacfwd(lib.func.jacrev(f)))(x)

    agree(program)


@twin_test
def test_functional_products_heed_no_grad_and_hooks(lib):
    def with_constant(x):
        with lib.no_grad():
            constant = x.flip(0) ** 2
        return (x * x * constant).sum()

    def with_hook(x):
        y = x * x
        y.register_hook(lambda g: 2 * g)
        return y

    x, v, functional = lib.tensor([1.0, 2.0]), lib.tensor([1.0, 3.0]), lib.autograd.functional
    return functional.jvp(with_constant, x, v), functional.hvp(with_constant, x, v), functional.jvp(with_hook, x, v)


@twin_test
def test_functional_call_hands_back_a_buffer_that_was_assigned(lib):
    class Counter(lib.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("count", lib.zeros(()))

        def forward(self):
            self.count = self.count + 1

    module, state = Counter(), {"count": lib.ones(())}
    lib.func.functional_call(module, state, ())
    return state["count"], module.count


@pytest.mark.parametrize("part", [slice(None), slice(1, None)])
def test_a_write_under_no_grad_keeps_the_history_of_the_tangent(part):
    def loss(x):
        y = x * x
        with minigrad.no_grad():
            y[part].clamp_(max=2)
        return y.square().sum()

    x = minigrad.tensor([1.0, 3.0])  # the gradient is 4 x y, and y's slope is [2 x, 0]
    for outer in (lambda f: f, lambda f: lambda x: func.vmap(f)(x[None])[0]):
        assert outer(func.jacfwd(func.grad(loss)))(x).tolist() == [[12, 0], [0, 8]]
