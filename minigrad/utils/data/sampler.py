"""Samplers: the order in which a loader visits a dataset. Each draws only once it is asked for an index."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any, Generic, TypeVar

from minigrad import ops
from minigrad._tensor import Tensor
from minigrad.random import Generator

T_co = TypeVar("T_co", covariant=True)

_DRAWS_AT_ONCE = 4096


def _check_count(name: str, value: Any) -> None:
    if isinstance(value, bool) or not isinstance(value, int) or value <= 0:
        raise ValueError(f"{name} should be a positive integer, but got {name}={value!r}")


class Sampler(Generic[T_co]):
    """A source of indices. A subclass defines `__iter__` and, for `len(loader)`, `__len__`."""

    def __init__(self, data_source: Sized | None = None) -> None:
        """Subclasses often pass their dataset up. It is theirs to keep."""

    def __iter__(self) -> Iterator[T_co]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__")


class SequentialSampler(Sampler[int]):
    """0, 1, 2, ..."""

    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def __len__(self) -> int:
        return len(self.data_source)

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self.data_source)))


class RandomSampler(Sampler[int]):
    """Every index once, in a new order each epoch; or `num_samples` of them, with or without `replacement`."""

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Generator | None = None,
    ) -> None:
        if not isinstance(replacement, bool):
            raise TypeError(f"replacement should be True or False, but got {replacement!r}")
        self.data_source, self.replacement, self.generator = data_source, replacement, generator
        self._num_samples = num_samples
        _check_count("num_samples", self.num_samples)

    @property
    def num_samples(self) -> int:
        """The length of an epoch. By default it follows the dataset's."""
        return len(self.data_source) if self._num_samples is None else self._num_samples

    def __len__(self) -> int:
        return self.num_samples

    def __iter__(self) -> Iterator[int]:
        size, count = len(self.data_source), self.num_samples
        if size == 0:
            raise ValueError("RandomSampler: the dataset is empty")
        run = _DRAWS_AT_ONCE if self.replacement else size
        for start in range(0, count, run):
            if self.replacement:
                indices = ops.randint(size, (run,), generator=self.generator, device="cpu")
            else:
                indices = ops.randperm(size, generator=self.generator, device="cpu")
            yield from indices[: count - start].tolist()


class SubsetRandomSampler(Sampler[int]):
    """Each of `indices` once, in a new order each epoch."""

    def __init__(self, indices: Sequence[int], generator: Generator | None = None) -> None:
        self.indices, self.generator = indices, generator

    def __len__(self) -> int:
        return len(self.indices)

    def __iter__(self) -> Iterator[int]:
        for position in ops.randperm(len(self.indices), generator=self.generator).tolist():
            yield self.indices[position]


class WeightedRandomSampler(Sampler[int]):
    """`num_samples` indices, each drawn with a probability proportional to its weight."""

    def __init__(
        self,
        weights: Sequence[float] | Tensor,
        num_samples: int,
        replacement: bool = True,
        generator: Generator | None = None,
    ) -> None:
        _check_count("num_samples", num_samples)
        self.weights = ops.as_tensor(weights, dtype=ops.float64)
        if self.weights.ndim != 1:
            raise ValueError(f"weights should have one dimension, but have the shape {list(self.weights.shape)}")
        self.num_samples, self.replacement, self.generator = num_samples, replacement, generator

    def __len__(self) -> int:
        return self.num_samples

    def __iter__(self) -> Iterator[int]:
        run = max(_DRAWS_AT_ONCE, len(self.weights))  # each call sums the weights
        for start in range(0, self.num_samples, run if self.replacement else self.num_samples):
            count = min(run, self.num_samples - start) if self.replacement else self.num_samples
            yield from ops.multinomial(self.weights, count, self.replacement, generator=self.generator).tolist()


class DistributedSampler(Sampler[int]):
    """The share of process `rank`, of `num_replicas`. The order follows from `seed` and `set_epoch`, so all agree.

    The shares are equal: the first indices are repeated to fill them, or with `drop_last` the rest are left out.
    """

    def __init__(
        self,
        dataset: Sized,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
    ) -> None:
        if num_replicas is None or rank is None:
            raise RuntimeError("DistributedSampler needs num_replicas and rank, since minigrad has no process groups")
        if not 0 <= rank < num_replicas:
            raise ValueError(f"the rank should be in [0, {num_replicas - 1}], but got {rank}")
        self.dataset, self.num_replicas, self.rank = dataset, num_replicas, rank
        self.shuffle, self.seed, self.drop_last, self.epoch = shuffle, seed, drop_last, 0
        self.num_samples = (len(dataset) + (0 if drop_last else num_replicas - 1)) // num_replicas
        self.total_size = self.num_samples * num_replicas

    def set_epoch(self, epoch: int) -> None:
        """Chooses the next order. Without it every epoch has the same."""
        self.epoch = epoch

    def __len__(self) -> int:
        return self.num_samples

    def __iter__(self) -> Iterator[int]:
        order: Iterable[int] = range(size := len(self.dataset))
        if self.shuffle:
            order = ops.randperm(size, generator=Generator().manual_seed(self.seed + self.epoch), device="cpu").tolist()
        return itertools.islice(itertools.cycle(order), self.rank, self.total_size, self.num_replicas)


class BatchSampler(Sampler[list[int]]):
    """Groups another sampler's indices into lists of `batch_size`. `drop_last` drops a shorter one at the end."""

    def __init__(self, sampler: Iterable[Any], batch_size: int, drop_last: bool) -> None:
        _check_count("batch_size", batch_size)
        if not isinstance(drop_last, bool):
            raise ValueError(f"drop_last should be True or False, but got {drop_last!r}")
        self.sampler, self.batch_size, self.drop_last = sampler, batch_size, drop_last

    def __len__(self) -> int:
        whole, rest = divmod(len(self.sampler), self.batch_size)  # type: ignore[arg-type]
        return whole + (rest > 0 and not self.drop_last)

    def __iter__(self) -> Iterator[list[int]]:
        indices = iter(self.sampler)
        while batch := list(itertools.islice(indices, self.batch_size)):
            if len(batch) < self.batch_size and self.drop_last:
                return
            yield batch
