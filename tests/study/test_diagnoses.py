"""first_nonfinite, detect_anomaly and why_no_grad name the op and the line."""

import gc
import math

import pytest
from study_models import leaf, line_of, recorded_step

import minigrad
import minigrad.nn.functional as F
from minigrad import nn, study
from minigrad.autograd import detect_anomaly, set_detect_anomaly


def place_of(function):
    return f"{function.__code__.co_filename}:{function.__code__.co_firstlineno}"


MASK = minigrad.tensor([0, -math.inf, 0])

# The function, its input, the op at fault, the pass, and part of the message.
FAULTS = [
    (lambda x: x.log() * 2, [1, 0, 2], "log", "forward", "-inf at [1] in its result. There, input 0 (x) = 0"),
    (lambda x: x.log(), [1, -3, 2], "log", "forward", "NaN at [1] in its result. There, input 0 (x) = -3"),
    (lambda x: 1 / (1 + x.exp()), [1, 2, 100], "exp", "forward", "inf at [2] in its result. There, input 0 (x) = 100"),
    (lambda x: (x + MASK).exp(), [1, 2, 100], "exp", "forward", "inf at [2]"),
    (lambda x: x * (x.detach() / 0), [1, 2, 3], "truediv", "forward", "inf at [0] (and 2 more of 3 elements)"),
    (lambda x: (x + MASK)[1:2].softmax(0), [1, 2, 3], "softmax", "forward", "NaN at [0]"),
    (lambda x: (x * 2).sqrt(), [1, 0, 2], "sqrt", "backward", "inf at [1] in the gradient of input 0"),
    (lambda x: minigrad.where(x > 0, x.sqrt(), 0), [4, -1, 2], "sqrt", "forward", "unselected branch of where"),
    (
        lambda x: minigrad.where(x > 0, x.sqrt() * 2, 0),
        [4, 0, 2],
        "sqrt",
        "backward",
        "safe = where(condition, x, 1.0)",
    ),
    (lambda x: x * 2, [1, math.nan, 2], "mul", "input", "was given NaN at [1] in input 0 (x)"),
]


@pytest.mark.parametrize(("function", "values", "op", "phase", "text"), FAULTS)
def test_first_nonfinite_and_detect_anomaly_agree(function, values, op, phase, text):
    x = leaf(values, minigrad.float32)
    with study.record() as tape:
        loss = function(x).sum()
    fault = tape.first_nonfinite(loss)
    assert (fault.op, fault.source, fault.phase, x.grad) == (op, place_of(function), phase, None)
    assert f"{op} at {place_of(function)}" in str(fault)
    assert text in str(fault)
    assert ("unselected" in str(fault)) == ("where" in text)
    with pytest.raises(RuntimeError) as error, detect_anomaly():
        function(x).sum().backward()
    assert str(error.value) == f"detect_anomaly: {fault}"
    assert x.grad is None


@pytest.mark.parametrize(
    ("function", "text"),
    [
        (lambda x: [y := x * 1, y.register_hook(lambda g: g / 0)][0] * 2, "A hook on the result of mul"),
        (lambda x: (y := x * 1) * 3e38 + y * 3e38, "Adding the gradient that mul"),
        (lambda x: x * 3e38 + x * 3e38, "Adding the gradient that mul"),
    ],
)
def test_a_gradient_that_goes_bad_between_two_rules(function, text):
    x = leaf([1e-30])
    with study.record() as tape:
        loss = function(x).sum()
    assert f"{text} at {place_of(function)}" in str(tape.first_nonfinite(loss))


def test_a_forward_fault_is_found_even_if_backward_cannot_run():
    with study.record() as tape:
        loss = leaf([-1.0]).log().exp().mul_(2).sum()
    assert tape.first_nonfinite(loss).op == "log"


