"""Unfused recording, the grader, the profiler, and what why_no_grad shares with the monitor."""

import copy
import json

import numpy as np
import pytest
from study_models import leaf

import minigrad
import minigrad.nn.functional as F
from minigrad import nn, optim, study
from minigrad._nests import leaves_of
from minigrad.models import LeNet
from minigrad.utils.checkpoint import checkpoint

TARGET, WEIGHT = minigrad.tensor([[0, 2, -100, 1]] * 2), minigrad.tensor([1.0, 2.0, 0.5]).double()


class Loss(nn.CrossEntropyLoss):
    def forward(self, x):
        return super().forward(x, TARGET)


FUSED = {
    "lstm": lambda: nn.LSTM(4, 5, 2, bidirectional=True),
    "gru": lambda: nn.GRU(4, 5, batch_first=True),
    "rnn": lambda: nn.RNN(4, 5),
    "transformer": lambda: nn.TransformerEncoderLayer(4, 2, 8, 0.0),
    "batch norm": lambda: nn.BatchNorm1d(3),
    "batch norm in eval": lambda: nn.BatchNorm1d(3).eval(),
    "layer norm": lambda: nn.LayerNorm([3, 4]),
    "rms norm": lambda: nn.RMSNorm(4),
    "group norm": lambda: nn.GroupNorm(1, 3),
    "instance norm": lambda: nn.InstanceNorm1d(3, affine=True, track_running_stats=True),
    "cross-entropy": Loss,
    "weighted": lambda: Loss(WEIGHT, label_smoothing=0.2),
    "smoothed": lambda: Loss(label_smoothing=0.2, reduction="none"),
}
OPENED = {"recurrence", "scaled_dot_product_attention", "cross_entropy"}


@pytest.mark.parametrize("name", FUSED)
def test_an_unfused_op_gives_the_same_numbers_and_checks_out(name):
    x, first = minigrad.randn(2, 3, 4, dtype=minigrad.float64, requires_grad=True), FUSED[name]().double()
    seen = []
    for unfused, model in (False, first), (True, copy.deepcopy(first)):
        with study.record(unfused=unfused) as tape:
            loss = sum((y * (y + 1).detach().sin()).sum() for y in leaves_of(model(x)))
        report = tape.check_against_torch(loss)
        seen.append([loss, *minigrad.autograd.grad(loss, [x, *model.parameters()]), *model.buffers()])
    assert report.ok, report
    minigrad.testing.assert_close(*seen, rtol=1e-9, atol=1e-12)
    assert not [p.op for entry in tape for p in entry.primitives() if p.op in OPENED or p.op.endswith("_norm")]


@pytest.mark.parametrize("reverse", [False, True])
def test_gates_states_and_attention_weights_are_labelled(reverse):
    lstm, x = nn.LSTM(3, 4, bidirectional=reverse), minigrad.randn(5, 2, 3)
    with study.record(unfused=True) as tape:
        y, (_, c) = lstm(x)
        loss = F.scaled_dot_product_attention(y, y, y)[-1].sum()
    states = tape.labelled("hidden state")
    assert [state.time_step for state in states] == [0, 1, 2, 3, 4] + [4, 3, 2, 1, 0] * reverse
    assert minigrad.equal(states[2].output, y[2, :, :4])
    assert minigrad.equal(tape.labelled("cell state")[4].output, c[0])
    forget = (x[0] @ lstm.weight_ih_l0.T + lstm.bias_ih_l0 + lstm.bias_hh_l0)[:, 4:8].sigmoid()
    assert minigrad.allclose(tape.labelled("forget gate")[0].output, forget, atol=1e-6)
    assert 0 < tape.grad(states[0], loss).norm() < tape.grad(states[4], loss).norm()
    assert minigrad.allclose(tape.labelled("attention weights")[0].output.sum(-1), minigrad.ones(5, 2))
    assert "sigmoid (forget gate, t = 3)" in str(tape)
    with pytest.raises(KeyError, match="labels are: input gate, forget gate"):
        tape.labelled("gate")


def test_an_unfused_op_refuses_what_the_fused_one_does_and_leaves_checkpoints_whole():
    x = leaf([[1.0, 2.0, 4.0]])
    with study.record(unfused=True):
        with pytest.raises(ValueError, match="more than 1 value per channel"):
            F.batch_norm(x, None, None, training=True)
        loss = checkpoint(F.layer_norm, x, [3])[0, 0]
    assert minigrad.allclose(*(minigrad.autograd.grad(y, x)[0] for y in (loss, F.layer_norm(x, [3])[0, 0])))


