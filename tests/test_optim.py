"""Optimizers against PyTorch's."""

import copy
import pickle

import numpy as np
import pytest
import torch
from op_checks import at_any_thread_count

import minigrad
from minigrad import optim

CASES = [
    ("SGD", {"lr": 0.1}),
    ("SGD", {"lr": 0.1, "momentum": 0.9, "dampening": 0.3, "weight_decay": 0.1, "maximize": True}),
    ("SGD", {"lr": 0.1, "momentum": 0.9, "nesterov": True, "weight_decay": 0.1}),
    ("Adagrad", {"lr_decay": 0.1, "initial_accumulator_value": 0.2, "weight_decay": 0.1}),
    ("RMSprop", {}),
    ("RMSprop", {"momentum": 0.8, "weight_decay": 0.1}),
    ("RMSprop", {"centered": True, "maximize": True}),
    ("Adadelta", {"rho": 0.8, "weight_decay": 0.1}),
    ("Adam", {}),
    ("Adam", {"betas": (0.5, 0.6), "amsgrad": True, "weight_decay": 0.1, "maximize": True}),
    ("AdamW", {"lr": 0.1, "weight_decay": 0.3}),
    ("Adamax", {"betas": (0.5, 0.6), "weight_decay": 0.1}),
    ("RAdam", {"weight_decay": 0.1}),
    ("RAdam", {"betas": (0.5, 0.9), "weight_decay": 0.1, "decoupled_weight_decay": True}),
    ("NAdam", {"weight_decay": 0.1}),
    ("NAdam", {"momentum_decay": 0.1, "weight_decay": 0.1, "decoupled_weight_decay": True}),
    ("ASGD", {}),
    ("ASGD", {"lambd": 0.1, "t0": 2, "weight_decay": 0.1, "maximize": True}),
    ("Rprop", {}),
    ("Rprop", {"etas": (0.3, 2.0), "step_sizes": (0.005, 0.03), "maximize": True}),
]
every_optimizer = pytest.mark.parametrize(("name", "options"), CASES)


def parameters(lib):
    """Odd sizes, several chunks, both dtypes, and transposed and gapped layouts."""
    rng = np.random.default_rng(0)
    arrays = [rng.normal(size=shape) for shape in [(), (0, 3), (37,), (20_001,)]]
    arrays += [rng.normal(size=(5, 7)).T, rng.normal(size=(6, 9))[::2, 1::3], rng.normal(size=19).astype(np.float32)]
    return [lib.from_numpy(array).requires_grad_() for array in arrays]


def build(lib, name, options):
    params = parameters(lib)
    return params, getattr(lib.optim, name)([{"params": params[:2], "lr": 0.03}, {"params": params[2:]}], **options)


def train(lib, params, optimizer, steps):
    for step in steps:
        optimizer.zero_grad()
        for i, p in enumerate(params):
            if (step + i) % 4:  # step counts drift apart
                p.grad = lib.from_numpy(np.random.default_rng([step, i]).normal(size=p.shape)).to(p.dtype)
        optimizer.step()


def assert_same(ours, theirs):
    for a, b in zip(ours, theirs, strict=True):
        a, b = a.detach().numpy(), b.detach().numpy()
        tolerance = 1e-5 if b.dtype == np.float32 else 1e-11
        np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance, strict=True)


@every_optimizer
def test_steps_and_state_match_pytorch(name, options):
    (ours, our_optimizer), (theirs, their_optimizer) = build(minigrad, name, options), build(torch, name, options)
    train(minigrad, ours, our_optimizer, range(7))
    train(torch, theirs, their_optimizer, range(7))
    assert_same(ours, theirs)
    got, expected = our_optimizer.state_dict(), their_optimizer.state_dict()
    assert got["param_groups"] == expected["param_groups"]
    assert got["state"].keys() == expected["state"].keys()
    for number, state in expected["state"].items():
        assert got["state"][number].keys() == state.keys()
        assert_same([got["state"][number][key] for key in state], state.values())
    assert repr(our_optimizer) == repr(their_optimizer)


