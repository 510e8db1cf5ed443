"""State in Python that a step reads, or changes and reads, never goes stale."""

import collections
import random
import types

import numpy as np
import pytest
from replay_twins import assert_same_story, draw, labels, state_of, training_step

import minigrad
from minigrad import nn, optim
from minigrad.replaying import ReplayWarning


def in_a_cell(optimizer):
    n = 0

    def finish():
        nonlocal n
        n += 1
        if n % 7 == 0:
            optimizer.step()

    return finish


def in_a_list(optimizer):
    count = [0]

    def finish():
        count[0] += 1
        if count[0] > 6:
            optimizer.step()

    return finish


def in_a_default(optimizer):
    def finish(count=[0]):  # noqa: B006
        count[0] += 1
        if count[0] > 6:
            optimizer.step()

    return finish


def in_a_dict(optimizer):
    counts, key = {"steps": 0}, "steps"

    def finish():
        counts[key] = counts[key] + 1
        if counts[key] > 6:
            optimizer.step()

    return finish


def in_a_length(optimizer):
    seen = collections.deque()

    def finish():
        seen.append(None)
        if len(seen) > 6:
            optimizer.step()

    return finish


def on_the_function(optimizer):
    def finish():
        finish.calls += 1
        if finish.calls > 6:
            optimizer.step()

    finish.calls = 0
    return finish


class WarmUp:
    def __init__(self, optimizer):
        self.optimizer, self.taken = optimizer, 0

    def __call__(self):
        self.taken += 1
        for group in self.optimizer.param_groups:
            group["lr"] = 0.01 if self.taken < 6 else 0.1
        self.optimizer.step()


def decay(optimizer):
    def finish():
        optimizer.param_groups[0]["lr"] *= 0.9
        optimizer.step()

    return finish


def two_rates(optimizer):
    def finish():
        for rate in 0.01, 0.1:
            optimizer.param_groups[0].update(lr=rate)
            optimizer.step()

    return finish


def scheduled_rate(optimizer):
    schedule = optim.lr_scheduler.StepLR(optimizer, 7)

    def finish():
        schedule.step()
        optimizer.param_groups[0]["params"][0].data.mul_(1 - optimizer.param_groups[0]["lr"])

    return finish


def by_chance(generator):
    def make(optimizer):
        own = generator(1)
        return lambda: optimizer.step() if own.random() < 0.94 else None

    return make


@pytest.mark.parametrize(
    "make",
    [
        *(in_a_cell, in_a_list, in_a_default, in_a_dict, in_a_length, on_the_function),
        *(WarmUp, decay, two_rates, scheduled_rate),
        *map(by_chance, (random.Random, np.random.default_rng, np.random.RandomState)),
    ],
)
def test_a_step_that_depends_on_what_it_changes_runs_plainly(make):
    def story(wrap):
        model = nn.Linear(3, 2)
        finish = make(optim.SGD(model.parameters(), 0.1))

        @wrap
        def step(x):
            model(x).sum().backward()
            finish()

        for i in range(16):
            yield step(draw(i, 4, 3)), state_of(model)

    (step,) = assert_same_story(story, 0, warns=True)
    assert not step.replays
    with pytest.warns(ReplayWarning):
        list(story(minigrad.replay))


