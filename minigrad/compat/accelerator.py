"""Asks for an accelerator without naming its kind."""

from minigrad import cuda
from minigrad._missing import missing_name
from minigrad._types import device

__getattr__ = missing_name(__name__)


def is_available() -> bool:
    """Whether tensors can live anywhere but the CPU."""
    return cuda.is_available()


def current_accelerator(check_available: bool = False) -> device | None:
    """The accelerator's device, or None."""
    return device("cuda") if is_available() else None
