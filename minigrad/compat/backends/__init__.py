"""PyTorch's switches for its vendor libraries. Scripts may set them; minigrad uses none of those libraries."""

from minigrad._missing import missing_name
from minigrad.compat.backends import cpu, cuda, cudnn, mps

__all__ = ["cpu", "cuda", "cudnn", "mps"]
__getattr__ = missing_name(__name__)
