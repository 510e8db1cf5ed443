"""Whole models, optimizers and runs on the GPU."""

import copy

import pytest
from op_checks import assert_matches
from tiny_images import write_folder

import minigrad
from minigrad import _C, models, nn, optim, training
from minigrad.nn import functional as F


def train(model, make_optimizer, x, loss_of, device, steps=3):
    model = copy.deepcopy(model).to(device)
    optimizer = make_optimizer(model.parameters())
    for _ in range(steps):
        optimizer.zero_grad()
        loss_of(model(x.to(device))).backward()
        optimizer.step()
    return model.state_dict()


def check_training(*arguments, steps=3):
    ours, expected = train(*arguments, "cuda", steps), train(*arguments, "cpu", steps)
    for name, value in expected.items():
        assert ours[name].is_cuda
        assert_matches(ours[name], value, name)
    return ours


def test_lenet_steps_match_the_cpu_and_repeat():
    minigrad.manual_seed(0)
    labels = minigrad.tensor([3, 99])
    arguments = (
        models.LeNet(),
        lambda parameters: optim.SGD(parameters, 0.05, 0.9, nesterov=True, weight_decay=1e-3),
        minigrad.randn(2, 3, 32, 32),
        lambda logits: F.cross_entropy(logits, labels.to(logits.device)),
    )
    first, again = check_training(*arguments), train(*arguments, "cuda")
    assert all(minigrad.equal(first[name], again[name]) for name in first)


@pytest.mark.parametrize("name", ["SGD", "Adagrad", "RMSprop", "Adadelta", "Adam", "AdamW", "Adamax", "NAdam"])
def test_optimizer_with_more_parameters_than_one_launch_takes(name):
    minigrad.manual_seed(0)
    model = nn.Sequential(*(nn.Linear(3, 3) for _ in range(17)), nn.BatchNorm1d(3)).double()
    x = minigrad.randn(5, 3).double()
    check_training(
        model[::-1], lambda parameters: getattr(optim, name)(parameters, lr=0.01), x, lambda y: y.sin().sum()
    )


@pytest.mark.parametrize("cell", ["RNN", "GRU", "LSTM"])
@pytest.mark.parametrize(("hidden", "length"), [(5, 4), (2, 130), (90, 3), (370, 3)])  # the widest goes step by step
def test_recurrent_layers(cell, hidden, length):
    class Packed(nn.Module):
        def __init__(self):
            super().__init__()
            self.cell = getattr(nn, cell)(3, hidden, bidirectional=True, batch_first=True)

        def forward(self, x):
            packed, state = self.cell(nn.utils.rnn.pack_padded_sequence(x, [length, 2], batch_first=True))
            return self.cell(x)[0].sin().sum() + packed.data.cos().sum() + state[-1].sin().sum()

    minigrad.manual_seed(0)
    x = minigrad.randn(2, length, 3).double()
    check_training(Packed().double(), lambda parameters: optim.SGD(parameters, 0.01), x, lambda loss: loss, steps=1)


def test_run_on_the_gpu_follows_the_cpu_and_opens_anywhere(tmp_path):
    images = str(write_folder(tmp_path / "images", per_class=3))
    losses = {}
    for device in ["cpu", "cuda"]:
        settings = training.Settings(dataset=images, epochs=1, batch_size=4, flip=True, device=device)
        losses[device] = training.Run.create(settings, tmp_path / device).train()["test_loss"]
    assert losses["cuda"] == pytest.approx(losses["cpu"], rel=1e-4)
    assert not any(value.is_cuda for value in minigrad.load(tmp_path / "cuda" / "weights.safetensors").values())


def test_waits_do_not_grow_with_the_steps_of_an_epoch(tmp_path):
    images, waits = str(write_folder(tmp_path / "images", per_class=3)), []
    for size in 1, 4:
        settings = training.Settings(dataset=images, epochs=1, batch_size=size, flip=True, device="cuda")
        run, before = training.Run.create(settings, tmp_path / str(size)), _C.cuda_counts()[2]
        run.train()
        waits.append(_C.cuda_counts()[2] - before)
    assert waits[0] == waits[1]


def test_divergence_is_found_at_the_end_of_the_epoch():
    model, x, labels = nn.Linear(2, 2).cuda(), minigrad.ones(3, 2).cuda(), minigrad.zeros(3).long().cuda()
    batches = [(x, labels), (x / 0, labels), (x, labels)]
    with pytest.raises(training.DivergedError, match="step 2 of epoch 1"):
        training.fit(model, optim.SGD(model.parameters(), 0.1), batches, epochs=1, check_by="epoch")
