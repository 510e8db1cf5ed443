"""Replayed plans, which run as graphs with their elementwise chains fused."""

import copy
import os

import pytest

import minigrad
from minigrad import _C, nn, optim
from minigrad.nn import functional as F

CALLS = 16


def graphs_launched():
    return _C.cuda_counts()[1]


class Tokens(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.cell, self.norm = nn.Embedding(5, 4), nn.LSTM(4, 4), nn.LayerNorm(4)

    def forward(self, x):
        x = self.norm(self.cell(self.embed((x[:, 0, 0] > 0).long()))[0])
        return F.dropout(F.scaled_dot_product_attention(x, x, x), 0.2).sum(1)


def images():
    layers = nn.Conv2d(2, 3, 3), nn.BatchNorm2d(3), nn.ReLU(), nn.Conv2d(3, 3, 2, 2, dilation=2), nn.MaxPool2d(2)
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(3, 4))


@pytest.mark.parametrize("make", [images, Tokens])
def test_replayed_training_has_the_same_bits(make):
    minigrad.manual_seed(0)
    start = make().cuda()
    batches = [(minigrad.randn(3, 2, 7, 7).cuda(), minigrad.randint(4, (3,)).cuda()) for _ in range(2)]

    def train(wrap):
        minigrad.manual_seed(1)
        model = copy.deepcopy(start)
        optimizer = optim.Adam(model.parameters(), 0.01)

        @wrap
        def step(x, y):
            optimizer.zero_grad()
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            optimizer.step()
            return loss

        return [step(*batches[i % 2]).item() for i in range(CALLS)], [x.tolist() for x in model.state_dict().values()]

    before = graphs_launched()
    assert train(lambda step: minigrad.replay(step, strict=True)) == train(lambda step: step)
    assert graphs_launched() > before or "MINIGRAD_NO_CUDA_CACHE" in os.environ  # without it, addresses need not repeat


@pytest.mark.parametrize("dtype", [minigrad.float32, minigrad.float64, minigrad.bfloat16])
@pytest.mark.parametrize("width", [8, 7])
def test_fused_chains_have_the_same_bits(dtype, width):
    def chain(x, row, column):
        y = (x * row + column).tanh()
        z = minigrad.where(y > 0.1, y * y, (x - 2).exp()) / (y.abs() + 1)
        return z + y, (z * 9).long() + 1, (x[:, 1:] * 2).sin()

    replayed = minigrad.replay(chain, strict=True)
    for _ in range(5):
        inputs = [minigrad.randn(shape, device="cuda").to(dtype) for shape in [(5, width), (width,), (5, 1)]]
        assert all(map(minigrad.equal, replayed(*inputs), chain(*inputs)))
    assert replayed.replays


def test_graph_raises_an_index_out_of_range():
    table, index = minigrad.ones(3, 2, device="cuda"), minigrad.tensor([1, 2], device="cuda")
    look_up = minigrad.replay(lambda i: F.embedding(i, table).sum(), strict=True)
    before = graphs_launched()
    assert [look_up(index).item() for _ in range(9)] == [4] * 9
    index[0] = 7
    with pytest.raises(IndexError, match="7"):
        look_up(index).item()
    assert graphs_launched() > before