@pytest.fixture
def exercise():
    minigrad.manual_seed(0)
    x = minigrad.randn(8, 3)
    W, b = minigrad.randn(3, 3, requires_grad=True), minigrad.randn(3, requires_grad=True)
    with study.record() as tape:
        z = x @ W + b
        h = z.tanh()
        loss = (h * z).mean(0).sum()
    dh = z.detach() / 8
    through_h, direct = dh * (1 - h.detach() ** 2), h.detach() / 8
    dz = through_h + direct
    return tape, loss, locals()


def test_right_gradients_pass_in_any_form(exercise):
    tape, loss, v = exercise
    pairs = [(v["W"], (v["x"].T @ v["dz"]).numpy()), (v["h"], v["dh"]), (v["b"], v["dz"].sum(0).tolist()), (loss, 1)]
    grades = tape.grade(loss, pairs)
    assert (grades.ok, [row.name for row in grades.rows]) == (True, ["loss", "h", "b", "W"])
    assert tape.grade(loss, {"z": v["dz"], "dh": v["dh"]}).ok
    assert v["W"].grad is None


@pytest.mark.parametrize(
    ("name", "claim", "mistake", "text"),
    [
        ("z", "-dz", "sign", "sign is wrong"),
        ("W", "dz.T @ x", "transpose", "transpose"),
        ("z", "dz.T", "transpose", "transpose"),
        ("z", "dz * 8", "factor", "too large by a constant factor of 8, which is the batch size"),
        ("b", "dz.mean(0)", "factor", "too small by a constant factor of 8"),
        ("z", "dz * 1.001", "factor", "factor of 1.001"),
        ("b", "dz", "broadcast", "sum over dim 0"),
        ("z", "through_h", "missing_use", "add the gradient from mul"),
        ("z", "direct", "missing_use", "add the gradient from tanh"),
        ("b", "dz.sum(0, keepdim=True)", "shape", "values are right"),
        ("z", "dz + (x == x[2, 1])", "unknown", "at [2, 1], yours is"),
        ("z", "dz * np.nan", "unknown", "NaN"),
    ],
)
def test_the_usual_mistakes_are_recognised(exercise, name, claim, mistake, text):
    tape, loss, v = exercise
    grades = tape.grade(loss, [(v[name], eval(claim, {"np": np}, v)), (v["h"], v["dh"])])
    assert (grades.ok, grades.first_wrong.name, grades.first_wrong.mistake) == (False, name, mistake)
    assert text in str(grades)


def test_the_first_wrong_gradient_is_the_first_in_backward_order(exercise):
    tape, loss, v = exercise
    loss.backward()
    assert tape.grade(loss, {"b": -v["dz"].sum(0), "h": -v["dh"], "z": -v["dz"]}).first_wrong.name == "h"
    with pytest.raises(KeyError, match=r"no tensor named 'q'\. It has W, b, z, h"):
        tape.grade(loss, {"q": 0})
    with pytest.raises(ValueError, match="x does not require grad"):
        tape.grade(loss, {"x": 0})
    with pytest.raises(TypeError, match="must be a tensor, an array or a number, not None"):
        tape.grade(loss, {"z": None})


def test_rounding_passes_where_a_sum_cancels_but_a_tiny_gradient_is_still_graded():
    x, b, w = minigrad.randn(32, 4), leaf([0.0] * 4, minigrad.float32), leaf([12.0, 13.0], minigrad.float32)
    with study.record() as tape:
        loss = (F.batch_norm(x + b, None, None, training=True) * x.cos()).sum() + (-w).sigmoid().sum()
    true = -(-w).sigmoid() * w.sigmoid()
    assert tape.grade(loss, {"b": np.zeros(4), "w": true}).ok
    assert [row.ok for row in tape.grade(loss, {"b": np.full(4, 1e-3), "w": -true}).rows] == [False, False]


