"""check_against_torch and compare: they name each planted fault, and raise no false alarm."""

import numpy as np
import pytest
import torch
from study_models import leaf, line_of, recorded_step

import minigrad
import minigrad.nn.functional as F
from minigrad import nn, study
from minigrad.autograd import Function
from minigrad.run import as_torch

DTYPES = [minigrad.float32, minigrad.float64]
SMALL_ERROR = {minigrad.float32: 1.01, minigrad.float64: 1.001}

FAULTS = {
    "scale": lambda g: g * SMALL_ERROR[g.dtype],
    "sign": lambda g: -g,
    "transpose": lambda g: g.transpose(0, -1).reshape(g.shape) if g.squeeze().ndim > 1 else g.flip(-1),
    "missing sum": lambda g: g[:1].expand(g.shape) if len(g) > 1 else g / 2,
}


def engine_entries(loss):
    found, waiting = {}, [loss.grad_fn]
    for node in waiting:
        if node is not None and found.setdefault(node.sequence, node) is node:
            waiting += [parent for parent, _ in node.next_functions if parent and parent.sequence not in found]
    return found


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("name", ["lenet", "resnet", "transformer"])
def test_a_wrong_rule_is_named_in_each_of_twenty_places(name, dtype):
    _, tape, loss = recorded_step(name, dtype)
    report = tape.check_against_torch(loss)
    assert report.ok, report
    nodes = engine_entries(loss)
    places = [
        (entry, i)
        for whole in tape
        for entry in whole.primitives()
        for i, (parent, _) in enumerate(nodes[entry.sequence].next_functions)
        if parent
    ]
    assert len(places) >= 20
    for count, place in enumerate(np.linspace(0, len(places) - 1, 20, dtype=int)):
        entry, i = places[place]
        kind = ["scale", "sign", "scale", "transpose", "scale", "missing sum"][count % 6]

        def plant(gradients, _, i=i, fault=FAULTS[kind]):
            return [fault(g) if j == i else g for j, g in enumerate(gradients)]

        with nodes[entry.sequence].register_hook(plant):
            report = tape.check_against_torch(loss)
        assert not report.ok
        assert report.mismatches == [entry], f"{kind} in input {i} of {entry}\n{report}"
        assert f"Mismatch in {entry.title} at {entry.source}" in str(report)


def test_the_check_changes_nothing_and_still_works_after_a_training_step():
    model, tape, loss = recorded_step("resnet")
    state, random_state = {key: x.clone() for key, x in model.state_dict().items()}, minigrad.get_rng_state()
    loss.retain_grad()
    assert tape.check_against_torch(loss).ok
    assert all(x.grad is None for x in [loss, *model.parameters()])
    assert all(minigrad.equal(x, state[key]) for key, x in model.state_dict().items())
    assert minigrad.equal(minigrad.get_rng_state(), random_state)
    loss.backward()
    minigrad.optim.SGD(model.parameters(), lr=1.0).step()
    report = tape.check_against_torch(loss)
    assert report.ok
    assert all(row.gradient_error is not None for row in report.rows)


def gradient_penalty(x, dtype):
    layers = [nn.Conv2d(2, 2, 2), nn.LeakyReLU(), nn.MaxPool2d(2, 1), nn.GELU(), nn.AvgPool2d(2), nn.Tanh()]
    (slope,) = minigrad.autograd.grad(nn.Sequential(*layers).to(dtype)(x).sum(), x, create_graph=True)
    return (slope.norm() - 1) ** 2


def penalty_through_indexing(x, dtype):
    y = F.conv_transpose2d(x[:, [1, 1]] % x.exp(), x[..., :2, :2]).index_fill(2, minigrad.arange(2), 3)
    y = F.adaptive_avg_pool2d(F.interpolate(y, scale_factor=2, mode="bilinear"), 2).topk(1).values
    return minigrad.autograd.grad(y.square().sum(), x, create_graph=True)[0]


