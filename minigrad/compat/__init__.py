"""Names that exist only so that PyTorch's scripts run. Each module here is also `minigrad.NAME`."""

import sys

from minigrad._aliases import Aliases

NAMES = ("accelerator", "backends", "distributed", "fx", "jit", "version")

sys.meta_path.insert(0, Aliases({f"minigrad.{name}": f"minigrad.compat.{name}" for name in NAMES}))
