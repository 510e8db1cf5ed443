"""Noticing dropout or batch norm that still trains while the model is evaluated."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from minigrad import nn
from minigrad._seam import Interceptor, Scope
from minigrad.autograd.observers import Source, source_of, user_frame
from minigrad.study.monitoring.records import Finding
from minigrad.study.public_ops import by_name


class ModeCheck(Interceptor):
    """Listens to one call of the model. It goes by the ops, so that it also hears `F.dropout(x)` without `training`."""

    def __init__(self, model: nn.Module, step: int) -> None:
        self.finding: Finding | None = None
        self._step, self._paths = step, {module: path for path, module in model.named_modules()}
        self._running = [model]

    def scope(self, scope: Scope, proceed: Callable[[Scope], Any]) -> Any:
        kind, function, args, kwargs = scope
        if kind == "module":
            self._running.append(args[0])
            try:
                return proceed(scope)
            finally:
                self._running.pop()
        name = getattr(function, "__name__", "")
        if self.finding is None and (effect := _training_effect(name, function, args, kwargs)):
            self._report(name, effect, source_of(user_frame()))
        return proceed(scope)

    def _report(self, op: str, effect: str, source: Source) -> None:
        module = self._running[-1]
        if module.training:
            cause, advice = "is in training mode", "Call model.eval() before evaluating, and model.train() after it."
        else:
            cause, advice = "ignores the module's eval mode", "Pass the module's mode on, as in training=self.training."
        evidence = f"The model is being evaluated, but {op} {cause}, so it {effect}."
        self.finding = Finding("wrong_mode", self._paths.get(module, ""), evidence, advice, self._step, source)


def _training_effect(name: str, function: Any, args: Any, kwargs: Any) -> str:
    if "dropout" not in name and name not in ("batch_norm", "scaled_dot_product_attention"):
        return ""
    given = by_name(function, args, kwargs)
    if name == "batch_norm":
        is_learning = given.get("training") and given.get("running_mean") is not None
        return "uses each batch's statistics, and moves the running ones" if is_learning else ""
    is_on = given.get("training", not name.endswith("alpha_dropout")) and given.get("p", 0.5)
    return "zeroes units at random" if (is_on if "dropout" in name else given.get("dropout_p")) else ""


def depends_on_mode(module: nn.Module) -> bool:
    """Whether it is a dropout layer, or a norm with running statistics."""
    is_dropout = "Dropout" in type(module).__name__ and getattr(module, "p", 0) > 0
    return is_dropout or bool(getattr(module, "track_running_stats", False))