@pytest.mark.parametrize(
    ("name", "options", "shapes", "tolerance"),
    [
        ("Adafactor", {}, [(), (7,), (5, 9), (2, 3, 4)], 1e-10),
        ("Adafactor", {"lr": 0.6, "eps": (0.5, 2.0), "d": 1.2, "weight_decay": 0.1}, [(7,), (5, 9)], 1e-10),
        ("Muon", {}, [(6, 20), (20, 6)], 2**-6),  # a few roundings of bfloat16
        ("Muon", {"nesterov": False, "ns_steps": 3, "adjust_lr_fn": "match_rms_adamw"}, [(6, 20), (20, 6)], 2**-6),
    ],
)  # fmt: skip
def test_matrix_optimizers_move_as_pytorchs_do(name, options, shapes, tolerance):
    def changes_and_state(lib):
        starts = [np.random.default_rng(0).normal(size=shape) for shape in shapes]
        params = [lib.tensor(start, requires_grad=True) for start in starts]
        optimizer = getattr(lib.optim, name)(params, **options)
        train(lib, params, optimizer, range(7))
        return [p.detach().numpy() - start for p, start in zip(params, starts, strict=True)], optimizer.state_dict()

    (ours, got), (theirs, expected) = changes_and_state(minigrad), changes_and_state(torch)
    for a, b in zip(ours, theirs, strict=True):
        assert np.linalg.norm(a - b) <= tolerance * np.linalg.norm(b)
    assert got["param_groups"] == expected["param_groups"]
    for number, state in expected["state"].items():
        assert_same([got["state"][number][key] for key in state], state.values())


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SparseAdam", {}),
        ("SparseAdam", {"betas": (0.5, 0.6), "maximize": True}),
        ("SGD", {"momentum": 0.9}),
        ("Adagrad", {}),
    ],
)
@pytest.mark.filterwarnings("ignore:Sparse invariant")
def test_sparse_gradients_move_as_in_pytorch(name, options):
    def trained(lib):
        table = lib.tensor(np.random.default_rng(0).normal(size=(9, 4)), requires_grad=True)
        optimizer = getattr(lib.optim, name)([table], lr=0.1, **options)
        for rows in [1, 3, 1], [0, 3], [8]:
            optimizer.zero_grad()
            lib.nn.functional.embedding(lib.tensor(rows), table, sparse=True).sin().sum().backward()
            optimizer.step()
            assert table.grad.is_sparse
        return [table]

    assert_same(trained(minigrad), trained(torch))


@every_optimizer
def test_resumes_from_pytorchs_state_dict(name, options):
    theirs, their_optimizer = build(torch, name, options)
    train(torch, theirs, their_optimizer, range(3))
    ours, our_optimizer = build(minigrad, name, {})
    for our, their in zip(ours, theirs, strict=True):
        our.detach().copy_(minigrad.from_numpy(their.detach().numpy()))
    our_optimizer.load_state_dict(their_optimizer.state_dict())
    train(minigrad, ours, our_optimizer, range(3, 6))
    train(torch, theirs, their_optimizer, range(3, 6))
    assert_same(ours, theirs)


@every_optimizer
def test_resumed_and_copied_runs_have_the_same_bits(name, options, tmp_path):
    params, optimizer = build(minigrad, name, options)
    train(minigrad, params, optimizer, range(3))
    minigrad.save(optimizer.state_dict(), tmp_path / "state")
    twins = [copy.deepcopy((params, optimizer)), pickle.loads(pickle.dumps((params, optimizer)))]
    twins.append(copy.deepcopy((params, optimizer)))
    twins[-1][1].state.clear()
    twins[-1][1].load_state_dict(minigrad.load(tmp_path / "state"))
    for run in [(params, optimizer), *twins]:
        train(minigrad, *run, range(3, 6))
        assert [p.tolist() for p in run[0]] == [p.tolist() for p in params]


def test_same_bits_at_any_thread_count():
    def trained():
        params, optimizer = build(minigrad, "Adam", {})
        train(minigrad, params, optimizer, range(3))
        return [p.tolist() for p in params]

    at_any_thread_count(trained)


