"""A run's data, as page/monitor.js draws it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from minigrad.study.monitoring.records import Findings, Sample
from minigrad.study.symptoms import Reading

_MEASURES: dict[str, Callable[[Reading], float]] = {
    "spread": lambda reading: reading.spread,
    "gradient": lambda reading: reading.gradient_spread,
    "inactive": lambda reading: reading.saturated if math.isnan(reading.dead) else reading.dead,
    "update": lambda reading: reading.update,
}


def describe(name: str, samples: Sequence[Sample], findings: Findings) -> dict[str, Any]:
    """Each layer has a list for each measure, with a number or None for each sample."""
    layers = dict.fromkeys(layer for sample in samples for layer in sample.readings)
    return {
        "name": name,
        "steps": [sample.step for sample in samples],
        "loss": [_rounded(sample.loss) for sample in samples],
        "layers": [
            {"name": layer.name, "kind": layer.kind}
            | {
                key: [_rounded(measure(sample.readings.get(layer) or Reading())) for sample in samples]
                for key, measure in _MEASURES.items()
            }
            for layer in layers
        ],
        "findings": [
            {key: getattr(finding, key) for key in ("kind", "layer", "evidence", "advice", "step")}
            | {"source": finding.source.short}
            for finding in findings
        ],
    }


def _rounded(value: float) -> float | None:
    return rounded if math.isfinite(rounded := float(f"{value:.3g}")) else None
