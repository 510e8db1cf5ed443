"""Watching a whole run. Hooks on the optimizer count the steps, and a probe measures a few of them."""

from __future__ import annotations

import math
import re
import threading
import weakref
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from os import PathLike
from typing import Any, Self

from minigrad import _C, nn, optim
from minigrad._files import atomic_write
from minigrad._seam import replay_supervisors
from minigrad._spreadsheets import write_csv
from minigrad.autograd.faults import holds_finite
from minigrad.nn.modules.hooks import RemovableHandle
from minigrad.study import page
from minigrad.study.monitoring import first_bad_step, modes, picture
from minigrad.study.monitoring.diagnosis import diagnose
from minigrad.study.monitoring.first_bad_step import CallLog, Loss
from minigrad.study.monitoring.probe import Layers, Probe, unseen
from minigrad.study.monitoring.records import Finding, Findings, Sample

MOST_SAMPLES = 200
_USUAL_GAP = 30  # steps between samples, once the run is under way
_MOST_MODES = 16  # combinations of the modules' modes that are checked
_MODULE_HOOKS = "_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks"
_MEASURES = "mean", "spread", "gradient_spread", "dead", "saturated", "update"


def monitor(
    model: nn.Module,
    optimizer: optim.Optimizer | Sequence[optim.Optimizer] | None = None,
    *,
    every: int | None = None,
    name: str = "",
) -> Monitor:
    """`with monitor(model, optimizer) as m:` watches any training loop in the block, and changes none of its results.

    Args:
        optimizer: A step ends when it steps, or when the last of several does. Without one, call `m.step()` after
            each of your own updates.
        every: Measure each step whose number is a multiple of this. By default the first steps are all measured, and
            later ones ever fewer.
        name: Of the run, on a page that it shares with others.
    """
    return Monitor(model, optimizer, every, name)


