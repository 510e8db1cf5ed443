"""Turning one of a sampler's keys, or the next stretch of a stream, into a batch."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from minigrad.utils.data.collate import default_collate
from minigrad.utils.data.dataset import BatchReader, IterableDataset, as_indices, batch_reader, read_samples

Fetch = Callable[[Any], Any]  # raises StopIteration at the end of a stream


@dataclass
class Recipe:
    """How to make a loader's batches. Each worker has a copy."""

    dataset: Any
    collate: Callable[[Any], Any]
    is_batched: bool
    drop_last: bool

    @property
    def is_stream(self) -> bool:
        """Whether the dataset sets its own order."""
        return isinstance(self.dataset, IterableDataset)

    def whole_batches(self) -> BatchReader | None:
        """The way to read a batch at once, if that gives what collating its samples would."""
        return batch_reader(self.dataset) if self.is_batched and self.collate is default_collate else None

    def start_epoch(self, counts: Callable[[], bool] = lambda: True) -> Fetch:
        """A stream's sample is dropped unless `counts()` holds once it has been read."""
        if self.is_stream:
            return _Stream(self, iter(self.dataset), counts)
        reader = self.whole_batches()

        def fetch(key: Any) -> Any:
            if reader and (rows := as_indices(key)) is not None:
                return reader.read(rows)
            return self.collate(read_samples(self.dataset, key) if self.is_batched else self.dataset[key])

        return fetch


@dataclass
class _Stream:
    recipe: Recipe
    samples: Iterator[Any] | None  # None once it has ended
    counts: Callable[[], bool]

    def __call__(self, key: Any) -> Any:
        """The key says only how many samples to take."""
        wanted, batch = len(key) if self.recipe.is_batched else 1, list[Any]()
        try:
            while self.samples is not None and len(batch) < wanted:
                sample = next(self.samples)
                if self.counts():
                    batch.append(sample)
        except StopIteration:
            self.samples = None
        if not batch or (self.recipe.drop_last and len(batch) < wanted):
            raise StopIteration
        return self.recipe.collate(batch if self.recipe.is_batched else batch[0])
