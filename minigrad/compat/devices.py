"""Choosing a GPU, and saving the state of its generator."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from minigrad import cuda, ops
from minigrad._tensor import Tensor
from minigrad._types import DeviceLike
from minigrad.compat.trees import tree_leaves


@contextlib.contextmanager
def on_gpu(device: DeviceLike) -> Iterator[None]:
    """Checks that the device is the one GPU, or is none."""
    if device is not None and device != -1:
        cuda.set_device(device)
    yield


def reset_peak_memory_stats(device: DeviceLike = None) -> None:
    """Raises on a GPU, where later figures would be wrong."""
    if cuda.is_available():
        raise NotImplementedError("minigrad lacks torch.cuda.reset_peak_memory_stats")


# The GPU draws from the CPU's generator.


def get_rng_state(device: DeviceLike = "cuda") -> Tensor:
    """The default generator's state. Raises without a GPU."""
    cuda.set_device(device)
    return ops.get_rng_state()


def set_rng_state(new_state: Tensor, device: DeviceLike = "cuda") -> None:
    """Does nothing without a GPU."""
    if cuda.is_available():
        ops.set_rng_state(new_state)


def get_rng_state_all() -> list[Tensor]:
    """A state for each GPU."""
    return [ops.get_rng_state()] * cuda.device_count()


def set_rng_state_all(new_states: Sequence[Tensor]) -> None:
    """Undoes `get_rng_state_all`."""
    for state in new_states:
        set_rng_state(state)


def get_device_states(*args: Any) -> tuple[list[int], list[Tensor]]:
    """The GPUs that hold these tensors, and the state of each one's generator."""
    devices = [0] * any(isinstance(x, Tensor) and x.is_cuda for x in tree_leaves(args))
    return devices, [ops.get_rng_state() for _ in devices]


def set_device_states(devices: Sequence[int], states: Sequence[Tensor], *, device_type: str | None = None) -> None:
    """Undoes `get_device_states`."""
    set_rng_state_all(states)
