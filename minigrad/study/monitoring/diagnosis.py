"""From a run's samples to findings. A symptom counts if it lasts, and a mild one only if the loss is stuck too."""

from __future__ import annotations

import math
import statistics
from collections.abc import Callable, Iterator, Sequence

from minigrad.study import symptoms
from minigrad.study.monitoring.records import Finding, Findings, Layer, Sample
from minigrad.study.symptoms import ADVICE, Reading, Symptom

# Ratios of an update's norm to the weight's. About 1e-3 is usual.
_CRAWLING, _BRISK, _RESTLESS, _WILD = 1e-4, 0.03, 0.15, 0.5
_BLOW_UP = 5.0  # times the first loss
_PROGRESS = 0.15  # the share by which the loss must have fallen, not to count as stuck
_FEWEST_STEPS = 8  # to tell that it is
_LATE_SATURATION = 0.85  # Training may well push half of a layer's values to its ends.
_VANISHING_IN_TIME, _EXPLODING_IN_TIME = 1e-8, 1e3  # A healthy recurrent net forgets, too.
_KINDS = "not_in_optimizer stale_gradients wrong_mode rate_too_high exploding dead saturated vanishing rate_too_low"
_ORDER = [*_KINDS.split(), "nonfinite"]

_Test = Callable[[list[Reading], list[str]], list[Symptom]]


def diagnose(samples: Sequence[Sample], events: Sequence[Finding], mode_layer: str | None) -> Findings:
    """`events` are what the monitor found as it happened. `mode_layer` is one that acts differently in eval mode."""
    bad_step = next((event.step for event in events if event.kind == "nonfinite"), math.inf)
    # The first bad step is still evidence, if it is all there is.
    samples = [sample for sample in samples if sample.step < bad_step] or samples[:1]
    found = list(events)
    if samples:
        run = _Run(samples)
        found += [*run.bookkeeping(mode_layer), *run.layers()]
        found += run.rate({finding.kind for finding in found}, bad_step < math.inf)
    return Findings(sorted(found, key=lambda finding: _ORDER.index(finding.kind)))


class _Run:
    def __init__(self, samples: Sequence[Sample]) -> None:
        self.samples, self.early, self.late = samples, samples[:3], samples[-3:]
        self.losses = [sample for sample in samples if math.isfinite(sample.loss)]
        self.is_long = samples[-1].step >= _FEWEST_STEPS and len(self.losses) > 3
        self.is_stuck = False
        if self.is_long:
            start = statistics.median(sample.loss for sample in self.losses[:3])
            start, end = min(start, self.losses[0].loss), statistics.fmean(sample.loss for sample in self.losses[-2:])
            self.is_stuck = end > start - _PROGRESS * abs(start)
            self.course = f"the loss went from {start:.3g} to {end:.3g}"

    def bookkeeping(self, mode_layer: str | None) -> Iterator[Finding]:
        """Mistakes in the loop itself."""
        last = self.samples[-1]
        if names := [name for name in last.left_out if all(name in sample.left_out for sample in self.late)]:
            evidence = f"{_listed(names)} a gradient, but no place in the optimizer, and never changed."
            advice = "Build the optimizer after the model is complete. To freeze a layer, use requires_grad_(False)."
            yield Finding("not_in_optimizer", names[0].rpartition(".")[0], evidence, advice, last.step)
        later = self.samples[1:][-3:]
        if later and all(sample.stale for sample in later):
            evidence = f"{_listed(last.stale)} the gradient of the step before when backward adds to it."
            advice = "Call optimizer.zero_grad() once in each step, before loss.backward()."
            yield Finding("stale_gradients", last.stale[0].rpartition(".")[0], evidence, advice, last.step)
        if mode_layer is not None and self.samples[0].is_training and not last.is_training:
            step = next(sample.step for sample in self.samples if not sample.is_training)
            evidence = "Training goes on in eval mode, so dropout is off and batch norm's statistics are frozen."
            yield Finding("wrong_mode", mode_layer, evidence, "Call model.train() after each evaluation.", step)

    def layers(self) -> Iterator[Finding]:
        """What the layers' results and gradients show."""
        dead = _lasting(self.late, lambda readings, _: symptoms.dead(readings))
        saturated = _lasting(self.early, lambda readings, _: symptoms.saturated(readings), hidden_only=True)
        if self.is_stuck and not saturated:
            saturated = _lasting(self.late, lambda readings, _: symptoms.saturated(readings, _LATE_SATURATION))
        exploding = _lasting(self.early, _exploding) or (_lasting(self.late, _exploding) if self.is_stuck else None)
        vanishing = _lasting(self.late, symptoms.vanishing) or _lasting(self.samples, symptoms.vanishing)
        if self.is_stuck and not vanishing:
            vanishing = _lasting(self.late, _vanishing_in_time)
        is_blocked = any(reading.dead == 1 for reading in self.samples[-1].readings.values())
        yield from filter(None, [dead, saturated, exploding, None if dead and is_blocked else vanishing])

    def rate(self, kinds: set[str], is_nonfinite: bool) -> Iterator[Finding]:
        """Whether the updates suit the weights. Another fault may explain why they do not."""
        ratios = [(_updates(sample), sample) for sample in self.samples]
        if not (ratios := [(updates, sample) for updates, sample in ratios if updates]):
            return
        typical = [statistics.median(updates.values()) for updates, _ in ratios]
        updates, sample = ratios[typical.index(max(typical))]
        layer, course = max(updates, key=updates.__getitem__), ""
        if self.losses and max(typical) > _BRISK and not _lasting(self.samples[:1], _exploding):
            first, worst = self.losses[0].loss, max(sample.loss for sample in self.losses)
            if worst > _BLOW_UP * abs(first) > 0 and (self.is_stuck or not self.is_long or worst > 20 * abs(first)):
                course = f"the loss rose from {first:.3g} to {worst:.3g}"
            elif is_nonfinite and max(typical) > _WILD:
                course = "the numbers then overflowed"
            elif self.is_stuck and (max(typical) > _WILD or min(typical[-3:]) > _RESTLESS):
                course = self.course
        if course:
            evidence = f"One update changed its weights by {updates[layer]:.0%}, where 0.1% is usual, and {course}."
            advice = "Divide the learning rate by 10, or warm it up."
            yield Finding("rate_too_high", layer.name, evidence, advice, sample.step, layer.source)
        elif self.is_stuck and not kinds & {"exploding", "saturated"}:
            peak, layer, sample = max(
                ((ratio, layer, sample) for updates, sample in ratios for layer, ratio in updates.items()),
                key=lambda row: row[0],
            )
            if peak < _CRAWLING:
                evidence = f"No update was above {peak:.1e} of its weights, where 1e-3 is usual, and {self.course}."
                advice = "Multiply the learning rate by 10 or more."
                yield Finding("rate_too_low", layer.name, evidence, advice, sample.step, layer.source)


