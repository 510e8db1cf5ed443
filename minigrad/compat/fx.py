"""`wrap`, with which model code hides a function from PyTorch's tracer. minigrad does not trace."""

from minigrad._missing import missing_name
from minigrad.compat.jit import script as wrap

__all__ = ["wrap"]

__getattr__ = missing_name(__name__)
