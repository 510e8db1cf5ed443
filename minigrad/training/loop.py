"""The training loop that every command uses."""

from __future__ import annotations

import copy
import math
import time
from collections.abc import Callable, Iterable, Mapping
from os import PathLike
from types import ModuleType
from typing import Any, Literal

import minigrad
from minigrad import nn, optim
from minigrad._deferred import check_values
from minigrad._nests import leaves_of
from minigrad._tensor import Tensor
from minigrad.training.checkpoints import TrainingState
from minigrad.training.errors import DivergedError, SettingsError
from minigrad.training.history import Epoch, History, Score, Step
from minigrad.training.setup import describe_data, describe_layers, describe_loss, describe_options
from minigrad.utils.data import DataLoader

Batches = Iterable[Any]  # of (inputs, targets)
Criterion = Callable[[Tensor, Tensor], Tensor]  # (outputs, targets) -> mean loss
Objective = Callable[[Tensor, Tensor, Tensor], Tensor]  # (outputs, targets, inputs) -> mean loss


def fit(
    model: nn.Module,
    optimizer: optim.Optimizer,
    train: Batches,
    validation: Batches | None = None,
    *,
    epochs: int,
    criterion: Criterion | None = None,
    objective: Objective | None = None,
    scheduler: optim.lr_scheduler.LRScheduler | None = None,
    schedule_by: Literal["batch", "epoch"] = "batch",
    patience: int | None = None,
    checkpoint: str | PathLike[str] | None = None,
    identity: Mapping[str, Any] | None = None,
    strict: bool = True,
    replay: bool = False,
    check_by: Literal["batch", "epoch"] = "batch",
    on_step: Callable[[Step], object] | None = None,
    on_epoch: Callable[[Epoch], object] | None = None,
    engine: ModuleType = minigrad,
) -> History:
    """Trains `model` until it has had `epochs` epochs. Raises DivergedError if the loss becomes NaN or infinite.

    Args:
        train, validation: Batches of (inputs, targets), iterated once per epoch: a DataLoader or a list will do. If
            `train` has a method `set_epoch`, it is told each epoch's number first.
        criterion: The loss of (outputs, targets). The default is cross-entropy.
        objective: A loss of (outputs, targets, inputs) to minimise instead, such as `Distillation`. Validation
            still measures `criterion`.
        scheduler, schedule_by: A learning-rate schedule, and whether it steps after each batch or each epoch.
            ReduceLROnPlateau always steps after each epoch, on the validation loss.
        patience: Stop after this many epochs without a lower validation loss, and end with the best epoch's weights.
        checkpoint: A file to write after each epoch. If it exists, training continues from it, and ends with the
            same bits as if it had never stopped.
        identity: Plain values that describe this run. A checkpoint written with other values is refused.
        strict: Also refuse a checkpoint that began with other options, layers, criterion or data.
        replay: Run each step under `minigrad.replay`. That is faster and gives the same bits, within its limit.
        check_by: When the losses are read. With "epoch" the host need not wait for a GPU until the epoch ends, but
            only then is `on_step` called for its steps, and a loss that was not finite has spoiled the weights.
        on_step, on_epoch: Called after each step, and after each epoch once its checkpoint is written.
        engine: The library that the model is written in. Pass `torch` to train a PyTorch twin, without checkpoints.
    """
    on_plateau = isinstance(scheduler, engine.optim.lr_scheduler.ReduceLROnPlateau)
    if epochs < 1 or (patience is not None and patience < 1):
        raise SettingsError(f"fit: epochs and patience must be at least 1, but got {epochs} and {patience}")
    for option, unit in ("schedule_by", schedule_by), ("check_by", check_by):
        if unit not in ("batch", "epoch"):
            raise SettingsError(f"fit: {option} must be 'batch' or 'epoch', but got {unit!r}")
    if validation is None and (patience is not None or on_plateau):
        raise SettingsError("fit: patience and ReduceLROnPlateau need validation data")
    if checkpoint is not None and engine is not minigrad:
        raise SettingsError(f"fit: only minigrad models can be checkpointed, but the engine is {engine.__name__}")
    if replay and engine is not minigrad:
        raise SettingsError(f"fit: only minigrad models can be replayed, but the engine is {engine.__name__}")

    loss_of = criterion or engine.nn.functional.cross_entropy
    objective = objective or (lambda outputs, targets, _: loss_of(outputs, targets))
    step = _training_step(model, optimizer, objective, replay, checks=check_by == "batch")
    batch_scheduler = scheduler if schedule_by == "batch" and not on_plateau else None
    state = TrainingState(model, optimizer, scheduler, getattr(train, "generator", None), identity or {})
    if checkpoint is not None:
        state.setup = describe_options(optimizer.param_groups, None if scheduler is None else scheduler.state_dict())
        state.setup |= describe_layers(model) | describe_loss(loss_of)
        state.setup["schedule_by"] = "batch" if batch_scheduler else "epoch"
        state.setup |= describe_data("training", train) | describe_data("validation", validation)
        validate = None if validation is None else lambda: evaluate(model, validation, loss_of).loss
        state.restore(checkpoint, strict, validate)
    history = state.history
    if patience is None:
        state.best_weights = None  # they would go out of date
    elif history.epochs and state.best_weights is None:
        raise SettingsError(f"fit: patience needs the best weights so far, but {checkpoint} was written without it")

    while len(history.epochs) < epochs and not history.stalled(patience):
        number, start, lr = len(history.epochs) + 1, time.perf_counter(), _rate(optimizer)
        train_loss = _train_epoch(model, optimizer, batch_scheduler, step, train, number, on_step, check_by)
        val_loss = val_accuracy = None
        if validation is not None:
            val_loss, val_accuracy = evaluate(model, validation, loss_of, engine=engine)
            _require_finite(val_loss, f"in validation after epoch {number}, which began", lr, validation)
        if scheduler is not None and batch_scheduler is None:
            measured: list[Any] = [val_loss] if on_plateau else []
            scheduler.step(*measured)

        history.epochs.append(Epoch(number, train_loss, val_loss, val_accuracy, lr, time.perf_counter() - start))
        if patience is not None and history.best_epoch == number:
            state.best_weights = copy.deepcopy(model.state_dict())
        if checkpoint is not None:
            state.save(checkpoint)
            for batches in train, validation:
                if isinstance(batches, DataLoader):
                    batches._iterator = None  # Persistent workers have random states that no checkpoint holds.
        if on_epoch is not None:
            on_epoch(history.epochs[-1])

    if state.best_weights is not None:
        model.load_state_dict(state.best_weights)
    return history