class Monitor:
    """The measurements of one run. Entering it again continues them."""

    def __init__(self, model: nn.Module, optimizer: Any, every: int | None, name: str) -> None:
        optimizers = list(optimizer) if isinstance(optimizer, list | tuple) else [optimizer] * (optimizer is not None)
        if not isinstance(model, nn.Module):
            raise TypeError(f"monitor: the model must be a minigrad.nn.Module, not {type(model).__name__}")
        if strangers := [type(each).__name__ for each in optimizers if not isinstance(each, optim.Optimizer)]:
            raise TypeError(f"monitor: the optimizer must be a minigrad.optim.Optimizer, not {strangers[0]}")
        if every is not None and (not isinstance(every, int) or every < 1):
            raise ValueError(f"monitor: every must be a whole number of steps, at least 1, but got {every!r}")
        self.name = str(name)
        self.steps = 0  # taken so far
        self.samples: list[Sample] = []
        self._model, self._optimizers = model, optimizers
        self._gap, self._is_gap_given, self._next_sample = every or _USUAL_GAP, every is not None, 0
        self._layers: Layers = {}
        self._events: dict[str, Finding] = {}  # the first of each kind
        self._modes_checked: set[tuple[bool, ...]] = set()
        self._loss_total, self._loss_count = 0.0, 0  # since the last sample
        self._loss: Loss | None = None  # this step's: the first that is not finite, or else the last
        self._log = CallLog(self._on_backward)
        self._probe: Probe | None = None
        self._mode_check: modes.ModeCheck | None = None
        self._cleanup: ExitStack | None = None
        self._entrances = [model]  # the modules that the user's loop calls
        self._handles: list[RemovableHandle] = []
        self._steps_per_call = weakref.WeakKeyDictionary[Any, int]()  # of each function under `minigrad.replay`
        self._outer_supervisor: Any = None
        self._parameters: list[nn.Parameter] = []
        self._thread, self._random_state = 0, b""

    def __enter__(self) -> Self:
        if self._cleanup is not None:
            raise RuntimeError("this monitor is already watching")
        self._cleanup, self._thread = ExitStack(), threading.get_ident()
        self._outer_supervisor = replay_supervisors.get(self._thread)
        self._cleanup.callback(self._supervise, self._outer_supervisor)
        self._cleanup.callback(self._unhook)
        self._supervise(self._call_replayed)
        self._hook()
        self._begin_step()
        return self

    def __exit__(self, *exception: object) -> None:
        assert self._cleanup is not None
        cleanup, self._cleanup = self._cleanup, None
        cleanup.close()
        self._log.stop()
        self._end_mode_check()  # which Ctrl-C may have cut short
        probe = self._end_probe()
        with unseen():
            # A loop may stop at the sight of a bad loss, before any update.
            if bad := [loss for loss in (self._loss, self._log.latest) if loss and not holds_finite(loss.value)]:
                self._keep_bad_step(bad[0])
            elif isinstance(error := exception[1], ArithmeticError) and re.search(r"\b(nan|inf)\b", str(error), re.I):
                self._keep_bad_step(None)  # as `fit` does, from a step that was replayed
            if probe and (bad or probe.losses) and not self.samples:
                self._add_sample(probe)
        self._loss = self._log.latest = None

    def _hook(self) -> None:
        before, after = _Hook(self, self._before_forward), _Hook(self, self._after_forward)
        for module in self._entrances:
            self._handles.append(module.register_forward_pre_hook(before))
            self._handles.append(module.register_forward_hook(after, with_kwargs=True, always_call=True))
        self._handles += [each.register_step_pre_hook(_Hook(self, self._before_update)) for each in self._optimizers]
        self._handles += [
            last.register_step_post_hook(_Hook(self, self._after_update)) for last in self._optimizers[-1:]
        ]

    def _unhook(self) -> None:
        while self._handles:
            self._handles.pop().remove()

    def _supervise(self, supervisor: Any) -> None:
        replay_supervisors.pop(threading.get_ident(), None)
        replay_supervisors.update({threading.get_ident(): supervisor} if supervisor else {})

    def _call_replayed(self, replayed: Any, plain: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        """Runs a function plainly in a measured step, and to learn how many steps it takes. Else it hides the hooks."""
        if self._probe or replayed not in self._steps_per_call:
            start = self.steps
            result = plain(*args, **kwargs)
            self._steps_per_call[replayed] = self.steps - start
            return result
        self._log.stop()
        # The same hooks go back under the same keys, since replay records again if a module's attributes change.
        hidden = [(handle, handle._hooks.pop(handle.id)) for handle in self._handles if handle.id in handle._hooks]
        for module in self._entrances:
            module._hooked = module._are_tables_lent or any(vars(module)[name] for name in _MODULE_HOOKS)
        self._supervise(self._outer_supervisor)
        try:
            result = replayed(*args, **kwargs)
        finally:
            self._supervise(self._call_replayed)
            for handle, hook in hidden:
                handle._hooks[handle.id] = hook
            for module in self._entrances:
                module._hooked = True
        if steps := self._steps_per_call[replayed]:
            self.steps += steps - 1
            self._before_update()
            self._after_update()
        return result

    # Each step

    def _begin_step(self) -> None:
        if self.steps >= self._next_sample:
            with unseen():
                self._parameters = [p for p in self._model.parameters() if p.requires_grad]
                self._probe = Probe(self._model, self._layers)
            _C.push_interceptor(self._probe)

    def _end_probe(self) -> Probe | None:
        probe, self._probe = self._probe, None
        if probe:
            _C.remove_interceptor(probe)
        return probe

    def _before_forward(self, module: nn.Module, args: Any) -> None:
        self._random_state = first_bad_step.random_state()
        if module is self._model and not (_C.is_grad_enabled() or self._mode_check or _C.is_transformed()):
            flags = tuple(member.training for member in module.modules())
            if flags not in self._modes_checked and len(self._modes_checked) < _MOST_MODES:
                self._modes_checked.add(flags)
                self._mode_check = modes.ModeCheck(module, self.steps).__enter__()

    def _after_forward(self, module: nn.Module, args: Any, kwargs: Any, result: Any = None) -> None:
        if module is self._model and self._mode_check:
            self._end_mode_check()
        elif result is not None and _C.is_grad_enabled() and not _C.is_transformed():
            self._log.after_module(module, args, kwargs, result, self._random_state)

    def _end_mode_check(self) -> None:
        check, self._mode_check = self._mode_check, None
        if check:
            check.__exit__()
            if check.finding:
                self._events.setdefault("wrong_mode", check.finding)

    def _on_backward(self, loss: Loss) -> None:
        self._loss_total, self._loss_count = self._loss_total + float(loss.value), self._loss_count + 1
        if self._loss is None or holds_finite(self._loss.value):
            self._loss = loss

    def _before_update(self, *_: Any) -> None:
        self._log.stop()
        outer = _C.hear_scopes(False)
        try:
            if self._probe:
                self._probe.keep_weights()
            if "nonfinite" not in self._events:
                # A replayed step may have cleared its gradients already, and then only the weights can tell.
                numbers = [g for p in self._parameters if (g := p.grad) is not None] or [*self._parameters]
                if not all(map(holds_finite, [*numbers, self._loss.value] if self._loss else numbers)):
                    self._keep_bad_step(self._loss)
        finally:
            _C.hear_scopes(outer)

    def _after_update(self, *_: Any) -> None:
        self._log.stop()
        self._loss = self._log.latest = None
        if probe := self._end_probe():
            with unseen():
                self._add_sample(probe)
            parts = [module for module in probe.outermost if module not in self._entrances]
            if parts and self._model not in probe.outermost:
                self._entrances += parts
                self._unhook()
                self._hook()
        self.steps += 1
        self._begin_step()

    def step(self) -> None:
        """Ends a step, for a loop that updates the weights without an optimizer. Call it after each update."""
        if self._optimizers or self._cleanup is None:
            raise RuntimeError("monitor.step is for the `with` block of a monitor that has no optimizer")
        self._loss = self._loss and self._loss._replace(origin=None)  # Its weights are gone, so it cannot run again.
        self._before_update()
        self._after_update()

    def _add_sample(self, probe: Probe) -> None:
        total, count = (
            (self._loss_total, self._loss_count) if self._loss_count else (sum(probe.losses), len(probe.losses))
        )
        optimized = {p for optimizer in self._optimizers for group in optimizer.param_groups for p in group["params"]}
        self.samples.append(probe.finish(self.steps, total / count if count else math.nan, optimized or None))
        self._loss_total, self._loss_count = 0.0, 0
        if len(self.samples) > MOST_SAMPLES:
            self.samples[3:] = self.samples[:2:-2][::-1]  # The first three and the latest stay.
            self._gap *= 2
        gap = self._gap - self.steps % self._gap
        self._next_sample = self.steps + (gap if self._is_gap_given else min(gap, max(1, self.steps // 2)))

    def _keep_bad_step(self, loss: Loss | None) -> None:
        if "nonfinite" in self._events:
            return
        named = {name: p for name, p in self._model.named_parameters() if p.requires_grad}
        bad = [name for name, p in named.items() if p.grad is not None and not holds_finite(p.grad)]
        is_loss_bad = loss is not None and not holds_finite(loss.value)
        evidence = (
            "The loss is NaN or infinite." if is_loss_bad or not bad else f"The gradient of {bad[-1]} is not finite."
        )
        advice = "Run this step under autograd.detect_anomaly(), which names the op."
        finding = Finding("nonfinite", bad[-1].rpartition(".")[0] if bad else "", evidence, advice, self.steps)
        self._events["nonfinite"] = finding
        if loss and loss.origin and named:
            probe, self._thread = self._end_probe(), 0  # The monitor must not hear of the second run.
            try:
                tape, fault = first_bad_step.run_again(loss.origin, list(named.values()))
            except Exception:  # The step may need what it has since changed, and the user's loop must go on.
                return
            finally:
                self._probe, self._thread = probe and probe.__enter__(), threading.get_ident()
            if fault:
                advice = (
                    "Make that op's input safe, clean the data, or lower the rate. The finding's tape has the step."
                )
                self._events["nonfinite"] = Finding(
                    "nonfinite", fault.module, f"{evidence} {fault}", advice, self.steps, fault.source, tape
                )

    # Results

    def findings(self) -> Findings:
        """What is wrong with the run so far, at most one finding of each kind and cause. Print it for a report."""
        mode_layer = next((path for path, module in self._model.named_modules() if modes.depends_on_mode(module)), None)
        return diagnose(self.samples, list(self._events.values()), mode_layer)

    def rows(self) -> list[dict[str, Any]]:
        """The numbers, as a dict for each layer in each measured step. None stands for what a layer does not have."""
        return [
            {"step": sample.step, "loss": sample.loss, "layer": layer.name, "kind": layer.kind}
            | {name: None if math.isnan(value := getattr(reading, name)) else value for name in _MEASURES}
            for sample in self.samples
            for layer, reading in sample.readings.items()
        ]

    def save_csv(self, path: str | PathLike[str]) -> None:
        """Writes `rows`."""
        write_csv(path, ["step", "loss", "layer", "kind", *_MEASURES], (row.values() for row in self.rows()))

    def to_html(self, *others: Monitor, title: str = "Training, layer by layer") -> str:
        """A self-contained page of the findings and the curves, with those of other runs laid over them."""
        if strangers := [type(other).__name__ for other in others if not isinstance(other, Monitor)]:
            raise TypeError(f"save_html: the runs to overlay must be monitors, not {strangers[0]}")
        runs = [self, *others]
        names = [run.name or (f"run {i + 1}" if others else type(run._model).__name__) for i, run in enumerate(runs)]
        data = [picture.describe(name, run.samples, run.findings()) for name, run in zip(names, runs, strict=True)]
        return page.assemble("monitor", ["format.js", "monitor.js"], title, data)

    def save_html(self, path: str | PathLike[str], *others: Monitor, **options: Any) -> None:
        """Writes the page of `to_html`, which works offline."""
        with atomic_write(path) as file:
            file.write(self.to_html(*others, **options).encode(errors="backslashreplace"))

    def show(self, *others: Monitor, **options: Any) -> page.Frame:
        """The page of `to_html`, for a notebook."""
        return page.Frame(self.to_html(*others, **options), height=700)

    def _repr_html_(self) -> str:
        return self.show()._repr_html_()

    def __repr__(self) -> str:
        return f"Monitor of {self.steps:,} steps, {len(self.samples)} of them measured\n{self.findings()}"


class _Hook:
    """Calls the monitor from the thread that it watches. In a copy of the model, or a saved one, it does nothing."""

    def __init__(self, monitor: Monitor | None = None, method: Callable[..., None] | None = None) -> None:
        self._monitor, self._method = monitor, method

    def __call__(self, *args: Any) -> None:
        if self._monitor and self._method and self._monitor._thread == threading.get_ident():
            self._method(*args)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Hook, ()
