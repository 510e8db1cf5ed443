"""`vmap` of no samples, of NumPy's samplers, and of gradients that depend on counts."""

import pytest
from nn_twins import noise, twin_test
from op_checks import contiguous_tensor
from op_table import TABLE

import minigrad
from minigrad import distributions, func, nn
from minigrad._nests import leaves_of


def shapes_for(count, call, arrays):
    inputs = [contiguous_tensor(minigrad, array) for array in arrays]
    batch = [minigrad.stack([x, x])[:count].requires_grad_(x.is_floating_point()) for x in inputs]
    results = leaves_of(func.vmap(lambda *xs: leaves_of(call(minigrad, *xs)), randomness="different")(*batch))
    if taped := [y for y in results if y.requires_grad]:
        minigrad.autograd.backward(taped, [minigrad.ones_like(y) for y in taped])
    assert all(len(y) == count for y in results)
    return [(y.shape[1:], y.dtype, y.requires_grad) for y in results]


def test_each_op_takes_no_samples():
    rows, same = [row for row in TABLE if row.order and not row.large], 0
    for row in rows:
        try:
            wanted = shapes_for(2, row.call, row.arrays())
        except (RuntimeError, ValueError):
            continue
        try:
            found = shapes_for(0, row.call, row.arrays())
        except NotImplementedError as error:
            assert "no sample to read" in str(error), row
            continue
        assert found == wanted or any(0 in shape for shape, *_ in found), row  # No sample picks any element.
        same += found == wanted
    assert same > 0.9 * len(rows)


def test_no_samples_give_no_gradients():
    net = nn.Sequential(nn.Conv2d(1, 2, 2), nn.GroupNorm(1, 2), nn.MaxPool2d(2), nn.Flatten(0), nn.Linear(2, 3))
    weights, x, y = dict(net.named_parameters()), minigrad.zeros(0, 1, 1, 3, 3), minigrad.zeros(0).long()

    def loss(weights, x, y):
        return nn.functional.cross_entropy(func.functional_call(net, weights, x), y)

    for chunk_size in None, 2:
        each = func.vmap(func.grad(loss), (None, 0, 0), chunk_size=chunk_size)(weights, x, y)
        assert [g.shape for g in each.values()] == [(0, *w.shape) for w in weights.values()]
    func.vmap(loss, (None, 0, 0))(weights, x, y).sum().backward()
    assert not any(w.grad.any() for w in weights.values())
    for second in func.hessian, lambda f: func.jacfwd(func.jacfwd(f)):
        assert func.vmap(second(lambda v: v.softmax(0)[0]))(minigrad.zeros(0, 3)).shape == (0, 3, 3)


SAMPLERS = {
    "gamma": (lambda a: distributions.Gamma(a, 1.0), lambda a: a),
    "beta": (lambda a: distributions.Beta(a, 1.0), lambda a: a / (a + 1)),
    "binomial": (lambda a: distributions.Binomial(20, 1 / a), lambda a: 20 / a),
    "negative binomial": (lambda a: distributions.NegativeBinomial(a, 0.5), lambda a: a),
}


@pytest.mark.parametrize("name", SAMPLERS)
def test_samplers(name):
    (make, mean), a = SAMPLERS[name], minigrad.tensor([2.0, 2.0, 8.0])
    minigrad.manual_seed(0)
    drawn = func.vmap(lambda a: make(a).sample((20000,)), randomness="different")(a)
    minigrad.testing.assert_close(drawn.mean(1), mean(a), rtol=0.03, atol=0)
    assert not drawn[0].equal(drawn[1])
    for randomness, count in ("same", 1), ("different", 3):
        shared = func.vmap(lambda _: make(a[0]).sample((50,)), randomness=randomness)(a)
        assert len(set(map(tuple, shared.tolist()))) == count
    for randomness in "error", "same":
        with pytest.raises(RuntimeError, match="randomness"):
            func.vmap(lambda a: make(a).sample(), randomness=randomness)(a)


def test_the_gradient_of_each_samples_gamma_draws():
    def mean(a):
        return distributions.Gamma(a, 2.0).rsample((5000,)).mean()

    minigrad.manual_seed(0)
    slopes = func.vmap(func.grad(mean), randomness="different")(minigrad.tensor([0.7, 3.0]))
    minigrad.testing.assert_close(slopes, minigrad.full((2,), 0.5), rtol=0.05, atol=0)


@twin_test
@pytest.mark.filterwarnings("ignore:There is a performance drop")
def test_gradients_scaled_by_frequency(lib):
    table, labels, transforms = noise(lib, 4, 2), lib.tensor([[0, 0, 1], [3, 3, 3]]), lib.func

    def loss(table, labels):
        return lib.nn.functional.embedding(labels, table.sin(), scale_grad_by_freq=True).exp().sum()

    gradient = transforms.grad(loss)
    each = lib.vmap(gradient, (None, 0))(table, labels) if lib is minigrad else [gradient(table, x) for x in labels]
    return list(each), [transforms.jvp(lambda w, f=f: f(w, labels), (table,), (table,)) for f in (loss, gradient)]


def test_the_profiler_sees_inside_transforms():
    net, x = nn.Sequential(nn.Linear(3, 8), nn.Tanh()), minigrad.randn(5, 3)

    def step():
        func.vmap(func.grad(lambda v: net(v).softmax(0)[0]))(x)
        func.jvp(lambda v: v.erf(), (x,), (x,))

    profile = minigrad.study.profile(step, repeats=1)
    assert [profile.by_op[name].calls for name in ("linear", "tanh", "softmax", "erf")] == [1] * 4
    assert profile.by_op["tanh"].backward > 0 and profile.by_op["tanh"].made_bytes == 2 * 5 * 8 * 4
    assert {"0", "1"} <= profile.by_layer.keys()


def test_a_tape_with_gradients_scaled_by_frequency_passes_its_check():
    with minigrad.study.record() as tape:
        loss = nn.Embedding(3, 2, scale_grad_by_freq=True)(minigrad.tensor([0, 0, 1])).sin().sum()
    assert tape.check_against_torch(loss).ok
