"""Answers the questions by which a script finds out that it trains in one process."""

from minigrad._missing import missing_name

__getattr__ = missing_name(__name__)


def is_available() -> bool:
    """False: minigrad has no distributed training."""
    return False


is_initialized = is_available
