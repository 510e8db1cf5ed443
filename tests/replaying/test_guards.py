"""Replay notices what changes around it, and says when it must run plainly."""

import dataclasses
import functools
import gc
import random
import threading
import types
import weakref

import numpy as np
import pytest
from replay_twins import assert_same_story, draw, labels, state_of, training_step

import minigrad
from minigrad import nn, optim
from minigrad._seam import Interceptor
from minigrad.replaying import ReplayError, ReplayWarning

SCALE = 1.0


class Scaled(nn.Module):
    power = 1

    def __init__(self):
        super().__init__()
        self.sizes = [1.0, 2.0]
        self.register_buffer("shift", minigrad.zeros(5))

    def forward(self, x):
        return x * (SCALE * self.sizes[1] ** self.power) + self.shift


def set_scale(value):
    global SCALE
    SCALE = value


CHANGES = {
    "eval": lambda w: w.model.eval(),
    "attribute": lambda w: setattr(w.model[1], "p", 0.1),
    "item of an attribute": lambda w: w.model[3].sizes.__setitem__(1, 3.0),
    "class attribute": lambda w: setattr(type(w.model[3]), "power", 2),
    "shadowed class attribute": lambda w: setattr(w.model[3], "power", 2),
    "global": lambda w: set_scale(2.0),
    "child": lambda w: w.model.__setitem__(1, nn.Tanh()),
    "new child": lambda w: w.model.append(nn.Tanh()),
    "module hook": lambda w: w.model[0].register_forward_hook(lambda module, x, out: out * 2),
    "tensor hook": lambda w: w.model[0].weight.register_hook(lambda g: g * 2),
    "optimizer hook": lambda w: w.optimizer.register_step_post_hook(lambda *_: w.model[3].shift.add_(1)),
    "data": lambda w: setattr(w.model[0].weight, "data", draw(1, 9, 7)),
    "parameter": lambda w: setattr(w.model[0], "bias", nn.Parameter(draw(1, 9))),
    "buffer": lambda w: setattr(w.model[3], "shift", draw(1, 5)),
    "values": lambda w: w.model[0].weight.data.mul_(2),
    "frozen": lambda w: w.model[0].requires_grad_(False),
    "no grad": lambda w: w.model.zero_grad(),
    "new group": lambda w: w.optimizer.add_param_group({"params": [w.extra]}),
    "options": lambda w: w.optimizer.param_groups[0].update(lr=0.5, momentum=0.5),
    "namespace": lambda w: setattr(w.args, "beta", 0.3),
    "dict": lambda w: w.config.update(beta=0.3),
    "named tensor": lambda w: w.config.update(weight=draw(2, 5).abs()),
    "seed": lambda w: minigrad.manual_seed(5),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_around_the_step_is_followed(name):
    def story(wrap):
        set_scale(1.0)
        model = nn.Sequential(nn.Linear(7, 9), nn.Dropout(), nn.Linear(9, 5), type("Fresh", (Scaled,), {})())
        optimizer, extra = optim.SGD(model.parameters(), 0.1), draw(0, 5).requires_grad_()
        args, config = types.SimpleNamespace(beta=1.0), {"beta": 1.0, "weight": minigrad.ones(5)}

        def loss_of(out, y):
            return nn.functional.cross_entropy(out * args.beta + extra, y, config["weight"]) * config["beta"]

        step = wrap(training_step(model, optimizer, loss_of))
        for i in range(11):
            if i == 5:
                CHANGES[name](
                    types.SimpleNamespace(model=model, optimizer=optimizer, args=args, config=config, extra=extra)
                )
            yield step(draw(i, 8, 7), labels(i, 5, 8)), state_of(model, optimizer), extra, extra.grad

    assert_same_story(story, 2 if "hook" in name else 4, warns="hook" in name)


@pytest.mark.parametrize(
    "read",
    [
        lambda args, key: getattr(args, key),
        lambda args, key: getattr(args, key, "beta"),
        lambda args, key: getattr(args, f"b{key[1:]}"),
        lambda args, key: sum(vars(args).values()),
        lambda args, key: args.__dict__[key],
        lambda args, key: dataclasses.astuple(args)[0],
    ],
)
def test_an_attribute_that_is_read_without_its_name_is_followed(read):
    def story(wrap):
        args, key = dataclasses.make_dataclass("Arguments", ["bias"])(1.0), "bias"
        function = wrap(lambda x: x * read(args, key))
        for i in range(8):
            args.bias = 1.0 + i // 4
            yield function(draw(i, 3))

    assert_same_story(story, 4)


def test_getattr_with_a_plain_name_leaves_other_attributes_unwatched():
    def story(wrap):
        args = types.SimpleNamespace(bias=1.0, epoch=0)
        function = wrap(lambda x: x * getattr(args, "bias", None))
        for args.epoch in range(6):
            yield function(draw(args.epoch, 3))

    assert_same_story(story, 4)


@pytest.mark.parametrize(
    "change", [lambda m: m.update({"a": m.pop("a")}), lambda m: setattr(m["a"], "__class__", nn.Softsign)]
)
def test_the_order_and_classes_of_children_are_followed(change):
    def story(wrap):
        layers = nn.ModuleDict({"a": nn.Sigmoid(), "b": nn.Tanh()})
        function = wrap(lambda x: [layer(x) for layer in layers.values()])
        yield [function(draw(i, 3)) for i in range(4)]
        change(layers)
        yield [function(draw(i, 3)) for i in range(4)]

    assert_same_story(story, 4)


def test_a_hook_on_all_modules_is_noticed():
    def story(wrap):
        forward = wrap(nn.Tanh())
        yield [forward(draw(i, 3)) for i in range(4)]
        with nn.modules.module.register_module_forward_hook(lambda module, x, out: out * 2):
            yield [forward(draw(i, 3)) for i in range(4)]
        yield forward(draw(0, 3))

    assert_same_story(story, 3, warns=True)


def test_arguments_of_each_kind_get_their_own_plan():
    def story(wrap):
        named = draw(0, 4, 4)
        function = wrap(lambda x, y, k: (x.add_(1) * y * k + named).sum(0))
        memory = np.arange(20, dtype=np.float32)
        for i in range(4):
            a, b = draw(i, 4, 4), draw(i + 9, 4, 4)
            lent = [minigrad.from_numpy(memory[start : start + 16].reshape(4, 4)) for start in (0, 4)]
            cases = [
                (a, b, 2),
                (a, a, 2),
                (a, a.T, 2),
                (a, b, 2.0),
                (a, b, -0.0),
                (a, b, 0.0),
                (a.T, b, 2),
                (a, b[0], 2),
            ]
            for case in [*cases, (named, b, 2), (a.double(), b, 2), (*lent, 2)]:
                yield function(*case), case

    assert_same_story(story, 16)


def test_an_argument_that_the_function_also_names_is_not_confused_with_it():
    def story(wrap):
        data = draw(0, 8, 3)
        function = wrap(lambda x: x - data.mean(0))
        for x in [data] * 4 + [draw(1, 8, 3)] * 4 + [data[:2]] * 4 + [data[2:4]]:
            yield function(x)
        strided = wrap(lambda x: x.as_strided((2,), (1,), 0) + 1)
        for start in 0, 0, 0, 3:
            yield strided(data[start : start + 2])

    assert_same_story(story, 5)


def test_state_that_is_carried_in_attributes_or_data_is_right():
    def story(wrap):
        holder, w = types.SimpleNamespace(h=minigrad.zeros(3)), minigrad.ones(3)

        @wrap
        def carry(x):
            holder.h = (holder.h + x).tanh()
            return holder.h

        @wrap
        def descend(x):
            w.data = w - x

        for i in range(8):
            yield carry(draw(i, 3)), descend(draw(i, 3)), w

    assert_same_story(story, 0, warns=True)


READS = {
    "item": (lambda x: x * x.sum().item(), "reads a tensor's values"),
    "branch": (lambda x: x if x.sum() > 0 else -x, "reads a tensor's values"),
    "mask": (lambda x: x[x > 0], "reads a tensor's values"),
    "to numpy": (lambda x: x * float(x.numpy().max()), "NumPy"),
    "from numpy": (lambda x: x * minigrad.tensor(np.ones(3)), "NumPy"),
    "seed": (lambda x: x + minigrad.rand(3, generator=minigrad.Generator().manual_seed(1)), "seeds"),
}


@pytest.mark.parametrize("name", READS)
def test_reading_values_runs_plainly_with_one_warning(name):
    function, reason = READS[name]
    replayed = minigrad.replay(function)
    with pytest.warns(ReplayWarning, match=reason) as caught:
        same = [replayed(draw(i, 3)).equal(function(draw(i, 3))) for i in range(20)]
    assert all(same)
    assert [(w.filename, w.lineno) for w in caught] == [(__file__, function.__code__.co_firstlineno)]
    with pytest.raises(ReplayError, match=reason):
        minigrad.replay(strict=True)(function)(draw(0, 3))
    assert not minigrad._C.is_recording()


def test_a_counter_and_pythons_random_numbers_are_named():
    count = 0

    def counted(x):
        nonlocal count
        count += 1
        return x * count

    replayed = minigrad.replay(counted)
    with pytest.warns(ReplayWarning, match="differed at `mul`, and it changes `count`"):
        assert [replayed(minigrad.ones(())).item() for _ in range(9)] == list(range(1, 10))
    with pytest.warns(ReplayWarning, match="`random`"):
        minigrad.replay(lambda x: x * (random.random() < 2))(minigrad.ones(()))


def test_side_effects_are_skipped_and_an_audit_catches_deep_state():
    calls, hidden = [], functools.partial(next, iter([1, 1, 2, *[2] * 99]))

    @minigrad.replay
    def function(x):
        calls.append(1)
        return x * hidden()

    with pytest.warns(ReplayWarning, match="since the last audit"):
        results = [function(minigrad.ones(())).item() for _ in range(30)]
    assert results == [1] * 10 + [2] * 20
    assert len(calls) == 22


def test_it_runs_plainly_for_an_interceptor_or_anomaly_mode_and_keeps_its_plan():
    calls = []
    function = minigrad.replay(lambda x: calls.append(1) or x * 2, strict=True)
    for block in Interceptor(), minigrad.autograd.detect_anomaly():
        for _ in range(2):
            function(draw(0, 3))
        before = len(calls)
        with block:
            function(draw(0, 3))
        assert len(calls) == before + 1
    assert function.replays == 2


def test_methods_and_nested_functions_replay():
    def story(wrap):
        class Model(nn.Module):
            scale = 2.0
            inner = wrap(lambda self, x: x * self.scale)
            forward = wrap(lambda self, x: self.inner(x) + 1)

        models = Model(), Model()
        for i in range(10):
            models[1].scale = float(i // 5)
            yield [model(draw(i, 3)) for model in models]

    assert_same_story(story, 10)


def test_the_number_of_plans_is_bounded():
    function = minigrad.replay(lambda x: x + 1)
    for size in range(1, 100):
        for _ in range(3):
            assert function(minigrad.zeros(size)).sum() == size
    assert function.replays == 99
    assert len(function._all_variants()) == minigrad.replaying.replayed.MOST_VARIANTS


def test_an_object_that_holds_its_replayed_method_is_collected():
    model = nn.Linear(3, 3).requires_grad_(False)
    model.fast = minigrad.replay(model.forward)
    for i in range(3):
        model.fast(draw(i, 3))
    reference = weakref.ref(model)
    del model
    gc.collect()
    assert reference() is None


def test_threads_may_share_a_function():
    function, wrong = minigrad.replay(lambda x: (x * 2 + 1).sum(1)), []

    def work(value):
        x = minigrad.full((300, 300), float(value))
        wrong.extend(value for _ in range(50) if not (function(x) == 300 * (2 * value + 1)).all())

    threads = [threading.Thread(target=work, args=(value,)) for value in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert not wrong
    assert function.replays