@pytest.mark.parametrize(("size", "text"), [(6, "1 of its 6 elements: [4] is 5, not 10"), (999, "[4] is 5, not 10")])
def test_a_failed_check_of_a_function_names_the_elements(size, text):
    class Square(minigrad.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * x

        @staticmethod
        def backward(ctx, g):
            (x,) = ctx.saved_tensors
            return g * x * minigrad.where(x == 5, 1, 2)

    with study.record() as tape:
        loss = Square.apply(leaf([1.0, 2.0, 3.0, 4.0, 5.0] + [0.5] * (size - 5))).sum()
    assert text in str(tape.check_against_torch(loss))


@pytest.mark.parametrize(
    ("activation", "depth", "spoil", "reason", "text"),
    [
        (nn.Sigmoid, 12, lambda layer: None, "vanishing", "the gradient's norm falls from"),
        (nn.ReLU, 2, lambda layer: nn.init.constant_(layer.bias[2:], -9), "dead_relu", "30 of its 32 units"),
        (nn.Tanh, 2, lambda layer: nn.init.normal_(layer.weight, std=2), "saturated", "flat ends"),
        (nn.ReLU, 3, lambda layer: None, "none", "Nothing is wrong"),
    ],
)
def test_why_no_grad_has_the_monitors_diagnoses(activation, depth, spoil, reason, text):
    minigrad.manual_seed(0)
    model = nn.Sequential(*(m for _ in range(depth) for m in (nn.Linear(32, 32), activation())), nn.Linear(32, 4))
    spoil(model[0])
    with study.record() as tape:
        loss = F.cross_entropy(model(minigrad.randn(32, 32)), minigrad.arange(32) % 4)
    diagnosis = tape.why_no_grad(loss, model[0].weight)
    assert (diagnosis.reason, text in diagnosis) == (reason, True), diagnosis
    assert tape.why_no_grad(loss, model[-1].weight).reason == "none"


def test_a_profile_has_each_op_layer_line_and_phase(tmp_path, capsys):
    model, x, y, calls = LeNet(), minigrad.randn(4, 3, 32, 32), minigrad.arange(4), []
    optimizer = optim.Adam(model.parameters())

    def step():
        calls.append(optimizer.zero_grad())
        F.cross_entropy(model(x), y).backward()
        optimizer.step()  # the update

    result = study.profile(step, repeats=3, trace=tmp_path / "trace.json")
    assert (len(calls), capsys.readouterr().out) == (8, f"{result}\n")
    conv, first = result.by_op["conv2d"], result.by_layer["conv1"]
    assert (conv.calls, result.by_op["linear"].calls, conv.optimizer) == (2, 3, 0)
    assert min(conv.forward, conv.backward, result.by_layer["Adam"].optimizer, result.seconds) > 0
    assert first.made_bytes == 4 * (4 * 6 * 28 * 28 + 6 * 3 * 5 * 5 + 6) <= result.peak_bytes
    assert first.saved_bytes >= x.numel() * 4
    assert [line.text[-12:] for line, cost in result.by_line.items() if cost.optimizer] == ["# the update"]
    spans = [event for event in json.loads((tmp_path / "trace.json").read_text())["traceEvents"] if event["ph"] == "X"]
    assert [e["args"]["layer"] for e in spans if e["name"] == "conv2d"] == ["conv1", "conv2", "conv2", "conv1"]
    with pytest.raises(TypeError, match="expected a function"):
        study.profile(None)


@pytest.mark.parametrize("dtype", [minigrad.float16, minigrad.bfloat16, minigrad.complex64, "autocast"], ids=str)
def test_the_tools_take_narrow_and_complex_numbers(dtype):
    autocast = minigrad.autocast("cpu", enabled=dtype == "autocast")
    x = minigrad.randn(8, 40, dtype=minigrad.float32 if dtype == "autocast" else dtype)
    w = (x[:5].T * 0.1).requires_grad_()
    with study.record() as tape, autocast:
        h = x @ w
        loss = (h * h).abs().mean()
    report = tape.check_against_torch(loss)
    assert report.ok, report
    assert (tape.grad(h, loss).dtype, tape.why_no_grad(loss, w).reason) == (h.dtype, "none")
    assert "abs" in tape.to_html(loss)
    loss.backward()
    assert [row.mistake for row in tape.grade(loss, [(w, w.grad), (w, -w.grad)]).rows] == ["", "sign"]
    with pytest.raises(RuntimeError, match=r"forward pass of div at .* put NaN"), minigrad.autograd.detect_anomaly():
        (x @ w * 0 / 0).abs().sum().backward()


@pytest.mark.parametrize(
    "transform",
    [
        lambda f, x: minigrad.func.vmap(f)(x),
        lambda f, x: minigrad.func.jvp(f, (x,), (x,))[1],
        lambda f, x: minigrad.func.vmap(minigrad.func.grad(lambda row: f(row).sum()))(x),
    ],
    ids=["vmap", "jvp", "vmap of grad"],
)
def test_the_tools_work_around_a_transform(transform):
    model, x = nn.Sequential(nn.Linear(4, 6), nn.LayerNorm(6), nn.Tanh()), minigrad.randn(5, 4)
    optimizer = optim.SGD(model.parameters(), lr=0.01)
    (expected,) = minigrad.autograd.grad(transform(model, x).square().sum(), model[0].weight)
    with study.monitor(model, optimizer) as monitor:
        with study.record() as tape:
            loss = transform(model, x).square().sum()
        assert tape.check_against_torch(loss).ok
        assert "tanh" in [step.entry.op for step in tape.backward(loss)]
        optimizer.step()
    assert minigrad.equal(model[0].weight.grad, expected)
    assert (monitor.steps, [row["layer"] for row in monitor.rows() if row["update"]]) == (1, ["0", "1"])
    with pytest.raises(RuntimeError, match=r"forward pass of log at .* put NaN"), minigrad.autograd.detect_anomaly():
        transform(lambda v: (-v.abs()).log() * v, x.requires_grad_()).sum().backward()
