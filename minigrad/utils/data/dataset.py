"""Datasets, and the ways to cut and join them."""

from __future__ import annotations

import bisect
import itertools
import math
import operator
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from minigrad import ops
from minigrad._tensor import Tensor
from minigrad.random import Generator

T_co = TypeVar("T_co", covariant=True)
T = TypeVar("T")


class BatchReader(NamedTuple):
    """Gives what `default_collate` would make of the samples at some indices, without visiting them one by one."""

    read: Callable[[NDArray[np.int64]], Any]
    is_pure: bool = True  # it draws no random number, and runs none of the user's code


def batch_reader(dataset: Any) -> BatchReader | None:
    """The dataset's way to read a whole batch, unless a subclass has since changed what a sample is."""
    if type(dataset) is Tensor:
        return BatchReader(lambda indices: dataset[ops.from_numpy(indices)])
    for members in map(vars, type(dataset).__mro__):
        if "_batch_reader" in members:
            reader: BatchReader | None = dataset._batch_reader()
            return reader
        if "__getitem__" in members or "__getitems__" in members:
            break
    return None


def read_samples(dataset: Any, indices: Iterable[Any]) -> Any:
    """The samples at these indices, through `__getitems__` if the dataset has it."""
    if getattr(type(dataset), "__getitems__", None):
        return dataset.__getitems__(indices)
    return [dataset[index] for index in indices]


class Dataset(Generic[T_co]):
    """Samples looked up by index. A subclass defines `__getitem__` and, for most samplers, `__len__`."""

    def __getitem__(self, index: Any) -> T_co:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__")

    def __add__(self, other: Any) -> Dataset[T_co]:
        return ConcatDataset([self, other])


class IterableDataset(Dataset[T_co], Iterable[T_co]):
    """A stream of samples. A subclass defines `__iter__`."""

    def __add__(self, other: Any) -> Dataset[T_co]:
        return ChainDataset([self, other])


class TensorDataset(Dataset[tuple["Tensor", ...]]):
    """Sample i is the tuple of each tensor's i-th row."""

    def __init__(self, *tensors: Tensor) -> None:
        sizes = [tensor.size(0) for tensor in tensors]
        if len(set(sizes)) > 1:
            raise AssertionError(f"Size mismatch between tensors: their first dimensions are {sizes}")
        self.tensors = tensors

    def __len__(self) -> int:
        return len(self.tensors[0])

    def __getitem__(self, index: Any) -> tuple[Tensor, ...]:
        return tuple(tensor[index] for tensor in self.tensors)

    def _batch_reader(self) -> BatchReader | None:
        if not all(isinstance(tensor, Tensor) for tensor in self.tensors):
            return None

        def read(indices: NDArray[np.int64]) -> list[Tensor]:
            rows = ops.from_numpy(indices)
            return [tensor[rows] for tensor in self.tensors]

        return BatchReader(read)


class StackDataset(Dataset[Any]):
    """Sample i is the tuple of each dataset's i-th sample, or the dict of them if the datasets are given by name."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if bool(args) == bool(kwargs):
            raise ValueError("StackDataset takes one or more datasets, either all by position or all by name")
        if len(set(sizes := [len(dataset) for dataset in args or kwargs.values()])) > 1:
            raise ValueError(f"Size mismatch between datasets: their lengths are {sizes}")
        self.datasets, self._length = args or kwargs, sizes[0]

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: Any) -> Any:
        if isinstance(self.datasets, dict):
            return {name: dataset[index] for name, dataset in self.datasets.items()}
        return tuple(dataset[index] for dataset in self.datasets)


class Subset(Dataset[T_co]):
    """The samples of `dataset` at `indices`."""

    def __init__(self, dataset: Dataset[T_co], indices: Sequence[int]) -> None:
        self.dataset, self.indices = dataset, indices

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, index: Any) -> T_co:
        return self.dataset[[self.indices[i] for i in index] if isinstance(index, list) else self.indices[index]]

    def __getitems__(self, indices: Iterable[int]) -> Any:
        if type(self).__getitem__ is not Subset.__getitem__:
            return [self[index] for index in indices]
        return read_samples(self.dataset, [self.indices[index] for index in indices])

    def _batch_reader(self) -> BatchReader | None:
        reader = batch_reader(self.dataset)
        if reader is None or (chosen := as_indices(self.indices)) is None:
            return None
        return BatchReader(lambda indices: reader.read(chosen[indices]), reader.is_pure)


def as_indices(keys: Any) -> NDArray[np.int64] | None:
    """A sequence of integers as an array. None if the keys are anything else, such as slices or lists."""
    try:
        if hasattr(keys, "__array__"):
            array = np.asarray(keys)
            return array.astype(np.int64) if array.ndim == 1 and array.dtype.kind in "iu" else None
        if len(keys) and getattr(keys[0], "ndim", 0):
            return None
        return np.fromiter(map(operator.index, keys), np.int64, len(keys))
    except (TypeError, OverflowError):
        return None


class ConcatDataset(Dataset[T_co]):
    """Several datasets, one after another."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = list(datasets)
        if not self.datasets or any(isinstance(dataset, IterableDataset) for dataset in self.datasets):
            raise AssertionError("ConcatDataset needs one or more indexed datasets; ChainDataset joins iterable ones")
        self.cumulative_sizes = self.cumsum(self.datasets)

    @staticmethod
    def cumsum(sequence: Iterable[Any]) -> list[int]:
        """Where each dataset ends."""
        return list(itertools.accumulate(map(len, sequence)))

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]

    def __getitem__(self, index: Any) -> T_co:
        position = operator.index(index)
        if not -len(self) <= position < len(self):
            error = ValueError if position < 0 else IndexError
            raise error(f"index {position} is out of range for a dataset of {len(self)} samples")
        position %= len(self)
        part = bisect.bisect_right(self.cumulative_sizes, position)
        sample: T_co = self.datasets[part][position - (self.cumulative_sizes[part - 1] if part else 0)]
        return sample


class ChainDataset(IterableDataset[T_co]):
    """Several iterable datasets, one after another."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = list(datasets)

    def __len__(self) -> int:
        return sum(map(len, self.datasets))

    def __iter__(self) -> Iterator[T_co]:
        return itertools.chain.from_iterable(self.datasets)


def random_split(dataset: Dataset[T], lengths: Sequence[float], generator: Generator | None = None) -> list[Subset[T]]:
    """Deals the samples at random into subsets of the given lengths, or of the given fractions if those sum to 1."""
    total = len(dataset)  # type: ignore[arg-type]
    if any(length < 0 for length in lengths):
        raise ValueError(f"random_split: lengths cannot be negative, but got {list(lengths)}")
    if math.isclose(sum(lengths), 1):
        sizes = [math.floor(total * fraction) for fraction in lengths]
        for extra in range(total - sum(sizes)):
            sizes[extra % len(sizes)] += 1
        if 0 in sizes:
            warnings.warn(f"random_split: {list(lengths)} of {total} samples leaves a subset empty", stacklevel=2)
    elif sum(lengths) == total:
        sizes = [operator.index(length) for length in lengths]  # type: ignore[arg-type]
    else:
        raise ValueError(f"random_split: {list(lengths)} sums to neither 1 nor the dataset's length, {total}")
    order = ops.randperm(total, generator=generator).tolist()
    bounds = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    return [Subset(dataset, order[start:stop]) for start, stop in bounds]
