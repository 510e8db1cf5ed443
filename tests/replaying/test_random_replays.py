"""Seeded random programs give the same bits replayed as plain, while their surroundings change."""

import os
import random

import pytest
from replay_twins import assert_same_story, draw, state_of

import minigrad
from minigrad import nn, optim
from minigrad.nn import functional as F

PROGRAMS = int(os.environ.get("REPLAY_PROGRAMS", 40))


def overwrite_a_part(a, b, w):
    out = a * 1
    out[1:, ::2] += b[:-1, ::2]
    return out


def shift_in_place(a, b, w):
    out = a + b
    out[1:] *= 0.5
    out[:-1] += out[1:]
    return out


def remember(a, b, w):
    earlier = w.model.memory * 1
    w.model.memory.lerp_(a.detach().mean(0), 0.5)
    return b + earlier * w.model.memory


# Each takes two square matrices and the world, and gives another.
OPS = [
    lambda a, b, w: a + b,
    lambda a, b, w: a * b.tanh(),
    lambda a, b, w: a - b[0],
    lambda a, b, w: a * b[:, :1].sin(),
    lambda a, b, w: a.T * 0.5 + 1,
    lambda a, b, w: a.T.relu() + b,
    lambda a, b, w: (a @ b / len(a)).sigmoid(),
    lambda a, b, w: (a @ b.T / len(a)).relu(),
    lambda a, b, w: a.exp().clamp(max=3) / (1 + b * b),
    lambda a, b, w: minigrad.where(a > b, a, w.config["beta"]),
    lambda a, b, w: (a > 0) * b + (b * 3).long() % 2,
    lambda a, b, w: (a.double() * b).float(),
    lambda a, b, w: (a * 1).mul_(0.5).add_(b).relu_(),
    lambda a, b, w: (a * 1).detach().gt_(b) + b,
    lambda a, b, w: a - b.mean(1, keepdim=True) + b.mean(),
    lambda a, b, w: a.flip(0) + b.roll(1, 1),
    lambda a, b, w: minigrad.cat([a[1:], b[:1]]),
    lambda a, b, w: (a[:, None, :3] * b[None, :, :3]).sum(2).tanh(),
    lambda a, b, w: a.softmax(0) + minigrad.eye(len(a)),
    lambda a, b, w: a[b.argmax(1)].tril(),
    lambda a, b, w: a + minigrad.randn_like(b),
    lambda a, b, w: F.dropout(a, 0.3, w.model.training),
    lambda a, b, w: a + b[:1].expand_as(a).contiguous() * minigrad.arange(len(a)) / len(a),
    lambda a, b, w: F.max_pool2d(a[None].relu(), 3, 1, 1)[0],
    lambda a, b, w: w.model.linear(a).relu(),
    lambda a, b, w: w.model.norm(a).relu(),
    lambda a, b, w: F.max_pool2d(F.conv2d(a[None], b[None, None, :3, :3], padding=1).relu(), 3, 1, 1)[0].tanh(),
    overwrite_a_part,
    shift_in_place,
    remember,
]

CHANGES = [
    lambda w: w.model.train(not w.model.training),
    lambda w: w.config.update(beta=w.config["beta"] + 1),
    lambda w: w.model.linear.bias.requires_grad_(not w.model.linear.bias.requires_grad),
    lambda w: setattr(w.model.linear.weight, "data", w.model.linear.weight.data.T.clone()),
    lambda w: setattr(w.model, "memory", w.model.memory + 1),
    lambda w: w.model.zero_grad(),
    lambda w: w.optimizer.param_groups[0].update(lr=w.optimizer.param_groups[0]["lr"] / 2),
    lambda w: w.optimizer.load_state_dict(w.optimizer.state_dict()),
    lambda w: minigrad.rand(2),
]


class World:
    def __init__(self, size):
        self.model = nn.Module()
        self.model.linear, self.model.norm = nn.Linear(size, size), nn.BatchNorm1d(size)
        self.model.register_buffer("memory", minigrad.zeros(size))
        self.optimizer, self.config = optim.Adam(self.model.parameters()), {"beta": 0.5}


@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_a_random_program(seed):
    def story(wrap):
        rng = random.Random(seed)
        size = rng.choice([3, 8, 37, 64, 150])
        world = World(size)
        program = [(rng.choice(OPS), -rng.randint(1, 2), rng.randrange(3 + i)) for i in range(rng.randint(3, 14))]
        shown, zeroes, writes = rng.randrange(len(program) + 3), rng.random() < 0.7, rng.random() < 0.3

        @wrap
        def step(x, y):
            if zeroes:
                world.optimizer.zero_grad()
            if writes:
                x.mul_(0.9)
            values = [x, y, world.model.linear(x)]
            for op, a, b in program:
                values.append(op(values[a], values[b], world))
            (values[-1] * values[2]).mean().backward()
            world.optimizer.step()
            return values[shown].detach(), values[-1].detach().sum(0)

        results = []
        for i in range(24):
            if i > 4 and rng.random() < 0.2:
                rng.choice(CHANGES)(world)
            x, y = draw(i, size, size), draw(i + 99, size, size)
            x, y = rng.choice([(x, x), (x.T, y), (x, x.T)]) if i > 4 and rng.random() < 0.2 else (x, y)
            results.append(step(x, y))
            yield x, state_of(world.model, world.optimizer)
        yield results

    assert_same_story(story)
