"""One pass over a loader, in this process or in workers. Either goes on after a batch has raised."""

from __future__ import annotations

import collections
import itertools
import os
import weakref
from collections.abc import Iterable, Iterator, Sized
from typing import Any, Self

from minigrad.utils.data.fetching import Recipe
from minigrad.utils.data.workers import Worker, WorkerOptions


class Epoch(Iterator[Any]):
    """What `iter(loader)` gives."""

    def __init__(self, recipe: Recipe, keys: Iterable[Any], steps: Sized) -> None:
        self._recipe, self._keys, self._steps = recipe, iter(keys), steps

    def __len__(self) -> int:
        return len(self._steps)


class LocalEpoch(Epoch):
    """Loads each batch when it is asked for."""

    def __init__(self, recipe: Recipe, keys: Iterable[Any], steps: Sized) -> None:
        super().__init__(recipe, keys, steps)
        self._fetch = recipe.start_epoch()

    def __next__(self) -> Any:
        return self._fetch(next(self._keys))


class WorkerEpoch(Epoch):
    """Workers load ahead and take turns, so batch n comes from worker n mod their number. They end with this object.

    Workers that do not share out a stream would each give all of it. So the first one reads it alone, and the others
    join in only once it has asked which worker it is.
    """

    def __init__(self, recipe: Recipe, keys: Iterable[Any], steps: Sized, options: WorkerOptions) -> None:
        super().__init__(recipe, keys, steps)
        self._options, self._number = options, 0
        self._workers: list[Worker] = []
        self._stop = weakref.finalize(self, _stop, self._workers, os.getpid())
        for number in range(options.count):
            self._workers.append(Worker(number, recipe, options))
        self._begin()

    def restart(self, keys: Iterable[Any]) -> Self:
        """Begins the next epoch with the same workers."""
        for worker in self._workers:
            while worker.owed:
                worker.receive(self._options.timeout)
        self._keys, self._number = iter(keys), self._number + 1
        self._begin()
        return self

    def _begin(self) -> None:
        self._turns: collections.deque[Worker] = collections.deque()
        count = 1 if self._recipe.is_stream and self._options.initialise is None else len(self._workers)
        self._in_reserve = self._workers[count:]
        self._enlist(self._workers[:count])

    def _enlist(self, workers: list[Worker]) -> None:
        self._turns += workers
        for worker in workers * self._options.prefetch:
            self._ask(worker)

    def _ask(self, worker: Worker) -> None:
        for key in itertools.islice(self._keys, 1):
            worker.send(self._number, key)

    def __next__(self) -> Any:
        while self._turns:
            worker = self._turns[0]
            if not worker.owed:
                self._turns.popleft()
                continue
            reply = worker.receive(self._options.timeout)
            self._turns.popleft()
            if reply.has_asked_who and self._in_reserve:
                reserve, self._in_reserve = self._in_reserve, []
                self._enlist(reserve)
            if isinstance(reply.error, StopIteration) and self._recipe.is_stream:
                continue
            self._turns.append(worker)
            self._ask(worker)
            if reply.error is not None:
                raise reply.error
            return reply.batch
        if not self._options.persist:
            self._stop()
        raise StopIteration


def _stop(workers: list[Worker], owner: int) -> None:
    if os.getpid() == owner:  # A forked child inherits the objects, but the processes are not its own.
        for worker in workers:
            worker.stop()