def leaf(*values):
    p = minigrad.tensor(values, requires_grad=True)
    p.grad = minigrad.ones_like(p)
    return p


def test_subnormal_state_is_stored_as_zero_and_nan_is_kept():
    p = leaf(0.0, 0.0, 0.0)
    p.grad = minigrad.tensor([2e-38, 1e-30, float("nan")])
    optimizer = optim.SGD([p], momentum=0.5)
    optimizer.step()
    optimizer.zero_grad(set_to_none=False)
    optimizer.step()
    np.testing.assert_array_equal(optimizer.state[p]["momentum_buffer"].numpy(), np.float32([0, 5e-31, np.nan]))


def test_step_invalidates_graphs_that_saved_a_parameter():
    p = leaf(1.0)
    loss = (p * p).sum()
    optim.SGD([p]).step()
    with pytest.raises(RuntimeError, match=r"optimizer\.step"):
        loss.backward()


def test_closure_runs_with_gradients_on():
    p = leaf(3.0)
    optimizer = optim.SGD([p], lr=0.25)

    def closure():
        optimizer.zero_grad()
        loss = (p * p).sum()
        loss.backward()
        return loss

    with minigrad.no_grad():
        assert optimizer.step(closure).item() == 9
    assert p.item() == 1.5


def test_step_hooks():
    p, seen = leaf(0.0), []
    optimizer = optim.SGD([p], lr=1)
    optimizer.register_step_pre_hook(lambda *_: seen.append(p.item()))
    with optimizer.register_step_post_hook(lambda *_: seen.append(p.item())):
        optimizer.step()
    optimizer.step()
    assert seen == [0, -1, -1]


def test_repeated_parameter_is_updated_twice():
    p = leaf(*[0.0] * 20_000)
    with pytest.warns(UserWarning, match="duplicate"):
        optim.SGD([p, p], lr=1).step()
    assert set(p.tolist()) == {-2}


def test_tensor_rate_follows_a_schedule_in_place():
    p, rate = leaf(0.0), minigrad.tensor(0.5)
    optimizer = optim.SGD([p], lr=rate)
    schedule = optim.lr_scheduler.LambdaLR(optimizer, lambda epoch: 0.5**epoch)
    for _ in range(2):
        optimizer.step()
        schedule.step()
    assert (p.item(), rate.item()) == (-0.75, 0.125)


def test_user_subclass_with_named_parameters():
    class SignDescent(optim.Optimizer):
        def __init__(self, params, lr):
            super().__init__(params, {"lr": lr})

        @minigrad.no_grad()
        def step(self):
            for group in self.param_groups:
                for p in group["params"]:
                    self.state[p]["step"] = self.state[p].get("step", 0) + 1
                    p -= group["lr"] * p.grad.sign() / self.state[p]["step"]

    p = leaf(0.0)
    first, second = SignDescent([("weight", p)], lr=2), SignDescent([p], lr=7)
    first.step()
    second.load_state_dict(first.state_dict())
    second.step()
    assert p.item() == -3
    assert second.param_groups[0]["param_names"] == ["weight"]


@pytest.mark.parametrize("lib", [torch, minigrad])
@pytest.mark.parametrize(
    ("error", "make"),
    [
        (TypeError, lambda optim, p: optim.SGD(p)),
        (TypeError, lambda optim, p: optim.SGD([1.0])),
        (TypeError, lambda optim, p: optim.SGD([{"params": {p}}])),
        (ValueError, lambda optim, p: optim.SGD([])),
        (ValueError, lambda optim, p: optim.SGD([p * 2])),
        (ValueError, lambda optim, p: optim.SGD([{"params": p}, {"params": p}])),
        (ValueError, lambda optim, p: optim.SGD([p], lr=-1)),
        (ValueError, lambda optim, p: optim.SGD([p], nesterov=True)),
        (ValueError, lambda optim, p: optim.Adam([p], betas=(0.9, 1.0))),
        (ValueError, lambda optim, p: optim.Adam([p], lr=float("nan"))),
        (ValueError, lambda optim, p: optim.Adadelta([p], rho=1.5)),
    ],
)
def test_bad_arguments(lib, error, make):
    with pytest.raises(error):
        make(lib.optim, lib.ones(2, requires_grad=True))