def test_a_rate_that_the_step_sets_from_an_argument_is_used():
    def story(wrap):
        model = nn.Linear(3, 2)
        optimizer = optim.SGD(model.parameters(), 0.1)
        train = training_step(model, optimizer)

        @wrap
        def step(x, y, rate):
            optimizer.param_groups[0]["lr"] = rate
            return train(x, y)

        for i in range(20):
            yield step(draw(i, 4, 3), labels(i, 2, 4), (0.1, 0.5)[i // 5 % 2]), state_of(model)

    assert_same_story(story, 6)


def test_counters_and_logs_that_nothing_reads_do_not_stop_a_replay():
    n, box, tally, log, holder = 0, [0], {"calls": 0}, collections.deque(), types.SimpleNamespace(seen=0, rows=[])

    @minigrad.replay(strict=True)
    def function(x):
        nonlocal n
        n += 1
        box[0] += 1
        tally["calls"] = tally["calls"] + 1
        holder.seen += len(x)
        holder.rows.append(x + 1)
        log.append(x.sum())
        holder.last = x * 2
        return holder.last + 1

    for i in range(6):
        function(draw(i, 3))
    assert function.replays == 4


class Settings:
    def __init__(self, values):
        self._values = values

    def __getitem__(self, key):
        return self._values[key]


def test_values_in_other_holders_are_watched():
    def story(wrap):
        values, user, queue, chosen = {"a": 1.0}, collections.UserDict(a=1.0), collections.deque([1.0], 1), {1}
        hidden, tagged, matrix = {"a": 1.0}, minigrad.ones(3), minigrad.eye(3).to_sparse()
        settings, proxy, tagged.scale = Settings(values), types.MappingProxyType(hidden), 1.0

        @wrap
        def function(x):
            return matrix @ x * settings["a"] * user["a"] * proxy["a"] * queue[0] * tagged.scale * (1 + (2 in chosen))

        changes = [
            *(lambda each=each: each.update(a=2.0) for each in (values, user, hidden)),
            lambda: queue.append(2.0),
            lambda: chosen.symmetric_difference_update({1, 2}),
            lambda: setattr(tagged, "scale", 2.0),
            lambda: matrix.add_(minigrad.ones(3, 3).to_sparse()),
        ]
        for change in lambda: None, *changes:
            change()
            yield [function(draw(i, 3, 3)) for i in range(3)]

    assert_same_story(story, 8)


def test_each_block_of_cached_parametrizations_has_its_own_values():
    def story(wrap):
        layer = nn.utils.parametrizations.weight_norm(nn.Linear(3, 3))
        forward = wrap(layer)
        for _ in range(2):
            with minigrad.no_grad(), nn.utils.parametrize.cached():
                layer.parametrizations.weight.original0.mul_(2)
                yield [forward(draw(i, 3)) for i in range(4)]

    assert_same_story(story, 2)


@pytest.mark.parametrize("options", [{}, {"multi_avg_fn": optim.swa_utils.get_ema_multi_avg_fn(0.9)}])
def test_an_averaged_model_replays(options):
    def story(wrap):
        model = nn.Sequential(nn.Linear(3, 2), nn.BatchNorm1d(2))
        average = optim.swa_utils.AveragedModel(model, **options)
        train = training_step(model, optim.SGD(model.parameters(), 0.1))
        step = wrap(lambda x, y: (train(x, y), average.update_parameters(model)))
        for i in range(9):
            if i == 6:
                average.n_averaged.zero_()
            yield step(draw(i, 4, 3), labels(i, 2, 4)), state_of(average)

    assert_same_story(story, 6)


def test_random_numbers_under_vmap_replay():
    def story(wrap):
        def noisy(x):
            return nn.functional.dropout(x) + minigrad.randn(50) + minigrad.rand_like(x)

        function = wrap(minigrad.func.vmap(noisy, randomness="different"))
        for i in range(6):
            yield function(draw(i, 4, 50))

    assert_same_story(story, 4)


def test_the_state_of_a_users_optimizer_is_watched():
    class Momentum(optim.Optimizer):
        @minigrad.no_grad()
        def step(self):
            for p in self.param_groups[0]["params"]:
                if not self.state[p]:
                    self.state[p]["v"] = minigrad.zeros_like(p)
                p.sub_(self.state[p]["v"].add_(p.grad), alpha=0.1)

    def story(wrap):
        model = nn.Linear(3, 2)
        optimizer = Momentum(model.parameters(), {})
        step = wrap(training_step(model, optimizer))
        for i in range(12):
            if i == 6:
                optimizer.state.clear()
            yield step(draw(i, 4, 3), labels(i, 2, 4)), state_of(model)

    assert_same_story(story, 5)


@pytest.mark.parametrize("sign", [1, -1])
def test_an_except_in_the_function_still_catches(sign):
    def factor(x):
        try:
            with minigrad.no_grad():
                return minigrad.linalg.cholesky(x)
        except KeyError:
            raise
        except (TypeError, minigrad.linalg.LinAlgError):
            return x * 0

    def story(wrap):
        function = wrap(lambda x: factor(x) + 1)
        for i in range(8):
            yield function(minigrad.eye(2) * (sign if i < 5 else -sign))

    assert_same_story(story, 0, warns=True)


def test_other_handlers_do_not_stop_a_replay():
    @minigrad.replay(strict=True)
    def function(x):
        try:
            with minigrad.no_grad():
                return x * 2
        except KeyboardInterrupt:
            return x
        finally:
            x.add_(1)

    for i in range(3):
        function(draw(i, 3))
    assert function.replays == 1