def writes_through_views(x, dtype):
    y = x.transpose(2, 3) * 1
    y[0].mul_(x[1])
    y[1, :, [0, 2]] = x[0, :, :2].exp()
    y[:, 0] += 1
    return y.relu_()


HARD_CASES = {
    "bias before batch norm": lambda x, dtype: nn.Sequential(nn.Conv2d(2, 3, 2), nn.BatchNorm2d(3)).to(dtype)(x + 50),
    "saturation": lambda x, dtype: F.cross_entropy(x.view(2, -1) + 30 * minigrad.eye(2, 50), minigrad.arange(2)),
    "a sum that cancels": lambda x, dtype: (x - x.mean()).sum() + (9 + x).tanh().sum(),
    "ties": lambda x, dtype: F.max_pool2d(x.relu(), 2).sum() + x.relu().flatten().topk(70).values.sum(),
    "random ops": lambda x, dtype: F.dropout2d(F.dropout(x * 1, inplace=True)) + (x * 1).normal_(),
    "lstm": lambda x, dtype: nn.LSTM(5, 3, bidirectional=True).to(dtype)(x[0])[0],
    "gru": lambda x, dtype: nn.GRU(5, 3, batch_first=True).to(dtype)(x[0])[1],
    "mixed precision": lambda x, dtype: x.float().exp().double() @ x.double(),
    "gradient penalty": gradient_penalty,
    "penalty through indexing": penalty_through_indexing,
    "writes through views": writes_through_views,
}


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("case", HARD_CASES)
def test_no_false_alarm(case, dtype):
    minigrad.manual_seed(0)
    x = minigrad.randn(2, 2, 5, 5, dtype=dtype, requires_grad=True)
    with study.record() as tape:
        y = HARD_CASES[case](x, dtype)
        loss = (y * minigrad.randn_like(y)).sum()
    report = tape.check_against_torch(loss)
    assert report.ok, report


def dense_layer(fault, place, calls):
    """relu(dropout(x W^T + b)) as one Function, which also counts its calls in a tensor."""

    class Dense(Function):
        @staticmethod
        def forward(ctx, x, w, b):
            calls.add_(1)
            scales = F.dropout(x.new_ones(len(x), len(w)), 0.25)
            y = ((x.relu() @ w.T + b) * scales).relu()
            ctx.save_for_backward(x, w, (y > 0) * scales)
            return y

        @staticmethod
        def backward(ctx, g):
            x, w, slopes = ctx.saved_tensors
            g = g * slopes
            return tuple(
                fault(d) if i == place else d for i, d in enumerate([g @ w * (x > 0), g.T @ x.relu(), g.sum(0)])
            )

    return Dense.apply


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("place", [None, 0, 1, 2])
def test_functions_are_checked_by_finite_differences(place, dtype):
    for fault in list(FAULTS.values())[: 1 if place is None else None]:
        minigrad.manual_seed(0)
        x, w = (minigrad.randn(n, 30, dtype=dtype, requires_grad=True) for n in (100, 30))
        bias, calls = leaf([0.0] * 30, dtype), minigrad.zeros(())
        with study.record() as tape:
            loss = dense_layer(fault, place, calls)(x.relu(), w, bias).square().mean()  # dense
        report = tape.check_against_torch(loss)
        assert (report.ok, report.mismatches, calls.item()) == (place is None, [] if place is None else [tape[1]], 1), (
            report
        )
        assert place is None or f"Dense at {line_of('dense')}: along one direction of input {place}" in str(report)


