"""The loader: a sampler chooses indices, the dataset gives samples, and a collate function makes them a batch."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, TypeVar

from minigrad.ops.sampling import randint
from minigrad.random import Generator
from minigrad.utils.data.collate import default_collate, default_convert
from minigrad.utils.data.dataset import IterableDataset
from minigrad.utils.data.epochs import LocalEpoch, WorkerEpoch
from minigrad.utils.data.fetching import Recipe
from minigrad.utils.data.sampler import BatchSampler, RandomSampler, SequentialSampler
from minigrad.utils.data.workers import WorkerOptions

T_co = TypeVar("T_co", covariant=True)


class _Places:
    """The keys of a stream: endless, and meaning nothing."""

    def __init__(self, stream: Any) -> None:
        self.stream = stream

    def __iter__(self) -> Iterator[None]:
        return itertools.repeat(None)

    def __len__(self) -> int:
        return len(self.stream)


class DataLoader(Generic[T_co]):
    """Iterates over a dataset in batches.

    The dataset is anything with `__getitem__` and `__len__`, or an `IterableDataset`. One that is backed by arrays is
    read a whole batch at a time. Each of `num_workers` processes has its own copy of the dataset and its own random
    numbers. Batches always arrive in order, and pinning memory has no effect.
    """

    __initialized = False  # PyTorch's name, which subclasses clear to replace a sampler

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Any] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: Any = None,
        generator: Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
    ) -> None:
        is_stream = isinstance(dataset, IterableDataset)
        has_sampler, has_batch_sampler = sampler is not None, batch_sampler is not None
        mistakes = {
            f"num_workers cannot be negative, but is {num_workers}": num_workers < 0,
            f"timeout cannot be negative, but is {timeout}": timeout < 0,
            f"prefetch_factor must be positive, but is {prefetch_factor}": (
                prefetch_factor is not None and prefetch_factor < 1
            ),
            "prefetch_factor, persistent_workers and multiprocessing_context need num_workers > 0": (
                num_workers == 0 and (prefetch_factor or persistent_workers or multiprocessing_context)
            ),
            "an IterableDataset sets its own order, so it takes no shuffle, sampler or batch_sampler": (
                is_stream and (shuffle or has_sampler or has_batch_sampler)
            ),
            "sampler is mutually exclusive with shuffle": has_sampler and shuffle,
            "batch_sampler is mutually exclusive with batch_size, shuffle, sampler and drop_last": (
                has_batch_sampler and (batch_size != 1 or shuffle or has_sampler or drop_last)
            ),
            "batch_size=None is mutually exclusive with drop_last": batch_size is None and drop_last,
        }
        for message, is_made in mistakes.items():
            if is_made:
                raise ValueError(f"DataLoader: {message}")

        if is_stream:
            sampler = _Places(dataset)
        elif sampler is None:
            sampler = RandomSampler(dataset, generator=generator) if shuffle else SequentialSampler(dataset)
        if has_batch_sampler:
            batch_size = None
        elif batch_size is not None:
            batch_sampler = BatchSampler(sampler, batch_size, drop_last)

        self.dataset, self.sampler, self.batch_sampler = dataset, sampler, batch_sampler
        self.batch_size, self.drop_last, self.generator = batch_size, drop_last, generator
        self.collate_fn = collate_fn or (default_convert if batch_sampler is None else default_collate)
        self.num_workers, self.worker_init_fn, self.timeout = num_workers, worker_init_fn, timeout
        self.prefetch_factor = prefetch_factor or (2 if num_workers else None)
        self.multiprocessing_context, self.persistent_workers = multiprocessing_context, persistent_workers
        self.pin_memory, self.pin_memory_device, self.in_order = pin_memory, pin_memory_device, in_order
        self._iterator: WorkerEpoch | None = None  # holds persistent workers
        self.__initialized = True

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("dataset", "sampler", "batch_sampler", "batch_size", "drop_last") and self.__initialized:
            raise ValueError(f"DataLoader: {name} cannot be changed; make a new loader")
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_iterator": None}

    @property
    def _auto_collation(self) -> bool:
        """Whether samples are gathered into batches."""
        return self.batch_sampler is not None

    @property
    def _index_sampler(self) -> Any:
        """What one step of an epoch looks up: a list of indices, or a single one if there is no batching."""
        return self.batch_sampler if self._auto_collation else self.sampler

    def __len__(self) -> int:
        return len(self._index_sampler)

    def __iter__(self) -> Iterator[Any]:
        if self._iterator is not None:
            return self._iterator.restart(self._index_sampler)
        return self._get_iterator()

    def _get_iterator(self) -> Iterator[Any]:
        seed = int(randint(2**62, (), generator=self.generator, device="cpu"))
        recipe = Recipe(self.dataset, self.collate_fn, self._auto_collation, self.drop_last)
        if not self.num_workers or self._workers_would_only_cost(recipe):
            return LocalEpoch(recipe, self._index_sampler, self._index_sampler)
        options = WorkerOptions(
            self.num_workers,
            seed,
            self.worker_init_fn,
            self.multiprocessing_context,
            self.prefetch_factor or 2,
            self.timeout,
            self.persistent_workers,
        )
        epoch = WorkerEpoch(recipe, self._index_sampler, self._index_sampler, options)
        self._iterator = epoch if self.persistent_workers else None
        return epoch

    def _workers_would_only_cost(self, recipe: Recipe) -> bool:
        """Sending a whole batch between processes takes longer than reading it, if that is all there is to do."""
        reader = None if self.worker_init_fn else recipe.whole_batches()
        return reader is not None and reader.is_pure
