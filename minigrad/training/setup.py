"""What a checkpoint notes of how training was set up, so that it is never continued with another rate or other data."""

from __future__ import annotations

import zlib
from collections.abc import Sized
from typing import Any

import numpy as np

from minigrad import optim
from minigrad._tensor import Tensor
from minigrad.utils.data import DataLoader

# The parts of a schedule's state that change as it runs. So do those that start with an underscore.
_PROGRESS = ("last_epoch", "best", "num_bad_epochs", "cooldown_counter", "T_cur", "T_i")
_CONTENTS = ("tensors", "dataset", "datasets", "indices", "targets")  # of the built-in datasets


def describe_options(optimizer: optim.Optimizer, scheduler: optim.lr_scheduler.LRScheduler | None) -> dict[str, Any]:
    """The optimizer's and the schedule's options, without those that the schedule moves."""
    options = {} if scheduler is None else _schedule_options(scheduler.state_dict(), "schedule's ")
    for number, group in enumerate(optimizer.param_groups):
        moving = {"lr"} if "initial_lr" in group else set()
        moving |= {"momentum", "betas"} if "max_momentum" in group else set()
        suffix = f" of group {number}" if len(optimizer.param_groups) > 1 else ""
        options |= {name + suffix: group[name] for name in sorted(group.keys() - moving - {"params", "param_names"})}
    return {name: plain for name, value in options.items() if (plain := _plain(value)) is not None}


def _schedule_options(state: dict[str, Any], prefix: str) -> dict[str, Any]:
    options = {prefix + name: value for name, value in state.items() if name[0] != "_" and name not in _PROGRESS}
    for number, part in enumerate(state.get("_schedulers", ())):
        options |= _schedule_options(part, f"{prefix}part {number}'s ")
    return options | {prefix + "milestones": options.get(prefix + "milestones", state.get("_milestones"))}


def _plain(value: Any) -> Any:
    if isinstance(value, Tensor | np.generic):
        return value.tolist()
    if isinstance(value, list | tuple | dict):
        return list(map(_plain, value))
    return value if isinstance(value, bool | int | float | str) else None


def describe_data(name: str, batches: Any) -> dict[str, Any]:
    """The size of the data and a checksum of the arrays that it holds. It loads nothing."""
    try:
        description: dict[str, Any] = {
            f"number of {name} batches": len(batches) if isinstance(batches, Sized) else None
        }
    except TypeError:  # a loader of a stream
        description = {}
    if isinstance(batches, DataLoader):
        description |= {f"{name} batch size": batches.batch_size, f"{name} sampler": type(batches.sampler).__name__}
        batches = batches.dataset
    return description | {f"{name} data's checksum": f"{_checksum(batches, 8) % 2**32:08x}"}


def _checksum(data: Any, depth: int) -> int:
    """A sum, so that shuffling a list changes nothing."""
    if isinstance(data, Tensor):
        data = data.numpy(force=True)
    if isinstance(data, np.ndarray):
        return 0 if data.dtype.hasobject else zlib.crc32(np.ascontiguousarray(data).reshape(-1).view(np.uint8).data)
    if isinstance(data, int | float | str | range):
        return zlib.crc32(repr(data).encode())
    if isinstance(data, dict | list | tuple):
        parts = list(data.values() if isinstance(data, dict) else data)
    else:
        attributes = getattr(data, "__dict__", {}).items()
        parts = [
            x for name, x in attributes if name in _CONTENTS or (name[0] != "_" and isinstance(x, Tensor | np.ndarray))
        ]
    return sum(_checksum(part, depth - 1) for part in parts) if depth else 0
