"""A plan as a table."""

from __future__ import annotations

import os
from collections.abc import Sequence

from minigrad import _C
from minigrad.replaying.recording import Line


def describe_plan(plan: _C.Plan, lines: Sequence[Line]) -> str:
    """One row for each step, with its time in a recent replay, and one for each kernel that was dropped."""

    def place(number: int) -> str:
        return f"{os.path.basename(lines[number].file)}:{lines[number].number}" if number >= 0 else ""

    steps = [(name, place(line), seconds) for name, note, line, seconds in plan.rows() if not note]
    dropped = [(name, place(line), note) for name, note, line, _ in plan.rows() if note]
    chains = [name.count(" + ") + 1 for name, _, _ in steps if " + " in name]
    width = max([4, *(len(row[1]) for row in (*steps, *dropped))])
    return "\n".join(
        [
            f"{len(steps)} steps take {sum(row[2] for row in steps) * 1e6:.1f} µs, in an arena of "
            f"{plan.arena_bytes():,} bytes. {sum(chains)} kernels were fused into {len(chains)}, and {len(dropped)} "
            "were dropped.",
            f"{'µs':>9}  {'line':{width}}  kernel",
            *(f"{seconds * 1e6:9.1f}  {where:{width}}  {name}" for name, where, seconds in steps),
            *(f"{'dropped':>9}  {where:{width}}  {name}: {note}" for name, where, note in dropped),
        ]
    )
