"""The checks run the user's code an extra time. Nothing that it changes may last."""

import pytest
import torch
from study_models import leaf

import minigrad
from minigrad import nn, study
from minigrad.autograd import Function
from minigrad.utils.checkpoint import checkpoint


class Reentrant(Function):
    """A checkpoint written by hand: its backward runs a pass of its own, and then drops the module."""

    @staticmethod
    def forward(ctx, module, x):
        ctx.module = module
        ctx.save_for_backward(x)
        return module(x)

    @staticmethod
    def backward(ctx, g):
        x = ctx.saved_tensors[0].detach().requires_grad_()
        with minigrad.enable_grad():
            ctx.module(x).backward(g)
        del ctx.module
        return None, x.grad


class Counter(nn.Module):
    """Replaces its buffer instead of writing to it."""

    def __init__(self):
        super().__init__()
        self.register_buffer("calls", minigrad.zeros(()))

    def forward(self, x):
        self.calls = self.calls + 1
        return x


def step(wrapper, study_it):
    """The state and the gradients before backward, and the gradients after it."""
    minigrad.manual_seed(0)
    model = nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3), Counter(), nn.ELU(inplace=True), nn.Linear(3, 2))
    model[0].weight.grad = minigrad.ones(3, 2)
    with study.record() as tape:
        loss = wrapper(model, minigrad.randn(5, 2, requires_grad=True)).square().sum()
    study_it(tape, loss)
    before = [(x.tolist(), x.grad is None or x.grad.tolist()) for x in model.state_dict(keep_vars=True).values()]
    loss.backward()
    return before, [x.grad.tolist() for x in model.parameters()]


@pytest.mark.parametrize("wrapper", [checkpoint, Reentrant.apply], ids=["checkpoint", "reentrant"])
def test_statistics_gradients_and_contexts_are_put_back(wrapper):
    def study_it(tape, loss):
        assert tape.check_against_torch(loss).ok
        assert tape.first_nonfinite(loss) is None
        tape.to_html()

    assert step(wrapper, study_it) == step(wrapper, lambda tape, loss: None)


def test_a_generator_of_the_users_is_put_back():
    generator = minigrad.Generator()

    class Noise(Function):
        @staticmethod
        def forward(ctx, x):
            return x + minigrad.rand(2, generator=generator)

        @staticmethod
        def backward(ctx, g):
            return g

    with study.record() as tape:
        loss = Noise.apply(leaf([1.0, 2.0])).sum()
    state = generator.get_state()
    tape.check_against_torch(loss)
    assert minigrad.equal(generator.get_state(), state)


def test_a_hook_that_writes_to_its_gradient_is_not_blamed_on_the_op_that_sent_it():
    with study.record() as tape:
        y = leaf([1.0, 2.0]).exp()
        y.register_hook(lambda g: g.mul_(2))
        loss = (y * 3).sum()
    assert tape.check_against_torch(loss).ok
    assert [step.grad_inputs[0].tolist() for step in list(tape.backward(loss))[:2]] == [[1, 1], [3, 3]]


def test_compare_puts_back_a_replaced_buffer_and_a_rewritten_weight():
    ours = nn.Sequential(nn.Embedding(3, 2, max_norm=0.1), Counter())
    theirs = torch.nn.Sequential(torch.nn.Embedding(3, 2, max_norm=0.1), torch.nn.Identity())
    theirs[1].register_buffer("calls", torch.zeros(()))
    theirs[1].register_forward_hook(lambda layer, *_: setattr(layer, "calls", layer.calls + 1))
    before = [x.tolist() for x in ours.state_dict().values()]
    assert study.compare(ours, theirs, minigrad.arange(3)).ok
    assert [x.tolist() for x in ours.state_dict().values()] == before
