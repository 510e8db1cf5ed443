"""The optimizer comparison and Hyperband, alone and on executors."""

import itertools
import math
import multiprocessing
import os
import pickle
import shlex
import shutil
import signal
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from distributed import Client, LocalCluster
from tiny_images import start, timeless

from minigrad.training import RunError, Settings, brackets, compare, hyperband, ranking, successive_halving, tune
from minigrad.training.comparison import COMPARED
from minigrad.training.sweeps import SharedData


def test_the_brackets_are_those_of_the_papers_table():
    assert brackets(81, 3) == [
        [(81, 1), (27, 3), (9, 9), (3, 27), (1, 81)],
        [(27, 3), (9, 9), (3, 27), (1, 81)],
        [(9, 9), (3, 27), (1, 81)],
        [(6, 27), (2, 81)],
        [(5, 81)],
    ]
    assert brackets(243, 3)[0][0] == (243, 1)


def test_every_bracket_ends_at_the_full_budget():
    for max_epochs, eta in itertools.product(range(1, 70), range(2, 6)):
        for rungs in brackets(max_epochs, eta):
            assert rungs[0].epochs >= 1 and rungs[-1].epochs == max_epochs and rungs[-1].configurations >= 1
            assert all(a.epochs < b.epochs for a, b in itertools.pairwise(rungs))


def test_halving_continues_the_best_and_drops_the_diverged():
    calls = []

    def advance(x, epochs, state):
        calls.append((x, epochs, state))
        return math.nan if x == 5 else abs(x - 5.2), (x, epochs)

    trials = successive_halving(advance, itertools.count().__next__, brackets(9)[0])
    assert calls[9:] == [(6, 3, (6, 1)), (4, 3, (4, 1)), (7, 3, (7, 1)), (6, 9, (6, 3))]
    assert [trial.configuration for trial in ranking(trials)][:3] == [6, 4, 7] and len(ranking(trials)) == 8
    assert len(hyperband(advance, itertools.count().__next__, 81)) == 81 + 27 + 9 + 6 + 5


def test_the_command_that_tune_prints_repeats_the_best_trial(cifar, cli, tmp_path, no_plot):
    result = cli("tune", "--data", cifar, "--max-epochs", 4, "--eta", 2, "--method", "halving", "--out", "tuned")
    assert result.status == 0 and "(4, 1) -> (2, 2) -> (1, 4)" in result.out
    command = shlex.split(result.out.splitlines()[-1])
    assert command[:2] == ["minigrad", "train"] and cli(*command[1:], "--out", "best").status == 0
    tuned, best = timeless(tmp_path / "tuned"), timeless(tmp_path / "best")
    assert tuned["settings"] == best["settings"]
    (winner,) = (trial for trial in tuned["trials"] if "4" in trial["val_accuracy"])
    assert list(winner["val_accuracy"].values()) == pytest.approx(
        [best["epochs"][n]["val_accuracy"] for n in (0, 1, 3)]
    )


def test_survivors_continue_from_their_checkpoints(images, monkeypatch):
    from minigrad.training import loop

    epochs, train_epoch = [], loop._train_epoch
    monkeypatch.setattr(loop, "_train_epoch", lambda *args: epochs.append(args[5]) or train_epoch(*args))
    tune(Settings(dataset=images, epochs=4), eta=2, method="halving")
    assert epochs == [1, 1, 1, 1, 2, 2, 3, 4]


@contextmanager
def dask_executor():
    options = {"n_workers": 1, "threads_per_worker": 2, "host": "127.0.0.1", "dashboard_address": None}
    with (
        LocalCluster(**options, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}) as cluster,
        Client(cluster) as client,
    ):
        yield client.get_executor()


EXECUTORS = {
    "threads": lambda: ThreadPoolExecutor(3),
    "processes": lambda: ProcessPoolExecutor(2, multiprocessing.get_context("spawn")),
    "dask": dask_executor,
}