def test_a_nan_in_the_selected_branch_gets_no_advice_about_where():
    x = leaf([-1.0, 4.0, 9.0])
    with study.record() as tape:
        loss = minigrad.where(x < 5, x.sqrt(), 0).sum()
    loss.backward()
    fault = tape.first_nonfinite(loss)
    assert (fault, fault.position, fault.values["input 0 (x)"]) == (tape[0], (0,), -1)
    assert "unselected" not in str(fault)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.masked_fill(x > 1.5, -math.inf).softmax(0),
        lambda x: (x + MASK).log_softmax(0)[0],
        lambda x: (x + (x < 1.5).float().log()).softmax(0),
        lambda x: (x * 0).norm() + (x + minigrad.full((3, 3), -math.inf).triu(1)).logsumexp(1),
    ],
)
def test_infinities_on_purpose_are_not_faults(function):
    x = leaf([1.0, 2.0, 0.5])
    with detect_anomaly(), study.record() as tape:
        loss = function(x).square().sum()
        assert tape.first_nonfinite(loss) is None
        loss.backward()
    assert x.grad.isfinite().all()


def test_a_masked_fault_is_reported_but_does_not_raise():
    with detect_anomaly(), study.record() as tape:
        loss = leaf([-1.0, 4.0]).relu().sqrt().sum()
        loss.backward()
    assert "masked before it reached" in str(tape.first_nonfinite(loss))


def test_a_healthy_transformer_has_no_fault():
    _, tape, loss = recorded_step("transformer")
    assert tape.first_nonfinite(loss) is None


def test_anomaly_mode_around_backward_alone_names_the_op():
    loss = leaf(0.0).sqrt() * 0
    with (
        pytest.raises(RuntimeError, match=r"of sqrt returned nan .* forward pass under detect_anomaly"),
        detect_anomaly(),
    ):
        loss.backward()
    (leaf(0.0).sqrt() * 0).backward()


def test_anomaly_mode_names_the_module_the_weight_and_the_value_before_a_write():
    model = nn.Sequential(nn.Linear(2, 2), nn.Sequential(nn.Linear(2, 1)))
    model[1][0].weight.data[0, 1] = math.nan
    with pytest.raises(RuntimeError, match=r"linear in 1.0 at .*\[0, 1\] in input 1 \(1.0.weight\)"), detect_anomaly():
        model(minigrad.ones(2)).backward()
    with pytest.raises(RuntimeError, match=r"log_ at .* There, input 0 = -6"), detect_anomaly():
        (leaf([1.0, -3.0]) * 2).log_().sum().backward()


def test_anomaly_mode_finds_a_fault_in_a_second_derivative_and_after_a_hook():
    x = leaf([0.0, 1.0])
    with pytest.raises(RuntimeError, match=r"backward pass of pow at .* inf at \[0\]"), detect_anomaly():
        minigrad.autograd.grad((x**1.5).sum(), x, create_graph=True)[0].sum().backward()
    with pytest.raises(RuntimeError, match="A hook on the result of exp"), detect_anomaly():
        (y := x.exp()).register_hook(lambda g: g * math.nan)
        y.sum().backward()


def test_anomaly_mode_keeps_nothing_from_one_training_step_to_the_next():
    model, total, counts = nn.Linear(2, 2), minigrad.zeros(()), []
    optimizer = minigrad.optim.Adam(model.parameters())
    with set_detect_anomaly(True):
        for step in range(12):
            loss = F.mse_loss(model(minigrad.ones(2)), minigrad.ones(2))
            loss.backward()
            optimizer.step()
            total = total + loss.detach()
            if step in (2, 11):
                counts.append(sum(type(x).__name__ == "_Call" for x in gc.get_objects()))
    assert 0 < counts[1] <= counts[0]


