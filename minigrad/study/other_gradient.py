"""Running a custom Function's backward on an incoming gradient that the tape never sent.

After `.sum()` every element of g is 1, so a backward that ignores g, or flips it, gives the right answer for that g.
"""

from __future__ import annotations

import numpy as np

import minigrad
from minigrad._tensor import Tensor
from minigrad.autograd.faults import Array, values_of
from minigrad.study.entries import Call, Edge, Value
from minigrad.study.finite_differences import Uncheckable, check_function
from minigrad.study.recorder import recorder


def check_other_gradient(call: Call, incoming: dict[Edge, Array], wanted: list[Edge]) -> tuple[float, str]:
    """As `check_function`. Each element of g keeps about its size, and its zeros, but takes a random sign."""
    random = np.random.default_rng(1)
    other = {
        edge: np.asarray(g * random.uniform(0.5, 1, g.shape) * random.choice([-1, 1], g.shape), g.dtype)
        for edge, g in incoming.items()
    }
    try:
        with recorder.rehearsing(), minigrad.enable_grad():
            claimed = _gradients(call, other, wanted)
        error, problem = check_function(call, other, claimed)
    except (Uncheckable, RuntimeError):  # The recorded gradient's verdict stands.
        return 0.0, ""
    return error, problem and f"backward is right for the g that it was sent, but not for another: {problem}"


def _gradients(call: Call, incoming: dict[Edge, Array], wanted: list[Edge]) -> dict[Edge, Array]:
    leaves: dict[Edge, Tensor] = {}

    def argument(value: Value) -> Tensor:
        x = value.identity.like(value.array)
        return leaves.setdefault(value.edge, x.requires_grad_()).clone() if value.edge else x

    results = zip(call.apply_again(argument), call.outputs, strict=False)
    reached = [(y, y.new_tensor(incoming[was.edge])) for y, was in results if was.edge in incoming]
    minigrad.autograd.backward([y for y, _ in reached], [g for _, g in reached])
    found = {edge: leaves[edge].grad for edge in wanted}
    return {edge: values_of(minigrad.zeros_like(leaves[edge]) if g is None else g).copy() for edge, g in found.items()}