@pytest.mark.parametrize("error", [1.0, 1.01])
def test_a_function_that_only_runs_in_float32(error):
    weight = minigrad.randn(20, 20) / 4

    class Layer(Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(y := (x @ weight).tanh())
            return y

        @staticmethod
        def backward(ctx, g):
            return error * (g * (1 - ctx.saved_tensors[0] ** 2)) @ weight.T

    with study.record() as tape:
        loss = Layer.apply(minigrad.randn(8, 20, requires_grad=True)).square().sum()
    report = tape.check_against_torch(loss)
    assert (report.ok, report.first_mismatch) == ((True, None) if error == 1 else (False, tape[0])), report


@pytest.mark.parametrize(
    ("use", "is_right"), [(lambda g: g, True), (lambda g: 1, False), (lambda g: g.flip(0), False), (abs, False)]
)
def test_a_rule_that_is_right_only_for_a_gradient_of_ones(use, is_right):
    class Sine(minigrad.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x.sin()

        @staticmethod
        def backward(ctx, g):
            return use(g) * ctx.saved_tensors[0].cos()

    x = minigrad.linspace(0, 1, 9, requires_grad=True)
    with minigrad.study.record() as tape:
        loss = Sine.apply(x).sum()
    assert tape.check_against_torch(loss).ok is is_right
    assert x.grad is None


def test_a_gradient_of_the_wrong_shape_is_a_mismatch():
    with study.record() as tape:
        loss = dense_layer(minigrad.t, 1, minigrad.zeros(()))(
            minigrad.ones(2, 3), leaf([[1.0] * 3] * 4), leaf(0.0)
        ).sum()
    assert tape.check_against_torch(loss).first_mismatch is tape[0]


def test_what_cannot_be_checked_is_listed_and_does_not_pass():
    class Noisy(Function):
        @staticmethod
        def forward(ctx, x):
            return x + minigrad.tensor(np.random.default_rng().random(40) + 1).float()

        @staticmethod
        def backward(ctx, g):
            return g

    earlier = leaf([1.0] * 40).exp()
    with study.record() as tape:
        loss = Noisy.apply(earlier).sum()  # noisy
    report = tape.check_against_torch(loss)
    assert (report.ok, report.first_mismatch) == (False, None)
    assert [entry.op for entry in report.unchecked] == ["exp", "Noisy"]
    assert f"Could not check Noisy at {line_of('noisy')}: its forward gives another result" in str(report)


def test_minigrad_is_never_compared_with_itself():
    _, tape, loss = recorded_step("lenet")
    for attempt in [lambda: tape.check_against_torch(loss), lambda: study.compare(minigrad.exp, minigrad.exp, loss)]:
        with as_torch(), pytest.raises(ImportError, match="real PyTorch"):
            attempt()


def network(lib, activation=None):
    layers = [lib.nn.Conv2d(2, 4, 3), lib.nn.BatchNorm2d(4), activation or lib.nn.ReLU(inplace=True), lib.nn.Dropout(0)]
    return lib.nn.Sequential(*layers, lib.nn.Flatten(), lib.nn.Linear(36, 3))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_compare_copies_the_weights_and_changes_nothing_else(dtype):
    ours, theirs = (network(lib).to(getattr(lib, dtype)) for lib in (minigrad, torch))
    report = study.compare(ours, theirs, np.random.default_rng(0).standard_normal((5, 2, 5, 5), dtype))
    assert report.ok, report
    assert report.gradients.keys() == dict(ours.named_parameters()).keys()
    assert {row.name for row in report.rows if row.kind == "output"} == {"", *"012345"}
    assert theirs[5].weight.tolist() == ours[5].weight.tolist()
    assert ours[1].running_mean.tolist() == [0] * 4
    assert all(x.grad is None for model in (ours, theirs) for x in model.parameters())


@pytest.mark.parametrize(
    ("forward", "kind"),
    [(lambda x: x.relu() * 1.01, "output"), (lambda x: 1.01 * x.relu() - 0.01 * x.relu().detach(), "input gradient")],
)
def test_compare_names_the_layer_at_fault(forward, kind):
    wrong = type("ReLU", (nn.Module,), {"forward": staticmethod(forward)})()
    report = study.compare(network(minigrad, wrong), network(torch), torch.randn(5, 2, 5, 5))
    assert (report.ok, report.first_mismatch.name, report.first_mismatch.kind) == (False, "2", kind), report


def test_compare_takes_functions_and_explains_what_it_cannot_compare():
    x = minigrad.randn(3, 3)
    assert study.compare(lambda a, n: (a.tanh() ** n, a.argmax()), lambda a, n: (a.tanh() ** n, a.argmax()), x, 2).ok
    assert not study.compare(minigrad.sin, lambda a: a.sin().detach(), x).ok
    assert "eval mode" in str(study.compare(nn.Dropout(), torch.nn.Dropout(), x))
    assert "Only one of the two" in str(study.compare(nn.BatchNorm1d(3).eval(), torch.nn.BatchNorm1d(3), x))
    with pytest.raises(ValueError, match="random"):
        study.compare(F.dropout, torch.nn.functional.dropout, x)
    with pytest.raises(ValueError, match=r"weight is \(\[2, 3\]"):
        study.compare(nn.Linear(3, 2), torch.nn.Linear(3, 4), x)


def test_compare_tells_rounding_at_a_kink_from_a_wrong_float32_rule():
    x = minigrad.tensor([1e-9, 1.0])
    report = study.compare(minigrad.relu, lambda a: (a + 1 - 1).relu(), x)
    assert (report.ok, "kink" in str(report)) == (True, True)

    def wrong_in_float32(a):
        y = a.sin()
        y.grad_fn.register_hook(lambda found, _: [found[0] * (1.01 if a.dtype == minigrad.float32 else 1)])
        return y

    assert not study.compare(wrong_in_float32, torch.sin, x).ok


@pytest.mark.parametrize(
    "forward",
    [
        lambda x: F.max_pool2d(x.relu(), 2),
        lambda x: F.batch_norm(minigrad.arange(4.0).view(4, 1, 1, 1) + x.mean(), None, None, training=True),
        lambda x: x.float().tanh().to(x.dtype),
    ],
    ids=["ties", "a gradient that is only rounding", "float32 inside"],
)
def test_finite_differences_raise_no_false_alarm(forward):
    class Wrapped(Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return forward(x)

        @staticmethod
        def backward(ctx, g):
            return minigrad.autograd.functional.vjp(forward, ctx.saved_tensors[0], g)[1]

    minigrad.manual_seed(0)
    with study.record() as tape:
        y = Wrapped.apply(minigrad.randn(4, 1, 6, 6, requires_grad=True).relu())
        loss = (y * minigrad.randn_like(y)).sum()
    report = tape.check_against_torch(loss)
    assert report.ok, report


@pytest.mark.parametrize("stays_on_the_tape", [True, False])
def test_a_second_derivative_is_checked(stays_on_the_tape):
    class Sine(minigrad.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x.sin()

        @staticmethod
        def backward(ctx, g):
            (x,) = ctx.saved_tensors
            return g * (x if stays_on_the_tape else x.detach()).cos()

    x = minigrad.linspace(0, 2, 5).requires_grad_()
    with minigrad.study.record() as tape:
        (slope,) = minigrad.autograd.grad(Sine.apply(x).sum(), x, create_graph=True)
        loss = (slope * x).sum()
    report = tape.check_against_torch(loss)
    assert report.ok == stays_on_the_tape and ("second derivative" in str(report)) != stays_on_the_tape


def test_the_tape_asks_which_scalar_is_the_loss():
    x = minigrad.ones(2, requires_grad=True)
    with minigrad.study.record() as tape:
        loss, _ = (3 * x).sum(), x.mean()
    with pytest.raises(ValueError, match=r"several results could be the loss.*sum.*mean"):
        tape.grad(x)
    assert tape.grad(x, loss).tolist() == tape.grad(x).tolist() == [3, 3]


@pytest.mark.parametrize("dtype", [minigrad.complex64, minigrad.complex128], ids=str)
@pytest.mark.parametrize("fault", ["", "first", "second"])
def test_a_complex_function_is_checked(dtype, fault):
    class Square(Function):
        @staticmethod
        def forward(ctx, z):
            ctx.save_for_backward(z)
            return z * z

        @staticmethod
        def backward(ctx, g):
            (z,) = ctx.saved_tensors
            return 2 * g * {"": z.conj(), "first": z, "second": z.detach().conj()}[fault]

    z = minigrad.randn(3, dtype=dtype, requires_grad=True)
    with study.record() as tape:
        loss = (Square.apply(z) + 1).abs().sum()
        if fault != "first":
            loss = minigrad.autograd.grad(loss, z, create_graph=True)[0].abs().sum()
    report = tape.check_against_torch(loss)
    assert (report.ok, bool(report.mismatches)) == (not fault, bool(fault)), str(report)


@pytest.mark.parametrize("name", ["fft", "rfft", "irfft", "hfft", "ihfft", "fft2", "irfft2", "rfftn", "fftshift"])
def test_a_fourier_transform_has_its_own_name_and_passes(name):
    x = minigrad.randn(4, 6, requires_grad=True)
    with study.record() as tape:
        loss = (getattr(minigrad.fft, name)(x) + 1).abs().sum()
    assert tape[0].op == name
    assert (report := tape.check_against_torch(loss)).ok, str(report)


def test_compare_sees_running_statistics_and_frozen_weights():
    def net(lib, **options):
        return lib.Sequential(lib.BatchNorm1d(3), lib.Linear(3, 3, bias=False), lib.BatchNorm1d(3, **options))

    x, ours = minigrad.randn(8, 3), net(nn)
    assert study.compare(ours, net(torch.nn), x).ok
    assert study.compare(ours, net(torch.nn, momentum=0.5), x).first_mismatch.name == "2.running_var"
    ours[1].requires_grad_(False)
    assert study.compare(ours, net(torch.nn), x).first_mismatch.name == "1.weight"


@pytest.mark.parametrize("has_run", [False, True])
def test_the_tools_see_the_gradient_of_a_sparse_embedding_and_leave_it_alone(has_run):
    table, labels = nn.Embedding(5, 2, padding_idx=0, sparse=True), minigrad.tensor([1, 3, 3, 0])
    expected = minigrad.tensor([0.0, 1, 0, 2, 0]).view(5, 1).expand(5, 2)
    with study.record() as tape:
        loss = table(labels).sum()
        if has_run:
            loss.backward()
    assert (report := tape.check_against_torch(loss)).ok, str(report)
    assert tape.grade(loss, [(table.weight, expected)]).ok
    assert tape.why_no_grad(loss, table.weight).reason == "none"
    if not has_run:
        assert table.weight.grad is None
        loss.backward(retain_graph=True)
        assert tape.check_against_torch(loss).ok
    assert table.weight.grad.is_sparse
    assert table.weight.grad.to_dense().equal(expected)


@pytest.mark.parametrize("slope", [2, 3])
@pytest.mark.parametrize("is_transformed", [False, True])
def test_a_rule_that_reaches_the_loss_only_as_a_gradient_is_checked(slope, is_transformed):
    class Square(Function):
        @staticmethod
        def forward(x):
            return x * x

        @staticmethod
        def setup_context(ctx, inputs, output):
            ctx.save_for_backward(*inputs)

        @staticmethod
        def backward(ctx, g):
            return slope * g * ctx.saved_tensors[0]

    x = minigrad.randn(3, requires_grad=True)
    with study.record() as tape:
        if is_transformed:
            gradient = minigrad.func.grad(lambda y: Square.apply(y).sum())(x)
        else:
            (gradient,) = minigrad.autograd.grad(Square.apply(x).sum(), x, create_graph=True)
        loss = gradient.square().sum()
    report = tape.check_against_torch(loss)
    assert (report.ok, bool(report.mismatches)) == (slope == 2, slope == 3), str(report)


def test_compare_takes_a_layer_that_keeps_a_result_and_one_whose_gradients_all_cancel():
    def net(lib):
        return lib.Sequential(lib.BatchNorm1d(5), lib.InstanceNorm1d(5), lib.utils.spectral_norm(lib.Linear(4, 4)))

    assert (report := study.compare(net(nn), net(torch.nn), minigrad.randn(3, 5, 4))).ok, str(report)