# The function, the reason, the op, and part of the message.
OBSTACLES = [
    (lambda w: (w * 2).detach(), "detach", "detach", "cut the path"),
    (lambda w: (w * 2).detach_(), "detach", "detach_", "cut the path"),
    (lambda w: w.data * 2, "detach", "data", ".data at"),
    (lambda w: w.sum().item(), "detach", "item", "left the tape"),
    (lambda w: minigrad.from_numpy(w.detach().numpy()), "detach", "numpy", "left the tape"),
    (lambda w: minigrad.no_grad(minigrad.exp)(w), "no_grad", "exp", "under no_grad"),
    (lambda w: w.argmax().float(), "no_derivative", "argmax", "no useful derivative"),
    (lambda w: (w * 3).round(), "no_derivative", "round", "no useful derivative"),
    (lambda w: (w - 10).relu() * 2, "dead_relu", "relu", "Its largest input is -8"),
    (lambda w: w * minigrad.full((2,), -1.0).relu()[:], "dead_relu", "relu", "mul multiplies the gradient by zeros"),
    (lambda w: (w * 100).sigmoid(), "zero", "sigmoid", "saturated"),
    (lambda w: w @ minigrad.zeros(2), "zero", "matmul", "is all zero"),
    (lambda w: nn.Parameter(w * 2), "detach", "Parameter", "cut the path"),
    (lambda w: minigrad.tensor(w * 2, requires_grad=True), "detach", "tensor", "cut the path"),
    (lambda w: [v := leaf([0.0, 0.0]), v.data.copy_(w.data)][0], "detach", "data", "cut the path"),
    (lambda w: [v := leaf([0.0, 0.0]), setattr(v, "data", w * 2)][0], "detach", "mul", "as through .data"),
    (lambda w: minigrad.no_grad(minigrad.Tensor.copy_)(leaf([0.0, 0.0]), w), "no_grad", "copy_", "under no_grad"),
    (lambda w: w.max(0).indices.float(), "no_derivative", "max", "returns int64 values"),
    (lambda w: minigrad.zeros_like(w) + w.round(), "no_derivative", "round", "flat between its steps"),
    (lambda w: (w - w.max().detach() - 1).relu(), "dead_relu", "relu", "Its largest input is -1"),
    (lambda w: minigrad.where(w > 5, w, 0), "zero", "where", "selects the other branch"),
    (lambda w: [y := w.exp(), y.register_hook(lambda g: g * 0)][0], "zero", "exp", "a hook"),
    (lambda w: [w.exp(), 1][1], "unused", "exp", "unused"),
]


@pytest.mark.parametrize(("function", "reason", "op", "text"), OBSTACLES)
def test_why_no_grad(function, reason, op, text):
    w = leaf([1.0, 2.0])
    with study.record() as tape:
        loss = (function(w) * leaf(3.0)).sum()
    loss.backward()
    assert w.grad is None or not w.grad.any()
    diagnosis = tape.why_no_grad(loss, w)
    assert (diagnosis.reason, diagnosis.op, diagnosis.source) == (reason, op, place_of(function)), diagnosis
    assert f"{op} at {place_of(function)}" in diagnosis
    assert text in diagnosis


def test_why_no_grad_for_frozen_unused_and_inner_tensors():
    model, spare = nn.Sequential(nn.Linear(2, 2), nn.Tanh(), nn.Linear(2, 1)), leaf(1.0)
    model[0].weight.requires_grad = False
    with study.record() as tape:
        hidden = model(minigrad.ones(2))  # model
        constant = hidden.detach()  # cut
        loss = (hidden * constant).sum()  # loss
    for tensor, text in [
        (model[0].weight, f"0.weight gets no gradient: requires_grad was off when linear in 0 at {line_of('model')}"),
        (hidden, f"hidden is not a leaf: it is the result of linear in 2 at {line_of('model')}"),
        (constant, f"detach at {line_of('cut')} cut the path"),
        (spare, f"unused by the loss, which comes from sum at {line_of('loss')}"),
        (model[0].bias, "Nothing is wrong: 0.bias gets a gradient"),
    ]:
        assert text in tape.why_no_grad(loss, tensor)


def test_why_no_grad_when_the_loss_itself_has_no_history():
    w = leaf([1.0])
    with study.record() as tape, minigrad.no_grad():
        loss = (w * 2).sum()  # loss
    assert f"mul at {line_of('loss')} ran under no_grad" in tape.why_no_grad(loss, w)


def test_why_no_grad_for_a_nan_and_for_a_tensor_that_a_function_closes_over():
    w, x = leaf([1.0]), leaf([-1.0])

    class Scale(minigrad.autograd.Function):
        forward = staticmethod(lambda ctx, x: x * w)
        backward = staticmethod(lambda ctx, g: g * w)

    with study.record() as tape:
        loss = Scale.apply(x).sqrt().sum()  # scale
    assert f"Scale at {line_of('scale')} uses it in its forward" in tape.why_no_grad(loss, w)
    assert tape.why_no_grad(loss, x).reason == "nonfinite"