class _NotFiniteError(Exception):
    """Holds a loss that is NaN or infinite."""


def _stop_unless_finite(loss: Tensor) -> None:
    if not math.isfinite(value := loss.item()):
        raise _NotFiniteError(value)


def _training_step(
    model: nn.Module, optimizer: optim.Optimizer, objective: Objective, replay: bool, checks: bool
) -> Callable[[Any, Any], Tensor]:
    def step(inputs: Any, targets: Any) -> Tensor:
        optimizer.zero_grad()
        loss = objective(model(inputs), targets, inputs)
        if checks and replay:  # Either way it stops before the weights change.
            check_values(_stop_unless_finite, loss)
        elif checks:
            _stop_unless_finite(loss)
        loss.backward()
        optimizer.step()
        return loss

    return minigrad.replay(step) if replay else step


def _train_epoch(
    model: nn.Module,
    optimizer: optim.Optimizer,
    scheduler: optim.lr_scheduler.LRScheduler | None,
    step: Callable[[Any, Any], Tensor],
    batches: Batches,
    epoch: int,
    on_step: Callable[[Step], object] | None,
    check_by: str,
) -> float:
    """Takes one step per batch, and returns the mean loss per example."""
    model.train()
    if hasattr(batches, "set_epoch"):
        batches.set_epoch(epoch)
    total, count = 0.0, 0

    def note(number: int, loss: float, size: int) -> None:
        nonlocal total, count
        total, count = total + loss * size, count + size
        if on_step is not None:
            on_step(Step(epoch, number, loss))

    unread, sizes, rates = [], [], []
    for number, (inputs, targets) in enumerate(batches, 1):
        if check_by == "epoch":
            rates.append(_rate(optimizer))
            unread.append(step(inputs, targets).detach().clone())  # so that each step's result can use the same memory
            sizes.append(len(targets))
        else:
            try:
                value = step(inputs, targets).item()
            except _NotFiniteError as error:
                value = error.args[0]
            if not math.isfinite(value):
                _require_finite(value, f"at step {number} of epoch {epoch},", _rate(optimizer), [(inputs, targets)])
        if scheduler is not None:
            scheduler.step()
        if check_by == "batch":
            note(number, value, len(targets))
    for number, (value, size, rate) in enumerate(zip(_read(unread), sizes, rates, strict=True), 1):
        _require_finite(value, f"at step {number} of epoch {epoch},", rate, batches)
        note(number, value, size)
    return _mean(total, count, f"the training data in epoch {epoch}")


