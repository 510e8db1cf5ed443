"""Tensors that several processes read and write."""

import copy
import multiprocessing
import os
import subprocess
import sys

import pytest
from hogwild import train

import minigrad
import minigrad.multiprocessing as mp

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


def test_views_follow_and_earlier_arrays_stay_readable():
    x = minigrad.arange(6.0)
    view, array = x[2:].view(2, 2), x.numpy()
    assert not x.is_shared() and x.share_memory_() is x and view.is_shared() and not copy.deepcopy(x).is_shared()
    x += 1
    assert view.tolist() == [[3, 4], [5, 6]] and array.tolist() == [0, 1, 2, 3, 4, 5]
    assert view.untyped_storage().data_ptr() == x.data_ptr() and view.untyped_storage().nbytes() == 24
    assert view.storage().tolist() == x.tolist() and minigrad.empty(0).share_memory_().is_shared()


def test_the_file_goes_with_the_last_tensor():
    before = len(os.listdir("/dev/fd"))
    for _ in range(20):
        minigrad.ones(3).share_memory_()
    assert len(os.listdir("/dev/fd")) <= before


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_hogwild_trains_the_parents_model(method):
    model, steps = minigrad.nn.Linear(2, 1, bias=False).share_memory(), minigrad.zeros(3, dtype=minigrad.int64)
    if method == "fork":  # Otherwise sending it shares it.
        steps.share_memory_()
    mp.start_processes(train, (model, steps[1:], multiprocessing.get_context(method).Lock()), 2, start_method=method)
    assert model.weight[0].tolist() == pytest.approx([1, 2], abs=0.01) and steps.tolist() == [0, 100, 100]


def test_a_replayed_step_follows_the_move():
    total = minigrad.zeros(2)
    step = minigrad.replay(lambda x: total.add_(x).sum())
    for count in range(1, 13):
        assert step(minigrad.ones(2)) == 2 * count and total.tolist() == [count] * 2
        if count == 5:
            assert step.replays
            total.share_memory_()


def test_a_tensor_in_a_pipe_is_shared():
    x, (reader, writer) = minigrad.zeros(2, 2), multiprocessing.Pipe()
    writer.send(x[1])
    reader.recv().add_(1)
    assert x.tolist() == [[0, 0], [1, 1]]


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda rank: 1 / (rank - 1), mp.ProcessRaisedException, "(?s)process 1 .*ZeroDivisionError"),
        (lambda rank: os._exit(3 * rank), mp.ProcessExitedException, "process 1 .*exit code 3"),
    ],
)
def test_a_failure_is_reported(function, error, message):
    with pytest.raises(error, match=message):
        mp.start_processes(function, nprocs=2, start_method="fork")


@pytest.mark.parametrize("modules", ["minigrad, multiprocessing", "multiprocessing, minigrad"])
def test_a_sent_tensor_is_shared_whichever_is_imported_first(modules):
    program = f"import {modules}; x = minigrad.ones(2); a, b = multiprocessing.Pipe(); a.send(x); b.recv().add_(1)"
    subprocess.run([sys.executable, "-c", f"{program}; assert x.tolist() == [2, 2]"], check=True)