def test_state_of_another_model_is_refused_and_changes_nothing():
    source, target = optim.Adam([leaf(1.0, 2.0)], lr=0.5), optim.Adam([leaf(1.0)])
    source.step()
    with pytest.raises(ValueError, match=r"shape \[2\].*shape \[1\]"):
        target.load_state_dict(source.state_dict())
    with pytest.raises(ValueError, match="sizes"):
        target.load_state_dict(optim.Adam([leaf(1.0), leaf(1.0)]).state_dict())
    with pytest.raises(ValueError, match="another optimizer"):
        target.load_state_dict(optim.SGD([leaf(1.0)]).state_dict())
    assert (target.param_groups[0]["lr"], len(target.state)) == (1e-3, 0)


@pytest.mark.parametrize("spoil", [lambda x: x[:1], lambda x: x.double(), lambda x: x[:1].expand(2), lambda x: None])
def test_spoiled_state_raises_before_anything_moves(spoil):
    first, second = leaf(0.0), leaf(0.0, 0.0)
    optimizer = optim.Adam([first, second])
    optimizer.step()
    before = first.item()
    optimizer.state[second]["exp_avg"] = spoil(optimizer.state[second]["exp_avg"])
    with pytest.raises(RuntimeError, match=r"optimizer\.step"):
        optimizer.step()
    assert (first.item(), optimizer.state[first]["step"].item()) == (before, 1)


def test_radam_past_its_warm_up():
    runs = {lib: build(lib, "RAdam", {"betas": (0.5, 0.9), "eps": 0.01}) for lib in (minigrad, torch)}
    for lib, run in runs.items():
        train(lib, *run, range(16))
    assert_same(runs[minigrad][0], runs[torch][0])


@pytest.mark.parametrize("search", [None, "strong_wolfe"])
@pytest.mark.parametrize("options", [{}, {"lr": 0.01, "history_size": 2}, {"lr": 1.5, "max_iter": 1}, {"max_eval": 3}])
@pytest.mark.parametrize("roughness", [0, 1])
def test_lbfgs_visits_the_same_points_as_pytorchs(search, options, roughness):
    def visited(lib):
        x, unused = (lib.tensor(start, dtype=lib.float64, requires_grad=True) for start in ([-1.2, 1, 0.3], [1]))
        optimizer, points = lib.optim.LBFGS([x, unused], line_search_fn=search, **{"max_iter": 5} | options), []

        def closure():
            optimizer.zero_grad()
            loss = (10 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum() + roughness * (5 * x).sin().sum()
            loss.backward()
            points.append([*x.tolist(), loss.item()])
            return loss

        for _ in range(3):
            points.append([*x.tolist(), optimizer.step(closure).item()])
            optimizer.load_state_dict(optimizer.state_dict())
        return points

    np.testing.assert_allclose(visited(minigrad), visited(torch), rtol=1e-6, atol=1e-9)


def test_takes_the_16_bit_state_of_a_pytorch_optimizer():
    weight = torch.ones(2, dtype=torch.bfloat16, requires_grad=True)
    theirs, ours = torch.optim.SGD([weight], momentum=0.5), minigrad.optim.SGD([minigrad.ones(2, requires_grad=True)])
    (weight * 3).sum().backward()
    theirs.step()
    ours.load_state_dict(theirs.state_dict())
    velocity = ours.state_dict()["state"][0]["momentum_buffer"]
    assert velocity.dtype == minigrad.float32 and velocity.tolist() == [3, 3]


def test_a_momentum_buffer_of_none_starts_afresh():
    param = minigrad.zeros(1, requires_grad=True)
    optimizer = minigrad.optim.SGD([param], lr=1, momentum=0.5)
    for _ in range(2):
        param.grad = minigrad.ones(1)
        optimizer.step()
        optimizer.state[param]["momentum_buffer"] = None
    assert param.item() == -2
