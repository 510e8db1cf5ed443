"""Rarer calls that papers' code makes, against PyTorch."""

import numpy as np
import pytest
import torch
from nn_twins import twin_test
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import minigrad
from minigrad.utils.tensorboard import SummaryWriter, summary


@pytest.mark.parametrize(
    "call",
    [
        "per_tensor_affine(x, 0.13, 2, -4, 7)",
        "per_channel_affine(x, lib.tensor([0.1, 0.3]), lib.tensor([0, 3], dtype=lib.int32), 0, -4, 7)",
    ],
)
def test_fake_quantization(call):
    def results(lib):
        x = lib.tensor(np.cos(np.arange(40, dtype=np.float32)).reshape(2, 20), requires_grad=True)
        y = eval(f"lib.fake_quantize_{call}", {"lib": lib, "x": x})
        (y * lib.arange(20)).sum().backward()
        return y.detach().numpy(), x.grad.numpy()

    np.testing.assert_allclose(results(minigrad), results(torch), 1e-6)


@pytest.mark.parametrize("option", ["avg_fn", "multi_avg_fn"])
def test_the_even_average_by_name(option):
    swa, layer = minigrad.optim.swa_utils, minigrad.nn.Linear(1, 1)
    average = swa.AveragedModel(layer, **{option: getattr(swa, f"get_swa_{option}")()})
    for value in (1, 2, 6):
        layer.bias.data.fill_(value)
        average.update_parameters(layer)
    assert average.module.bias.item() == 3


def test_settings_written_beside_the_scalars(tmp_path):
    with SummaryWriter(tmp_path) as writer:
        for part in summary.hparams({"rate": 0.1}, {"loss": 2}):
            writer.file_writer.add_summary(part)
        writer._get_file_writer().add_summary(summary.scalar("loss", 2), 7)
    events = EventAccumulator(str(tmp_path)).Reload()
    assert [(each.step, each.value) for each in events.Scalars("loss")] == [(7, 2)]
    assert len(events.PluginTagToContent("hparams")) == 3


@twin_test
def test_a_result_and_a_weight_are_transposed_in_place(lib):
    w = lib.arange(6.0).view(2, 3).requires_grad_()
    y = w * 2
    y.transpose_(0, 1)
    (y * lib.arange(6.0).view(3, 2)).t_().cumsum(1).square().sum().backward()
    layer = lib.nn.Parameter(lib.arange(6.0).view(2, 3))
    with lib.no_grad():
        layer.t_()
    layer[0].sum().backward()
    return y, w.grad, layer, layer.grad, lib.ones(3).t_()


@twin_test
def test_grad_fills_a_result_that_retains_its_gradient(lib):
    w = lib.arange(3.0).requires_grad_()
    y = w * 2
    y.retain_grad()
    found = lib.autograd.grad(y.square().sum(), w)
    assert w.grad is None
    return found[0], y.grad


@twin_test
def test_an_op_is_an_attribute_of_a_modules_class(lib):
    class Block(lib.nn.Module):
        act = lib.nn.functional.gelu

    return Block().act(lib.arange(3.0))


@pytest.mark.parametrize("name", ["addmm", "baddbmm"])
def test_16_bit_terms_that_cancel_are_rounded_once(name):
    x = minigrad.arange(64.0).cos().view(*[1] * (name == "baddbmm"), 8, 8).bfloat16()
    exact = getattr(minigrad, name)(*[x.double()] * 3, beta=-4.775, alpha=2.0315)
    assert getattr(minigrad, name)(x, x, x, beta=-4.775, alpha=2.0315).equal(exact.bfloat16())