@pytest.mark.parametrize("kind", EXECUTORS)
def test_any_executor_gives_the_serial_results(images, kind):
    shared = {"dataset": images, "batch_size": 8, "dropout": 0.2}

    def sweep(executor):
        compared = compare(["nesterov", "adam"], seeds=2, epochs=2, executor=executor, **shared)
        return timeless(compared.metrics()), tune(Settings(epochs=3, **shared), executor=executor).metrics()

    with EXECUTORS[kind]() as executor:
        assert sweep(executor) == sweep(None)


def test_ctrl_c_ends_the_workers_quietly(images):
    args = "compare", "--dataset", images, "--seeds", 50, "--workers", 2
    with start(*args, start_new_session=True, preexec_fn=lambda: signal.signal(2, signal.SIG_DFL)) as process:
        for _ in range(10):  # by now both workers have started
            process.stdout.readline()
        os.killpg(process.pid, signal.SIGINT)  # as a terminal does
        assert process.communicate()[1].strip() == "" and process.returncode == 130


def test_data_travels_by_name_and_a_worker_checks_it(images, tmp_path):
    copy = shutil.copytree(images, tmp_path / "copy")
    sent = pickle.dumps(SharedData(Settings(dataset=copy)))
    assert len(sent) < 1000
    (copy / "red" / "0.png").unlink()
    with pytest.raises(RunError, match="other images"):
        pickle.loads(sent).get()


def test_every_optimizer_follows_pytorch(images, cli, tmp_path):
    options = "--epochs", 2, "--batch-size", 128, "--seeds", 2, "--reference"
    result = cli("compare", "--dataset", images, *options, "--out", "out")
    metrics = timeless(tmp_path / "out")
    assert result.status == 0 and tuple(metrics) == COMPARED and result.out.count("  in PyTorch") == 6
    assert (tmp_path / "out" / "optimizers.png").read_bytes().startswith(b"\x89PNG")
    for ours in metrics.values():
        for run, twin in zip(ours["runs"], ours["reference"]["runs"], strict=True):
            for name in "train_loss", "val_loss", "lr":
                assert [e[name] for e in run["epochs"]] == pytest.approx([e[name] for e in twin["epochs"]], rel=2e-3)
    # An epoch is one step here, so its loss is that of the initial weights on the first batch.
    assert len({tuple(run["epochs"][0]["train_loss"] for run in ours["runs"]) for ours in metrics.values()}) == 1
    assert len({ours["epochs"][1]["train_loss"] for ours in metrics.values()}) >= 5  # momentum's first step is SGD's


@pytest.mark.parametrize("spelling", [["sgd", "adam"], ["sgd,adam"], ["SGD", "--optimizers", "adam"]])
def test_the_textbook_setting(images, cli, tmp_path, monkeypatch, spelling):
    monkeypatch.setattr("minigrad.training.comparison._plot", lambda *args: None)
    cli("compare", "--dataset", images, "--optimizers", *spelling, "--epochs", 4, "--lr", 1e-3, "--schedule", "step")
    metrics = timeless(tmp_path / "runs" / "compare-1")
    assert list(metrics) == ["sgd", "adam"]
    for ours in metrics.values():
        assert [epoch["lr"] for epoch in ours["epochs"]] == pytest.approx([1e-3, 1e-3, 1e-4, 1e-5])


def test_a_diverging_optimizer_does_not_stop_the_others(images, cli, tmp_path, monkeypatch):
    from dataclasses import replace

    from minigrad.training.recipes import OPTIMIZERS

    monkeypatch.setitem(OPTIMIZERS, "sgd", replace(OPTIMIZERS["sgd"], lr=1e20))  # overflows
    monkeypatch.setitem(OPTIMIZERS, "adagrad", replace(OPTIMIZERS["adagrad"], lr=10))  # blows up, but stays finite
    args = "--optimizers", "sgd", "adagrad", "adam", "--epochs", 2, "--batch-size", 8, "--out", "out"
    result, metrics = cli("compare", "--dataset", images, *args), timeless(tmp_path / "out")
    assert result.status == 0 and result.out.count("diverged in epoch 1") == 2
    assert [ours["diverged"] for ours in metrics.values()] == [True, True, False]
    assert metrics["sgd"]["val_accuracy"] is None and len(metrics["adam"]["epochs"]) == 2