def _updates(sample: Sample) -> dict[Layer, float]:
    return {layer: reading.update for layer, reading in sample.readings.items() if math.isfinite(reading.update)}


def _lasting(samples: Sequence[Sample], test: _Test, hidden_only: bool = False) -> Finding | None:
    """A finding for the first layer with a symptom, if most of the samples have it. It quotes the last that does."""
    seen = []
    for sample in samples:
        layers = list(sample.readings)
        found = test(
            list(sample.readings.values()), [f"layer {x.name}" if x.name[:1].isdigit() else x.name for x in layers]
        )
        if found := [symptom for symptom in found if layers[symptom.layer].is_hidden or not hidden_only]:
            seen.append((sample.step, [layers[symptom.layer] for symptom in found], found[0]))
    if 2 * len(seen) <= len(samples):
        return None
    step, (layer, *others), (kind, _, evidence) = seen[-1]
    also = f" So it is in {_names([other.name for other in others])}." if others else ""
    advice = _IN_TIME[kind] if "time" in evidence.split()[:3] else ADVICE[kind]
    return Finding(kind, layer.name, f"{evidence[0].upper()}{evidence[1:]}.{also}", advice, step, layer.source)


_IN_TIME = {
    "vanishing": "Use an LSTM or a GRU, start its forget gate open, or shorten the sequences.",
    "exploding": "Scale weight_hh down or make it orthogonal, or clip with nn.utils.clip_grad_norm_.",
}


def _through_time(kind: str, readings: list[Reading], holds: Callable[[float], bool]) -> list[Symptom]:
    text = "back through time, the gradient at the sequence's first step is {:.2g} times that at its last"
    return [Symptom(kind, i, text.format(r.through_time)) for i, r in enumerate(readings) if holds(r.through_time)]


def _vanishing_in_time(readings: list[Reading], _: list[str]) -> list[Symptom]:
    return _through_time("vanishing", readings, lambda ratio: ratio < _VANISHING_IN_TIME)


def _exploding(readings: list[Reading], names: list[str]) -> list[Symptom]:
    in_time = _through_time("exploding", readings, lambda ratio: ratio > _EXPLODING_IN_TIME)
    return in_time or symptoms.exploding(readings, names) or symptoms.swelling(readings, names)


def _names(names: list[str]) -> str:
    return ", ".join(names[:3]) + f" and {len(names) - 3} more" * (len(names) > 3)


def _listed(names: list[str]) -> str:
    return f"{_names(names)} {'has' if len(names) == 1 else 'have'}"
