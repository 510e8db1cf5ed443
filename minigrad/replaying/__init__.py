"""`minigrad.replay`: record a function's kernels, and run them again without its Python.

cpp/replay records, improves and runs kernels, and guards the tensors. Here, `recording.py` makes one recording,
`watching.py` finds the Python values that it depends on, with `reading.py` for its bytecode, and `replayed.py`
decides what each call does.
"""

from minigrad.replaying.recording import ReplayError, ReplayWarning
from minigrad.replaying.replayed import Replayed, replay

__all__ = ["ReplayError", "ReplayWarning", "Replayed", "replay"]
