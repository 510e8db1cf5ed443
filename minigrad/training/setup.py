"""What a checkpoint notes of how training was set up, so that it is never continued with another rate or other data."""

from __future__ import annotations

import functools
import inspect
import zlib
from collections.abc import Mapping, Sized
from typing import Any

import numpy as np

from minigrad import nn
from minigrad._tensor import Tensor
from minigrad.autograd.faults import values_of
from minigrad.utils.data import DataLoader, Dataset

# The parts of a schedule's state that change as it runs. So do those that start with an underscore.
_PROGRESS = ("last_epoch", "best", "num_bad_epochs", "cooldown_counter", "T_cur", "T_i")
_CONTENTS = ("tensors", "dataset", "datasets", "indices", "targets", "sampler")  # of the built-in datasets and samplers


def describe_options(groups: list[dict[str, Any]], schedule: dict[str, Any] | None) -> dict[str, Any]:
    """The options in an optimizer's groups and a schedule's state, without those that the schedule moves."""
    options = {} if schedule is None else _schedule_options(schedule, "schedule's ")
    for number, group in enumerate(groups):
        moving = {"lr"} if "initial_lr" in group else set()
        moving |= {"momentum", "betas"} if "max_momentum" in group else set()
        suffix = f" of group {number}" if len(groups) > 1 else ""
        options |= {name + suffix: group[name] for name in sorted(group.keys() - moving - {"params", "param_names"})}
    return {name: plain for name, value in options.items() if (plain := _plain(value)) is not None}


def describe_layers(model: nn.Module) -> dict[str, Any]:
    """What the shapes of the weights do not show: the options of the library's layers, and which weights are frozen."""
    layers: dict[str, Any] = {}
    for path, layer in model.named_modules():
        if type(layer).__module__.startswith("minigrad.nn.") and not layer._modules:
            options = [option for option in layer.extra_repr().split(", ") if not option.startswith("inplace=")]
            layers[f"layer {path}"] = f"{type(layer).__name__}({', '.join(options)})"
    return layers | {"list of frozen weights": [name for name, x in model.named_parameters() if not x.requires_grad]}


def describe_loss(criterion: Any) -> dict[str, Any]:
    """One of the library's losses, with the options that are not at their defaults. The user's own code is opaque."""
    options = {}
    if isinstance(criterion, functools.partial):
        criterion, options = criterion.func, criterion.keywords
    if not str(getattr(criterion, "__module__", "")).startswith("minigrad.nn."):
        return {}
    if isinstance(criterion, nn.Module):
        names = inspect.signature(type(criterion)).parameters
        criterion, options = type(criterion), {key: getattr(criterion, key) for key in names if hasattr(criterion, key)}
    defaults = {name: _plain(x.default) for name, x in inspect.signature(criterion).parameters.items()}
    given = [f"{key}={plain}" for key, x in sorted(options.items()) if (plain := _plain(x)) != defaults.get(key)]
    return {"criterion": f"{criterion.__name__}({', '.join(given)})"}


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
        description[f"{name} sampler's checksum"] = f"{_checksum([batches.sampler, batches.batch_sampler], 8):08x}"
        batches = batches.dataset
    parts = batches if isinstance(batches, list) else [batches]  # summed, so that shuffling a list changes nothing
    return description | {f"{name} data's checksum": f"{sum(_checksum(part, 8) for part in parts) % 2**32:08x}"}


def _checksum(data: Any, depth: int, crc: int = 0) -> int:
    if isinstance(data, Tensor) and data.is_sparse:
        data = data._indices(), data._values()
    elif isinstance(data, Tensor):
        data = values_of(data)
    elif hasattr(data, "to_numpy"):  # a data frame
        data = data.to_numpy()
    if isinstance(data, np.ndarray | np.generic):
        if not data.dtype.hasobject:
            return zlib.crc32(np.ascontiguousarray(data).reshape(-1).view(np.uint8).data, crc)
        data = data.tolist()
    if isinstance(data, int | float | str | bytes | range):
        return zlib.crc32(repr(data).encode(), crc)
    for part in _parts(data) if depth else ():
        crc = _checksum(part, depth - 1, crc)
    return crc


def _parts(data: Any) -> Any:
    """Of an object, the attributes that hold its data: datasets, public arrays, and all with a row per sample."""
    if isinstance(data, Mapping | list | tuple):
        return data.values() if isinstance(data, Mapping) else data
    count = len(data) if isinstance(data, Sized) and hasattr(data, "__getitem__") else None

    def has_rows(x: Any) -> bool:
        rows = (len(x),) if isinstance(x, list | tuple) else getattr(x, "shape", None)
        return isinstance(rows, tuple) and rows[:1] == (count,)

    def is_data(name: str, x: Any) -> bool:
        if name in _CONTENTS or isinstance(x, Dataset | DataLoader):
            return True
        if name[0] != "_" and isinstance(x, Tensor | np.ndarray):
            return True
        if "cache" in name.lower():
            return False
        if isinstance(x, dict):  # of columns, each with a name
            return bool(x) and all(isinstance(key, str) and has_rows(column) for key, column in x.items())
        return has_rows(x)

    return [x for name, x in getattr(data, "__dict__", {}).items() if is_data(name, x)]