def _read(numbers: list[Tensor]) -> list[float]:
    """The values of single numbers, for one wait if they are on a GPU."""
    if not numbers or not isinstance(numbers[0], Tensor):
        return [number.item() for number in numbers]
    values: list[float] = minigrad.stack([number.reshape(()) for number in numbers]).tolist()
    return values


def evaluate(
    model: nn.Module, batches: Batches, criterion: Criterion | None = None, *, engine: ModuleType = minigrad
) -> Score:
    """The model's mean loss (cross-entropy by default) and accuracy on `batches`, in evaluation mode."""
    loss_of = criterion or engine.nn.functional.cross_entropy
    losses, sizes, hits, labels = [], [], [], 0
    was_training = model.training
    model.eval()
    try:
        with engine.no_grad():
            for inputs, targets in batches:
                outputs = model(inputs)
                losses.append(loss_of(outputs, targets))
                sizes.append(len(targets))
                if not targets.is_floating_point() and outputs.ndim == targets.ndim + 1 and outputs.shape[1] > 1:
                    hits.append((outputs.argmax(1) == targets).sum())
                    labels += targets.numel()
    finally:
        model.train(was_training)
    total = sum(loss * size for loss, size in zip(_read(losses), sizes, strict=True))
    return Score(_mean(total, sum(sizes), "the data to evaluate"), sum(_read(hits)) / labels if labels else None)


def _rate(optimizer: optim.Optimizer) -> float:
    return float(optimizer.param_groups[0].get("lr", math.nan))


def _require_finite(loss: float, when: str, lr: float, batches: Batches) -> None:
    if not math.isfinite(loss):
        for batch in batches:
            for name, data in zip(("inputs", "targets"), batch, strict=False):
                for x in leaves_of(data, object):
                    if hasattr(x, "isfinite") and not x.isfinite().all():
                        place, where = (~x.isfinite()).nonzero()[0].tolist(), when.partition(",")[0]
                        raise DivergedError(
                            f"the data is at fault: {where}, a batch's {name} hold {x[tuple(place)].item()} "
                            f"at {place}, so the loss became {loss}. Remove or fill such values."
                        )
        raise DivergedError(
            f"training diverged: the loss became {'NaN' if math.isnan(loss) else loss} {when} at a learning rate of "
            f"{lr:g}. Try a lower rate."
        )


def _mean(total: float, count: int, source: str) -> float:
    if count == 0:
        raise SettingsError(f"{source} gave no examples. A generator is used up after one pass: use a DataLoader.")
    return total / count
