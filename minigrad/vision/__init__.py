"""Image datasets, transforms and helpers, with torchvision's interface. Each part is imported when first used."""

from typing import Any

from minigrad._missing import missing_name
from minigrad.compat.version import vision_version

__all__ = ["batches", "datasets", "models", "ops", "transforms", "utils"]


def __getattr__(name: str) -> Any:
    return vision_version() if name == "__version__" else missing_name(__name__, lazy=__all__)(name)
