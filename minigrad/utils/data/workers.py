"""Processes that load batches ahead of the training loop."""

from __future__ import annotations

import io
import os
import pickle
import random
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from minigrad import _C
from minigrad._tensor import Tensor
from minigrad.ops.storage import sending_copies
from minigrad.random import manual_seed
from minigrad.utils.data.fetching import Recipe


@dataclass(frozen=True)
class WorkerInfo:
    """Which of a loader's workers this process is. `dataset` is its own copy."""

    id: int
    num_workers: int
    seed: int
    dataset: Any


_this_worker: WorkerInfo | None = None
_has_asked_who = False


def get_worker_info() -> WorkerInfo | None:
    """The worker that is running this code, or None in the main process."""
    global _has_asked_who
    _has_asked_who = True
    return _this_worker


class WorkerOptions(NamedTuple):
    """A loader's arguments that concern its workers. Worker i is seeded with `seed + i`."""

    count: int  # type: ignore[assignment]
    seed: int
    initialise: Callable[[int], None] | None
    context: Any
    prefetch: int
    timeout: float
    persist: bool


class Reply(NamedTuple):
    """A batch, or what loading it raised."""

    batch: Any
    error: Exception | None
    has_asked_who: bool


class Worker:
    """One process, with a queue of keys going in and a pipe of replies coming out."""

    def __init__(self, number: int, recipe: Recipe, options: WorkerOptions) -> None:
        import multiprocessing

        context = options.context
        if context is None or isinstance(context, str):
            context = multiprocessing.get_context(context)
        self.owed = 0  # replies
        self._keys = context.Queue()
        self._replies, sender = context.Pipe(duplex=False)
        info = WorkerInfo(number, options.count, options.seed + number, recipe.dataset)
        arguments = info, recipe, options.initialise, self._keys, sender
        self._process = context.Process(target=_serve, args=arguments, daemon=True)
        with sending_copies():  # of the dataset, as a forked worker has
            self._process.start()
        sender.close()  # The worker now has the only copy, so its death ends the pipe.

    def send(self, epoch: int, key: Any) -> None:
        """Asks for a batch."""
        self._keys.put(_pickled((epoch, key)))  # pickled here, since the queue's own thread would lose the error
        self.owed += 1

    def receive(self, timeout: float) -> Reply:
        """Waits for the oldest reply that is owed, without limit if `timeout` is 0."""
        if not self._replies.poll(timeout or None):
            raise RuntimeError(f"DataLoader timed out after {timeout} seconds")
        try:
            message = self._replies.recv_bytes()
        except (EOFError, OSError):
            self._process.join(1)
            raise RuntimeError(
                f"DataLoader worker (pid {self._process.pid}) exited unexpectedly with code {self._process.exitcode}"
            ) from None
        self.owed -= 1
        reply: Reply = pickle.loads(message)
        return reply

    def stop(self) -> None:
        """Ends the process, whatever it is doing."""
        self._process.kill()
        self._process.join()
        self._keys.cancel_join_thread()
        self._keys.close()
        self._replies.close()


def _serve(info: WorkerInfo, recipe: Recipe, initialise: Callable[[int], None] | None, keys: Any, replies: Any) -> None:
    """A worker's whole life. The main process ends it."""
    global _this_worker, _has_asked_who
    _this_worker, _has_asked_who = info, False
    follow_parent()
    _seed_everything(info.seed)
    is_ready, epoch, fetch = False, None, None
    # What a stream gives before it asks for its worker is the first worker's to deliver.
    counts_all = info.id == 0 or initialise is not None
    while True:
        number, key = pickle.loads(keys.get())
        try:
            if initialise and not is_ready:
                initialise(info.id)
            is_ready = True
            if fetch is None or number != epoch:
                epoch, fetch = number, recipe.start_epoch(lambda: counts_all or _has_asked_who)
            message = _pickled(Reply(fetch(key), None, _has_asked_who))
        except Exception as error:
            message = _pickled(Reply(None, _portable(error, info), _has_asked_who))
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()
        replies.send_bytes(message)


def _seed_everything(seed: int) -> None:
    manual_seed(seed)
    _C.set_num_threads(1)
    random.seed(seed)
    np.random.seed(divmod(seed, 2**32))
    if getattr(torch := sys.modules.get("torch"), "Tensor", Tensor) is not Tensor:  # as for torchvision's own datasets
        torch.manual_seed(seed)  # type: ignore[union-attr]
        torch.set_num_threads(1)  # type: ignore[union-attr]


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """A sample is often a view of the whole dataset, which pickling it would take along."""
        if isinstance(value, Tensor) and value.nbytes < _C.whole_storage(value).nbytes:
            own = _C.TensorBase.__new__(type(value), value.detach().clone()).requires_grad_(value.requires_grad)
            vars(own).update(vars(value))
            return own.__reduce_ex__(pickle.HIGHEST_PROTOCOL)
        return NotImplemented


def _pickled(value: object) -> bytes:
    _Pickler(file := io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump(value)
    return file.getvalue()


def _portable(error: Exception, info: WorkerInfo) -> Exception:
    """The error with the worker's traceback, in a form that survives pickling."""
    origin = f"Raised in DataLoader worker {info.id}:\n{traceback.format_exc()}"
    try:
        copy: Exception = pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError(origin)
    copy.add_note(origin)
    return copy


def follow_parent() -> None:
    """Makes this child process leave Ctrl-C to its parent, and end when the parent does, even if that is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    import multiprocessing

    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(0)
